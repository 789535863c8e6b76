// Each feature describes its kinds of request here, once. Their order, rights, size limits, reading
// ahead and lines in the audit log all follow from that.
#pragma once

#include <any>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/limits.h"
#include "common/text/text.h"
#include "drainq/client.pb.h"
#include "producer/core/jobs/chunk.h"
#include "producer/core/ledger/ledger.h"
#include "producer/core/messages.h"

namespace drainq::producer {

class Access;

// What a request is for, which decides who may make it and when it is served.
enum class Purpose : std::uint8_t {
  // Questions. They are answered after the dispatch, also while the store cannot be written.
  follow,   // About one job or batch.
  survey,   // About more.
  operate,  // For the role `client`, though it changes nothing that is stored.
  // Changes. They are applied before the dispatch.
  submit,
  change,
  free_space,  // A way off a full disk, so it may use the store's reserve.
};

// What one request is for, and what it names. A key must cover the queues of those, and a remote
// store reads them ahead. The views are of the request's own text.
struct Intent {
  Purpose purpose = Purpose::survey;
  std::string_view queue = {};
  std::string_view batch = {};
  JobId job = 0;

  [[nodiscard]] bool changes() const { return purpose >= Purpose::submit; }
};

// What a held request waits for: any of these that is not 0.
struct Watch {
  JobId finished = 0;
  std::span<const JobId> or_finished = {};  // In the request itself.
  BatchNumber changed = 0;
  BatchNumber retried = 0;
  std::chrono::milliseconds again{};  // This long, for what makes no news.
};

inline constexpr std::chrono::milliseconds poll_interval{50};
inline constexpr std::size_t small_request_bytes = 4 * limits::kib;

enum class Progress : std::uint8_t {
  answered,
  held,   // It is tried again when its watch says so. Later requests pass it.
  later,  // It is tried again in the next turn, which comes at once unless it has a watch.
};

// One try at answering a request.
struct Call {
  const Route& route;
  const Rights& rights;  // Of the sender. They have no patterns if it needs no key.
  bool may_hold;         // Its `hold_ms` has not passed yet.
  const Budget& budget;
  Watch& watch;
  std::any& memory;
  // Further fields of an answer that has thousands of parts. `audit` and `conceal` do not see them.
  std::string serialized = {};

  Progress hold(const Watch& until) {
    watch = until;
    return Progress::held;
  }

  // What the feature keeps from one try of this request to the next.
  template <class State>
  State& kept() {
    return memory.has_value() ? std::any_cast<State&>(memory) : memory.emplace<State>();
  }
};

// A user's text, for a line of the audit log.
inline std::string in_quotes(std::string_view text) {
  return "'" + printable(text, limits::name_bytes) + "'";
}

template <class Request, class Answer>
struct RequestKind {
  std::function<Intent(const Request&)> intent;
  // Throws UsageError, before anything has changed.
  std::function<Progress(const Request&, Answer&, Call&)> answer;

  // The rest may be left out.

  // What it has done, for the audit log: "paused queue mail". Empty if nothing. It is not asked
  // about a request that only follows or surveys.
  std::function<std::string(const Request&, const Answer&)> audit = {};
  // For a key that has only some queues: checks what the request names besides its Intent.
  std::function<void(const Request&, const Access&)> check = {};
  // Takes out what the sender may not see.
  std::function<void(const Rights&, Answer&)> conceal = {};
  // In place of reading ahead what their Intents name.
  std::function<void(std::span<const Request* const>)> read_ahead = {};

  std::string_view needs_all_queues = {};  // To do what, as in "take a backup".
  std::size_t most_bytes = small_request_bytes;
  bool is_heartbeat = false;  // So a refusal is logged only once.
};

// The kinds that a producer serves, by their field of wire::Request.
class RequestKinds {
 public:
  using Message = google::protobuf::Message;

  struct Any : RequestKind<Message, Message> {
    const google::protobuf::FieldDescriptor* request_field = nullptr;
    const google::protobuf::FieldDescriptor* answer_field = nullptr;

    [[nodiscard]] const Message& body(const wire::Request& request) const {
      return wire::Request::GetReflection()->GetMessage(request, request_field);
    }
    Message& body(wire::Reply& reply) const {
      return *wire::Reply::GetReflection()->MutableMessage(&reply, answer_field);
    }
  };

  template <class Request, class Answer>
  void add(RequestKind<Request, Answer> kind) {
    const auto* field = field_of(*wire::Request::descriptor(), *Request::descriptor());
    Any& any = kinds_[field->number()];
    any.request_field = field;
    any.answer_field = field_of(*wire::Reply::descriptor(), *Answer::descriptor());
    widen(any.intent, std::move(kind.intent));
    widen(any.answer, std::move(kind.answer));
    widen(any.audit, std::move(kind.audit));
    widen(any.check, std::move(kind.check));
    widen(any.conceal, std::move(kind.conceal));
    if (kind.read_ahead) {
      any.read_ahead = [typed = std::move(kind.read_ahead)](auto messages) {
        std::vector<const Request*> requests;
        for (const Message* each : messages) requests.push_back(static_cast<const Request*>(each));
        typed(requests);
      };
    }
    any.needs_all_queues = kind.needs_all_queues;
    any.most_bytes = kind.most_bytes;
    any.is_heartbeat = kind.is_heartbeat;
  }

  [[nodiscard]] const Any& of(int field_number) const { return kinds_.at(field_number); }

 private:
  static const google::protobuf::FieldDescriptor* field_of(
      const google::protobuf::Descriptor& envelope, const google::protobuf::Descriptor& body) {
    int i = 0;
    while (envelope.field(i)->message_type() != &body) ++i;
    return envelope.field(i);
  }

  // Lets a function of certain messages take them as plain ones.
  template <class Result, class... Plain, class... Typed>
  static void widen(std::function<Result(Plain...)>& plain, std::function<Result(Typed...)> typed) {
    if (!typed) return;
    plain = [typed = std::move(typed)](Plain... each) {
      return typed(static_cast<Typed>(each)...);
    };
  }

  std::map<int, Any> kinds_;
};

}  // namespace drainq::producer
