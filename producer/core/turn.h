#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "producer/core/deletions/deletions.h"
#include "producer/core/parts.h"
#include "producer/core/results/result_feeds.h"
#include "producer/core/schedules/schedule_requests.h"
#include "producer/core/steps/step_calls.h"
#include "producer/core/steps/step_endings.h"
#include "producer/core/upkeep/backups.h"

namespace drainq::producer {

// What consumers have sent since the last turn, and what could not be sent to them.
struct Mail {
  struct FromConsumer {
    const Incoming* from;
    wire::FromConsumer message;
  };

  std::span<const Outgoing> unsent;
  std::vector<FromConsumer> jobs;
  std::vector<const Incoming*> results;
  std::size_t most_report_bytes = SIZE_MAX;  // Larger ones are put off.
};

// Runs the turns on one opening of the store, and has all the parts that follow from it. When the
// store fails it is thrown away whole, so nothing that was not committed can linger.
class Turns {
 public:
  Turns(std::unique_ptr<Store> store, const CoreOptions& options, ProcessState& process,
        ClockReading now);

  // What a producer tries in turn to get going again. Any of them may be too large for a full disk,
  // and must not keep out the others.
  enum class Effort : std::uint8_t {
    write,   // Nothing but the time.
    purge,   // What has expired or is being deleted.
    settle,  // That, after a step of the work that keeps jobs from being purged.
  };

  // Commits something, to show that the store takes a write. That includes the cancels and
  // deletions that have been waiting for it.
  void recover(Effort effort, ClockReading now);

  // One turn of a healthy producer. Nothing that it puts in the send buffer is sent unless it
  // returns.
  void work(ClockReading now, std::chrono::milliseconds elapsed, Mail& mail);

  // One turn with a store that can only be read.
  void read_only(ClockReading now, const wire::Refusal& failure);

  void ask_for_reports_again() { parts_.sessions.ask_again(); }
  void expect_consumers_back() { parts_.sessions.expect_back(); }

  [[nodiscard]] const RequestKinds& kinds() const { return parts_.kinds; }
  [[nodiscard]] bool backing_up() const { return backups_.active(); }
  [[nodiscard]] std::chrono::milliseconds next_timeout() const;

 private:
  // One thing that every turn does.
  struct Step {
    std::function<void()> run;
    // How soon it needs another turn, though nothing arrives.
    std::function<std::chrono::milliseconds()> timeout = {};
    std::function<void()> flush = {};  // Hands what it has cached to the ledger.
  };

  std::vector<Step> steps_in_order();
  void receive(Mail& mail);
  void receive_reports(std::span<const Incoming* const> messages, std::size_t most_bytes);
  [[nodiscard]] bool unsettled() const;
  void purge();
  void commit();

  Parts parts_;
  Requests& requests_ = parts_.process.requests;
  SendBuffer& send_buffer_ = parts_.process.send_buffer;
  Answerer answerer_{parts_.kinds, parts_.ledger, parts_.jobs};
  ClockReading now_;
  std::chrono::milliseconds for_dispatch_{};

  // The features that others call, or that work in the background. features.h has the rest.
  Intake intake_{parts_};
  ScheduleRows schedule_rows_{parts_.ledger, parts_.meta};
  Scheduler scheduler_{parts_, intake_, schedule_rows_};
  ScheduleRequests schedules_{parts_, schedule_rows_, scheduler_};
  StepCalls step_calls_{parts_};
  StepEndings step_endings_{parts_, intake_};
  ResultFeeds result_feeds_{parts_};
  Deletions deletions_{parts_, schedule_rows_};
  Backups backups_{*parts_.store,
                   parts_.options.seed + static_cast<std::uint64_t>(parts_.opened.uptime.count())};

  std::vector<Step> steps_ = steps_in_order();
};

}  // namespace drainq::producer
