#include "producer/core/requests/views.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <set>
#include <utility>

#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/refused.h"

namespace drainq::producer {
namespace {

constexpr std::uint32_t most_recent = 100;

template <class Record>
void set_final_counts(const Record& record, wire::Counts& counts) {
  counts.set_succeeded(record.succeeded());
  counts.set_failed(record.failed());
  counts.set_cancelled(record.cancelled());
}

void describe_metrics(const QueueMetrics& metrics, wire::QueueMetrics& out) {
  out.set_submitted(metrics.submitted);
  out.set_succeeded(metrics.succeeded);
  out.set_failed(metrics.failed);
  out.set_cancelled(metrics.cancelled);
  out.set_retries(metrics.retries);
  out.set_crashes(metrics.crashes);
  out.set_hand_backs(metrics.hand_backs);
  metrics.wait.describe(*out.mutable_wait());
  metrics.run.describe(*out.mutable_run());
}

}  // namespace

SegmentPtr Views::require_job(JobId job) {
  if (auto segment = books_.visible(job)) return segment;
  const bool expired = job > 0 && job <= books_.meta.last_job();
  throw Refused{wire::Refusal::NOT_FOUND,
                fmt::format("there is no job {}{}", job,
                            expired ? " any more: its batch was older than --keep" : "")};
}

void Views::final_job(const Segment& segment, Piece& piece, JobId job, wire::Job& out) {
  out.set_id(job);
  out.set_index(segment.first_index() + job - segment.first());
  wire::Run& outcome = *out.mutable_outcome();
  outcome.Swap(&piece.run(job));
  out.set_state(state_after(outcome));
  out.set_attempts(outcome.attempt());
}

void Views::set_payload(const Segment& segment, std::size_t max_bytes, wire::Job& out) {
  const std::string& payload = books_.segments.payload(segment, out.id());
  out.set_payload(payload.substr(0, max_bytes));
  out.set_payload_cut(payload.size() > max_bytes);
}

void Views::describe_job(const Segment& segment, Piece& piece, JobId job, wire::Job& out) {
  out.set_batch(books_.batches.get(segment.batch()).name());
  out.set_queue(segment.queue());
  out.set_submitted_at(segment.submitted_at());
  if (piece.outcomes) {
    final_job(segment, piece, job, out);
    out.mutable_outcome()->set_consumer(piece.outcomes->consumer());
    return;
  }
  out.set_id(job);
  out.set_index(segment.first_index() + job - segment.first());
  if (const Lease* lease = books_.leases.holder_of(segment, job)) {
    out.set_state(wire::STATE_RUNNING);
    out.set_attempts(lease->record.attempt());
    out.set_consumer(lease->record.consumer());
    if (const auto progress = lease->progress.find(job); progress != lease->progress.end()) {
      out.set_progress(progress->second);
    }
  } else {
    out.set_state(wire::STATE_WAITING);
  }
}

void Views::list_job(const Segment& segment, Piece& piece, JobId job, wire::Job& out) {
  describe_job(segment, piece, job, out);
  set_payload(segment, limits::preview_bytes, out);
  if (out.has_outcome()) {
    // Released, not cleared: clearing would keep the memory until the page is sent.
    const std::unique_ptr<std::string> output{out.mutable_outcome()->release_output()};
    const std::unique_ptr<std::string> tail{out.mutable_outcome()->release_stderr_tail()};
  }
}

wire::Job Views::show(const wire::Show& request) {
  const JobId id = request.id();
  const SegmentPtr segment = require_job(id);
  Piece piece = books_.outcomes.piece(*segment, id);
  wire::Job job;
  describe_job(*segment, piece, id, job);
  const std::size_t most = request.max_bytes() != 0 ? request.max_bytes() : limits::message_bytes;
  if (!request.omit_payload()) set_payload(*segment, most, job);
  if (job.outcome().output().size() > most) {
    job.mutable_outcome()->mutable_output()->resize(most);
    job.set_output_cut(true);
  }
  *job.mutable_options() = segment->options();

  auto history = books_.ledger.find<stored::History>(Table::histories, numbered(id))
                     .value_or(stored::History{});
  job.mutable_runs()->Swap(history.mutable_runs());
  job.set_crashes(history.crashes() + (job.outcome().end() == wire::Run::LOST ? 1 : 0));
  if (history.has_checkpoint_bytes()) job.set_checkpoint_bytes(history.checkpoint_bytes());
  if (job.state() == wire::STATE_WAITING) {
    const std::int64_t due = std::max(segment->due(), history.due());
    if (due > books_.meta.now()) job.set_due_at(books_.meta.to_unix(due));
    job.set_attempts(history.attempts());
    job.set_blocked_by(blocker(*segment, id, due));
  }
  return job;
}

wire::Blocker Views::blocker(const std::string& queue_name) {
  Queue* queue = books_.queues.find(queue_name);
  if (queue == nullptr) return wire::BLOCKER_NONE;
  if (queue->record.paused()) return wire::BLOCKER_PAUSED;
  if (queue->waiting() == 0) return wire::BLOCKER_NONE;
  if (!sessions_.serves(queue_name)) return wire::BLOCKER_NO_CONSUMER;
  if (queue->runnable() == 0) {
    return queue->record.grouped() > 0 ? wire::BLOCKER_GROUP : wire::BLOCKER_DELAY;
  }
  if (queue->at_concurrency()) return wire::BLOCKER_CONCURRENCY;
  queue->refill(books_.meta.now());
  return queue->allowance() == 0 ? wire::BLOCKER_RATE : wire::BLOCKER_NONE;
}

wire::Blocker Views::blocker(const Segment& segment, JobId job, std::int64_t due) {
  if (due > books_.meta.now()) return wire::BLOCKER_DELAY;
  if (books_.backlog.behind_group(segment, job)) return wire::BLOCKER_GROUP;
  return blocker(segment.queue());
}

wire::Batch Views::batch(BatchNumber number) {
  const stored::Batch& record = books_.batches.get(number);
  wire::Batch out;
  out.set_name(record.name());
  out.set_queue(record.queue());
  std::uint64_t running = 0;
  if (unfinished(record) > 0) {
    for (const auto& [token, lease] : books_.leases.all()) {
      if (lease.segment->batch() == number) running += lease.jobs;
    }
  }
  set_final_counts(record, *out.mutable_counts());
  out.mutable_counts()->set_running(running);
  out.mutable_counts()->set_waiting(unfinished(record) - running);
  out.set_consumed(record.consumed());
  out.set_duplicates(record.consumed() - record.jobs());
  out.set_digest(record.digest());
  out.set_tag(record.tag());
  out.set_sealed(record.sealed());
  out.set_stopped(record.stopped());
  out.set_created_at(record.created_at());
  if (out.counts().waiting() > 0) out.set_blocked_by(blocker(record.queue()));
  out.set_retries(record.retries());
  *out.mutable_first_retries() = record.first_retries();
  return out;
}

wire::Queue Views::queue(const std::string& name, bool with_metrics) {
  wire::Queue out;
  out.set_name(name);
  wire::Counts& counts = *out.mutable_counts();
  const Queue* queue = books_.queues.find(name);
  if (with_metrics) {
    describe_metrics(queue != nullptr ? queue->metrics : QueueMetrics{}, *out.mutable_metrics());
  }
  if (queue == nullptr) return out;

  set_final_counts(queue->record, counts);
  counts.set_waiting(queue->waiting());
  counts.set_running(queue->running);
  if (queue->waiting() > 0) {
    const std::int64_t now = books_.meta.now();
    out.set_oldest_waiting_ms(
        std::max<std::int64_t>(now - books_.backlog.oldest_ready(*queue).value_or(now), 0));
  }
  out.set_blocked_by(blocker(name));
  out.set_paused(queue->record.paused());
  out.set_concurrency(queue->record.concurrency());
  out.set_rate(queue->record.rate());
  out.set_delayed(queue->record.delayed());
  return out;
}

void Views::add_consumers(const std::string& only_queue, wire::StatusReport& report) {
  for (const auto& [id, session] : sessions_.all()) {
    if (!session.present()) continue;
    if (!only_queue.empty() && std::ranges::count(session.queues, only_queue) == 0) continue;
    wire::Consumer& consumer = *report.add_consumers();
    consumer.set_name(session.holder.name);
    for (const std::string& queue : session.queues) consumer.add_queues(queue);
    consumer.set_slots(session.slots);
    // The consumer's own count is as old as its last heartbeat, and the leases are current.
    consumer.set_running(static_cast<std::uint32_t>(
        std::min<std::uint64_t>(books_.leases.holding(id).jobs, session.slots)));
    consumer.set_draining(session.credit.draining());
    consumer.set_session(raw(id));
  }
  std::ranges::sort(*report.mutable_consumers(), {}, [](const wire::Consumer& consumer) {
    return std::pair{std::string_view{consumer.name()}, consumer.session()};
  });
}

// Those that hold a lease or head a queue, with a preference for the ones that have several jobs.
std::vector<BatchNumber> Views::batches_under_way(std::size_t count) {
  std::set<std::pair<bool, BatchNumber>, std::greater<>> ranked;
  const auto add = [&](const Segment& segment) {
    ranked.emplace(segment.first_index() > 0 || segment.last() > segment.first(), segment.batch());
    if (ranked.size() > count) ranked.erase(std::prev(ranked.end()));
  };
  for (const auto& [token, lease] : books_.leases.all()) add(*lease.segment);
  const Budget budget{books_.ledger};
  for (auto& [name, queue] : books_.queues.all()) {
    if (queue.record.ready() == 0 || budget.spent()) continue;
    add(*books_.segments.get(books_.backlog.front(queue, false).first));
  }
  std::vector<BatchNumber> numbers;
  numbers.reserve(ranked.size());
  for (const auto& [has_several, number] : ranked) numbers.push_back(number);
  return numbers;
}

void Views::add_recent_batches(std::uint32_t count, wire::StatusReport& report) {
  if (count == 0) return;
  count = std::min(count, most_recent);
  const auto under_way = batches_under_way(count);
  std::set<BatchNumber, std::greater<>> numbers{under_way.begin(), under_way.end()};
  for (const Row& row :
       books_.ledger.scan({.table = Table::batches, .max_rows = count, .keys_only = true})) {
    numbers.insert(-row.key.number);
  }
  for (const BatchNumber number : numbers) {
    if (!books_.batches.get(number).expired()) *report.add_batches() = batch(number);
  }
}

void Views::add_recent_failures(std::uint32_t count, wire::StatusReport& report) {
  const Budget budget{books_.ledger};
  for (const Row& row :
       books_.ledger.scan({.table = Table::failures, .max_rows = std::min(count, most_recent)})) {
    const JobId job = -row.key.number;
    const SegmentPtr segment = books_.visible(job);
    if (!segment) continue;
    Piece piece = books_.outcomes.piece(*segment, job);
    list_job(*segment, piece, job, *report.add_failures());
    if (budget.spent()) break;
  }
}

wire::StatusReport Views::status(const wire::Status& request) {
  wire::StatusReport report;
  std::set<std::string> names;
  if (request.batch().empty()) {
    add_consumers({}, report);
    for (const auto& [name, queue] : books_.queues.all()) names.insert(name);
    for (const wire::Consumer& consumer : report.consumers()) {
      if (names.size() < limits::queues) {
        names.insert(consumer.queues().begin(), consumer.queues().end());
      }
    }
    add_recent_batches(request.recent_batches(), report);
  } else {
    *report.add_batches() = batch(books_.batches.require(request.batch()));
    add_consumers(report.batches(0).queue(), report);
    names.insert(report.batches(0).queue());
  }
  for (const std::string& name : names) *report.add_queues() = queue(name, request.metrics());
  add_recent_failures(request.recent_failures(), report);
  if (request.metrics()) metrics_.commit.describe(*report.mutable_commit());
  return report;
}

}  // namespace drainq::producer
