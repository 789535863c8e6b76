#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "consumer/core/job.h"
#include "consumer/core/prefetch.h"
#include "consumer/core/stderr_tail.h"
#include "consumer/core/unacknowledged_reports.h"
#include "drainq/consumer.pb.h"

namespace drainq::consumer {

// What happens to a job on a consumer: it waits for a slot and runs, or is handed back, and leaves
// as a report to be acknowledged.
class Work {
 public:
  // Of the job in a slot.
  struct Held {
    bool busy = false;
    bool has_steps = false;
    JobId job = 0;
    LeaseToken lease{};
    std::int64_t submitted_at = 0;
    StopCause stop = StopCause::none;
  };

  Work(std::size_t slots, std::size_t handlers, UnacknowledgedReports& reports, Prefetch& prefetch);

  // A job for a free slot waits only for a thread to wake. It is given `slot_timeout` to start,
  // so that it does not bounce for ever on a starved machine.
  void admit(Job&& job, Time now, Time slot_timeout);
  void hand_back(const Job& job);
  void hand_back_all();

  std::optional<Job> take(std::size_t slot, Time now, std::optional<std::size_t> handler);
  // For a job that took its slot before it could start.
  void start_clock(std::size_t slot, Time now);
  void stop_clock(std::size_t slot) { slots_[slot].timed = false; }
  void checkpoint(std::size_t slot, std::string bytes);
  void progress(std::size_t slot, std::string text);
  void note_stderr(std::size_t slot, std::string_view bytes);
  void tail(const wire::Tail& tail);
  void finish(std::size_t slot, Time now, Time unix_offset, wire::Run&& run);

  void stop(const wire::Stop& stop);
  void stop_all();
  void request_stop(std::size_t slot, StopCause cause);
  // Why its job is to stop: the first cause that came. Once the job `wants_more_time`, a cancel or
  // a drain outranks its timeout.
  StopCause stop_cause(std::size_t slot, bool wants_more_time);
  // Reports the running jobs as interrupted without waiting any longer for their handlers.
  void abandon_all(Time now, Time unix_offset);

  // Hands back what has waited too long, and stops what has run too long.
  void expire(Time now);
  // Until the producer has those jobs again, all that it can send is later ones: none is admitted.
  [[nodiscard]] bool is_returning() const { return returns_end_ != 0; }
  [[nodiscard]] Time deadline() const { return std::min(next_expiry_, next_timeout_); }

  // Moves checkpoints to the reports, and progress and the logs that were asked for to
  // `message`. Until then each replaces the last.
  void collect_notes(wire::Reports& message);
  [[nodiscard]] bool has_notes() const { return has_notes_; }

  // The slots whose handlers have not yet been asked to stop, but should be.
  std::vector<std::size_t> collect_stops();

  void set_capacity(std::size_t handler, std::size_t jobs);
  [[nodiscard]] bool is_over_capacity(std::size_t handler) const {
    return loads_[handler].running > loads_[handler].capacity;
  }
  [[nodiscard]] bool all_ready() const { return reduced_.empty(); }
  [[nodiscard]] std::size_t ready_slots() const { return std::min(slots_.size(), capacity_); }
  // The handlers that can have no job, or no more while another can.
  [[nodiscard]] std::vector<std::size_t> closed_handlers() const;

  [[nodiscard]] const Held& held(std::size_t slot) const { return slots_[slot]; }
  [[nodiscard]] std::optional<std::size_t> slot_of(JobId job, std::uint64_t lease) const;
  void list_held(wire::Hello& hello) const;

  [[nodiscard]] std::size_t running() const { return running_; }
  [[nodiscard]] std::size_t waiting() const { return waiting_.size(); }
  [[nodiscard]] std::size_t waiting_bytes() const { return waiting_bytes_; }
  [[nodiscard]] Time last_start() const { return last_start_; }
  [[nodiscard]] bool drain_interrupted() const { return drain_interrupted_; }

 private:
  struct Waiting {
    Job job;
    Time expires{};
  };

  struct Slot : Held {
    bool timed = false;
    Time started{};
    std::chrono::milliseconds timeout{};
    StopCause later_stop = StopCause::none;  // A cancel or a drain that came after that.
    std::optional<std::string> checkpoint;
    std::optional<std::string> progress;
    StderrTail log;
    std::size_t handler = 0;
  };

  struct Load {
    std::size_t capacity = 0;
    std::size_t running = 0;

    [[nodiscard]] bool has_room() const { return running < capacity; }
  };

  template <class Predicate>
  void hand_back_if(Predicate chosen);
  void collect_checkpoint(Slot& slot);
  [[nodiscard]] bool is_closed(std::size_t handler) const;

  UnacknowledgedReports& reports_;
  Prefetch& prefetch_;
  std::vector<Slot> slots_;
  std::deque<Waiting> waiting_;
  std::vector<std::size_t> stops_;
  std::size_t waiting_bytes_ = 0;
  std::size_t running_ = 0;
  std::vector<Load> loads_;        // For each handler.
  std::size_t capacity_;           // Of them all.
  std::set<std::size_t> reduced_;  // The handlers that cannot fill every slot.
  std::uint64_t returns_end_ = 0;  // The report number that follows those of the expired jobs.
  Time last_start_{};
  Time next_expiry_ = never;  // This and the next may be early, but never late.
  Time next_timeout_ = never;
  bool has_notes_ = false;
  bool drain_interrupted_ = false;
};

}  // namespace drainq::consumer
