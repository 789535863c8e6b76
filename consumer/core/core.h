#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "common/limits.h"
#include "common/net/address.h"
#include "common/pinned.h"
#include "consumer/core/contact.h"
#include "consumer/core/fetches.h"
#include "consumer/core/job.h"
#include "consumer/core/prefetch.h"
#include "consumer/core/steps.h"
#include "consumer/core/unacknowledged_reports.h"
#include "consumer/core/work.h"
#include "drainq/consumer.pb.h"

namespace drainq::consumer {

struct CoreOptions {
  SessionId session{};
  std::string name;
  std::vector<std::string> queues;
  // The handler of each queue, numbered from 0 and in order. If empty, each has its own.
  std::vector<std::size_t> handlers;
  std::size_t slots = 1;
  std::optional<std::chrono::milliseconds> grace = std::chrono::seconds{25};  // None: for ever.
  std::size_t addresses = 1;  // Of producers. The links start at the first.
  std::string release;
  SessionId part_of{};  // The session of this process's first pool, if this is another.
};

// What the loop is to do after a turn, in this order.
struct Actions {
  Rebuild rebuild;
  std::vector<wire::FromConsumer> to_jobs;
  UnacknowledgedReports::Messages to_results;
  std::vector<FetchedPage> pages;       // After its last page a job is to start, or to be given up.
  std::vector<std::size_t> stop_slots;  // Ask their handlers to stop.
  std::size_t wake_workers = 0;         // So many idle workers should call take().
  std::optional<int> exit_code;         // The drain is over; `max_wait` is left to tidy up.
  Time max_wait{};                      // The next turn is due after this long at the latest.
};

// The consumer as a state machine: messages, events and the time go in, and messages and actions
// come out. It touches no socket, thread or clock; its callers share it under one lock.
class Core : Pinned {
 public:
  Core(CoreOptions options, Time now);

  // For the loop: feed everything that is pending, link events first, and then call turn().
  void connected(Channel channel, Time now);
  void disconnected(Channel channel);
  void denied(Time now);  // Trying this address again will not help.
  void receive(wire::ToConsumer&& message, Time now);
  void receive(wire::Acknowledgement message, Time now);
  void drain(Time now);
  void end_grace(Time now);
  Actions turn(Time now, std::int64_t unix_ms);

  // For whoever runs jobs in the slots. A handler that gave up because it was asked to stop
  // finishes with INTERRUPTED; the core fills in the times and the end of stderr, and turns a
  // timeout into a failure. With a `handler`, take() gives the slot's next job only if it is for
  // that one. A job `with_results` starts only after its `pages` have come.
  std::optional<Job> take(std::size_t slot, Time now, std::optional<std::size_t> handler = {});
  void finish(std::size_t slot, Time now, wire::Run&& run);
  // For a job that has its slot, and has waited for a process. Its timeout counts from now.
  void start_clock(std::size_t slot, Time now);
  // For counts, and for what a running job notes or asks. What may call for a turn goes through
  // the methods here.
  Work& work() { return work_; }
  Steps& steps() { return steps_; }
  // Has the handler of a run that was told to suspend stopped, since it cannot end by itself.
  void stop_suspended(std::size_t slot);

  // How many jobs the handler can have at a time. At first, as many as there are slots.
  void set_capacity(std::size_t handler, std::size_t jobs);
  // Why a handler can run no job, for the producer to show. Empty once it can.
  void set_trouble(std::size_t handler, std::string_view trouble);
  [[nodiscard]] std::string_view trouble() const;  // That of the first handler that has any.

  // Whether what the workers did calls for a turn before the last one's max_wait ends.
  [[nodiscard]] bool wants_turn() const {
    return wants_turn_ || steps_.wants_turn() || (work_.has_notes() && !left_notes_);
  }

  // Whether a producer has welcomed this consumer, and has not since gone silent or refused it.
  [[nodiscard]] bool in_touch() const { return welcomed_ && contact_.is_up(Channel::jobs); }
  [[nodiscard]] bool can_report() const { return contact_.is_up(Channel::results); }
  [[nodiscard]] bool draining() const { return draining_; }

 private:
  struct Totals {
    std::uint64_t jobs = 0;
    std::uint64_t bytes = 0;
  };

  void on_refusal(const wire::Refusal& refusal, Time now);
  void on_push(wire::Push& push, Time now);
  void notice_pause(Time now);

  std::optional<int> advance_drain(Time now);
  [[nodiscard]] Time drain_deadline(Time now) const;

  void speak(Time now, Actions& actions);
  wire::FromConsumer& new_message(Actions& actions) const;
  void report(Time now, Actions& actions);
  [[nodiscard]] Totals allowance() const;
  [[nodiscard]] bool allowance_changed() const;
  [[nodiscard]] wire::Credit credit() const;
  [[nodiscard]] Time credit_deadline() const;
  [[nodiscard]] std::size_t workers_needed(Time now) const;
  [[nodiscard]] bool in_tiny_burst() const;
  [[nodiscard]] bool well_stocked() const;

  CoreOptions options_;
  std::unordered_map<std::string_view, std::size_t> queue_places_;
  std::map<std::size_t, std::string> troubles_;
  Contact contact_;
  UnacknowledgedReports reports_;
  Prefetch prefetch_;
  Work work_;
  Steps steps_{work_, reports_};
  Fetches fetches_;

  std::chrono::milliseconds consumer_timeout_ = limits::default_consumer_timeout;
  std::uint64_t handshake_ = 0;
  bool hello_due_ = false;
  bool welcomed_ = false;
  std::set<std::size_t> turned_away_;  // The addresses at which trying again will not help.

  Totals received_;  // In this handshake.
  wire::Credit told_;
  std::vector<std::size_t> told_closed_;  // Handlers.
  Time told_at_{};
  Time reports_due_{};
  Time notes_due_{};
  std::uint64_t notes_end_ = 0;  // The report number that follows the last round of checkpoints.

  Time unix_offset_{};
  Time started_;
  Time last_turn_;
  Time next_turn_;
  Time distrust_until_{};
  bool wants_turn_ = false;
  bool left_notes_ = false;  // The last turn did, and so has planned for them.

  bool draining_ = false;
  Time grace_end_ = never;
  Time goodbye_end_ = never;  // Set once there is only the goodbye left to say.
};

}  // namespace drainq::consumer
