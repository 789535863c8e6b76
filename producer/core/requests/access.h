// What a key or a token may do. Every message with a sender passes through here, whether it came
// over ZeroMQ or HTTP.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "drainq/consumer.pb.h"
#include "producer/core/jobs/jobs.h"
#include "producer/core/principal.h"
#include "producer/core/requests/request_kinds.h"

namespace drainq::producer {

// The checks of one sender. Each throws Refused unless it passes, and logs that.
class Access {
 public:
  Access(const Principal& sender, Jobs& jobs, bool is_heartbeat = false)
      : sender_(sender), jobs_(jobs), is_heartbeat_(is_heartbeat) {}

  void authorize(const RequestKinds::Any& kind, const wire::Request& request,
                 const Intent& intent) const;
  void authorize(const wire::FromConsumer& message) const;
  void authorize(const wire::Reports& reports) const;

  // An empty name is no queue: the request is invalid, or is about all of the sender's.
  void queue(std::string_view name) const;

  // These do not tell the queue. What does not exist is left for the request to find missing.
  void job(JobId id) const;
  void batch(std::string_view name) const;
  void queue_of(std::string_view kind, std::string_view name, const std::string& queue) const;

 private:
  [[noreturn]] void forbid(std::string_view why) const;
  void role(std::string_view what, std::initializer_list<Rights::Role> roles) const;
  void role(Purpose purpose) const;
  void session(std::uint64_t id) const;

  const Principal& sender_;
  Jobs& jobs_;
  bool is_heartbeat_;
};

// Takes out the items whose queue is not the sender's. Returns whether there were any.
template <class Items, class QueueOf>
bool keep_covered(const Rights& rights, Items& items, const QueueOf& queue_of) {
  int left = 0;
  for (int i = 0; i < items.size(); ++i) {
    if (rights.covers(std::invoke(queue_of, items.Get(i)))) items.SwapElements(left++, i);
  }
  const int hidden = items.size() - left;
  items.DeleteSubrange(left, hidden);
  return hidden > 0;
}

}  // namespace drainq::producer
