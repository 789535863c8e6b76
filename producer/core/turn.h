#pragma once

#include <chrono>
#include <memory>
#include <span>

#include "producer/core/core.h"
#include "producer/core/requests/requests.h"
#include "producer/core/results/result_feeds.h"

namespace drainq::producer {

// What outlives a reload of the store.
struct Lasting {
  Metrics metrics;
  Outbox outbox;
  Requests requests{outbox, metrics};
  Readers readers;
};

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
  Turns(std::unique_ptr<Store> store, const CoreOptions& options, Lasting& lasting, Moment now);

  // What a producer tries in turn to get going again. Any of them may be too large for a full disk,
  // and must not keep out the others.
  enum class Effort : std::uint8_t {
    write,   // Nothing but the time.
    purge,   // What has expired or is being deleted.
    settle,  // That, after a step of the work that keeps jobs from being purged.
  };

  // Commits something, to show that the store takes a write. That includes the cancels and
  // deletions that have been waiting for it.
  void recover(Effort effort, Moment now);

  // One turn of a healthy producer. Nothing that it puts in the outbox is sent unless it returns.
  void work(Moment now, std::chrono::milliseconds elapsed, Mail& mail);

  // One turn with a store that can only be read.
  void read_only(Moment now, const wire::Refusal& failure);

  void ask_for_reports_again() { sessions_.ask_again(); }
  void expect_consumers_back() { sessions_.expect_back(); }

  [[nodiscard]] bool backing_up() const { return backups_.active(); }
  [[nodiscard]] std::chrono::milliseconds patience() const;

 private:
  void receive(Mail& mail);
  void receive_reports(std::span<const Incoming* const> messages, std::size_t most_bytes);
  bool unsettled();
  void purge();
  void commit();

  Lasting& lasting_;
  std::unique_ptr<Store> store_;
  std::chrono::milliseconds for_dispatch_{};

  Ledger ledger_;
  Meta meta_;
  Names names_{ledger_, meta_};
  Jobs jobs_{ledger_, meta_, names_, lasting_.metrics};
  Backlog backlog_{ledger_, meta_, jobs_.queues, jobs_.chunks};
  Timers kept_{ledger_, jobs_.chunks, Timers::Kind::keep};
  Doom doom_{ledger_, meta_, jobs_};
  Lifecycle lifecycle_;
  Dependencies dependencies_{ledger_, meta_, jobs_, backlog_, doom_, lifecycle_};
  Vetting vetting_{ledger_, meta_, jobs_, backlog_, lifecycle_, dependencies_};
  ResultFeeds result_feeds_{ledger_, jobs_, dependencies_.graph(), lasting_.outbox};
  Intake intake_{ledger_, meta_, jobs_, backlog_, doom_, lifecycle_, dependencies_, vetting_};
  ScheduleRows schedule_rows_{ledger_, meta_};
  Scheduler scheduler_{ledger_, meta_, jobs_, backlog_, intake_, schedule_rows_};
  ScheduleRequests schedules_{ledger_, meta_, jobs_.queues, schedule_rows_, scheduler_};
  Verdicts verdicts_;
  Sessions sessions_;
  Purge purge_{ledger_, meta_, jobs_, backlog_, kept_, dependencies_.graph()};
  Retention retention_;
  Backups backups_;
  Declarations declarations_;
  JobViews job_views_{ledger_, meta_, jobs_, backlog_.tenants(), dependencies_.graph(), sessions_};
  StatusViews status_views_{ledger_,   meta_,      jobs_,           backlog_,
                            sessions_, job_views_, lasting_.metrics};
  Selections selections_{ledger_, meta_, jobs_, doom_, lifecycle_, vetting_, sessions_, job_views_};
  FailureViews failure_views_{ledger_, jobs_};
  LogViews log_views_{ledger_, jobs_, sessions_, job_views_};
  Deletions deletions_{ledger_,   jobs_,  backlog_.tenants(), lifecycle_,    verdicts_,
                       sessions_, purge_, status_views_,      schedule_rows_};
  Answers answers_{ledger_,    meta_,      jobs_,        backlog_.tenants(), sessions_,
                   vetting_,   intake_,    job_views_,   status_views_,      selections_,
                   retention_, backups_,   verdicts_,    failure_views_,     log_views_,
                   deletions_, schedules_, declarations_};
};

}  // namespace drainq::producer
