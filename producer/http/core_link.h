#pragma once

#include <coroutine>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "drainq/client.pb.h"
#include "producer/http/exchange.h"
#include "producer/http/task.h"
#include "producer/server/mailbox.h"

namespace drainq::producer::http {

// The requests that are on their way to the core, or that it has not answered yet. They wait here
// until the Mailbox takes them, so that nothing piles up in front of a core that is stuck.
class CoreLink {
 public:
  explicit CoreLink(Mailbox& mailbox) : mailbox_(mailbox) {}

  // Clears `request`, and gives the bytes of its Reply. With a `waiter`, the core may hold the
  // request, and nothing is given if the waiter leaves or end_waits() comes first. Given `dropped`,
  // the reply may come empty, with its size there. Throws Refused if no reply comes in time, or the
  // sender is revoked.
  Task<std::optional<std::string>> call(wire::Request& request, const Sender& sender,
                                        std::size_t* dropped = nullptr, Peer* waiter = nullptr);

  void hand_over();
  void collect();
  void expire(Clock::time_point now);
  void end_waits();

  // Ends all calls, and refuses new ones.
  void close();

  [[nodiscard]] Mailbox::Health health() const { return mailbox_.health(); }

 private:
  enum class End : std::uint8_t { answered, interrupted, timed_out };

  struct Call {
    std::string bytes;  // The request until it is posted, and in the end the reply.
    const Sender& sender;
    std::size_t* dropped;
    Clock::time_point deadline;
    bool held = false;
    End end = End::answered;
    std::coroutine_handle<> caller;
  };

  void finish(std::uint64_t number, End end);

  template <class Condition>
  void finish_if(const Condition& condition, End end);

  Mailbox& mailbox_;
  std::map<std::uint64_t, Call*> calls_;
  std::uint64_t calls_made_ = 0;
  std::uint64_t last_posted_ = 0;
  bool has_news_ = false;  // The Server has to be woken.
  bool closed_ = false;
};

}  // namespace drainq::producer::http
