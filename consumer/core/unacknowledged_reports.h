#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/limits.h"
#include "consumer/core/job.h"
#include "drainq/consumer.pb.h"

namespace drainq::consumer {

// Adds a job to a hello's list of what is held.
void list_held(wire::Hello& hello, std::uint64_t lease, JobId job);

// Numbers reports, packs them into messages, and keeps them until they are acknowledged.
class UnacknowledgedReports {
 public:
  using Messages = std::vector<std::shared_ptr<const wire::Reports>>;

  static constexpr std::size_t max_bytes = 16 * limits::mib;

  explicit UnacknowledgedReports(SessionId session) : session_(session) {}

  void add_run(JobId job, LeaseToken lease, wire::Run&& run);
  void add_checkpoint(JobId job, LeaseToken lease, std::string checkpoint);
  std::uint64_t add_step(JobId job, LeaseToken lease, const wire::StepCall& call);  // Its number.

  // A message with this session's header and no reports.
  [[nodiscard]] std::shared_ptr<wire::Reports> blank_message() const;

  // Appends the messages that may be sent now. They do not change afterwards.
  void send(Time now, Messages& out);

  // Makes send() start again from the oldest message.
  void rewind() { in_flight_ = 0; }

  // Returns how long the acknowledgement took, unless it is a repeat.
  std::optional<Time> acknowledge(std::uint64_t first_number, std::uint64_t count, Time now);

  void list_held(wire::Hello& hello) const;

  [[nodiscard]] bool empty() const { return pending_.empty(); }
  [[nodiscard]] bool over_cap() const { return bytes_ > max_bytes; }
  [[nodiscard]] bool can_send() const;
  [[nodiscard]] std::uint64_t next_number() const { return next_number_; }
  [[nodiscard]] std::uint64_t oldest_number() const {
    return empty() ? next_number_ : pending_.front().message->first_number();
  }
  [[nodiscard]] std::size_t oldest_bytes() const { return empty() ? 0 : pending_.front().bytes; }

 private:
  // A message that is not full waits while this many are in flight, and so gathers more reports.
  static constexpr std::size_t window = 2;

  struct Pending {
    std::shared_ptr<wire::Reports> message;
    std::size_t bytes = 0;
    bool sealed = false;
    bool goes_first = false;  // It has a checkpoint, or the failure of a step.
    Time sent{};
  };

  wire::Report& add(JobId job, LeaseToken lease, std::size_t content_bytes);

  SessionId session_;
  std::deque<Pending> pending_;  // The first `in_flight_` have been sent.
  std::size_t in_flight_ = 0;
  std::size_t bytes_ = 0;
  std::uint64_t next_number_ = 1;
};

}  // namespace drainq::consumer
