#pragma once

#include <google/protobuf/arena.h>

#include <memory>

// Reports and pages of results hold thousands of small messages that die together. On the heap,
// allocating them would be the largest part of the producer's work.
namespace drainq::producer {

using google::protobuf::Arena;

struct DeleteUnlessOnArena {
  template <class Message>
  void operator()(Message* message) const {
    if (message->GetArena() == nullptr) delete message;
  }
};

template <class Message>
using ArenaPtr = std::unique_ptr<Message, DeleteUnlessOnArena>;

// On the heap if `arena` is null.
template <class Message>
ArenaPtr<Message> make_on(Arena* arena) {
  return ArenaPtr<Message>{Message::default_instance().New(arena)};
}

}  // namespace drainq::producer
