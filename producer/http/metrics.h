#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <unordered_map>

#include "drainq/client.pb.h"

namespace drainq::producer::http {

struct Capacity {
  std::uint64_t consumers = 0;
  std::uint64_t slots = 0;
  std::uint64_t busy_slots = 0;
  std::uint64_t quarantined = 0;  // Consumers.
};

// A status that was asked for with `metrics`, in Prometheus's text format. It comes in parts, since
// the whole has tens of megabytes when there are thousands of queues.
class MetricsText {
 public:
  explicit MetricsText(wire::StatusReport status);

  // Returns whether there is more.
  bool append_part(std::string& out);

 private:
  void append_producer(std::string& out) const;

  wire::StatusReport status_;
  Capacity active_;
  Capacity draining_;
  std::unordered_map<std::string, Capacity> by_queue_;

  // Where the next part begins.
  std::size_t family_ = 0;
  int queue_ = 0;
};

}  // namespace drainq::producer::http
