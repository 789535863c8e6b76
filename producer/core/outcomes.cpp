#include "producer/core/outcomes.h"

#include <algorithm>
#include <utility>

#include "producer/core/keys.h"

namespace drainq::producer {

wire::State state_after(const wire::Run& run) {
  if (run.end() == wire::Run::SUCCEEDED) return wire::STATE_SUCCEEDED;
  return run.end() == wire::Run::CANCELLED ? wire::STATE_CANCELLED : wire::STATE_FAILED;
}

// Adds the row's jobs to the counts and to the index of failures, or takes them out again.
void Outcomes::count(const Segment& segment, JobId first, const stored::Outcomes& row, bool add) {
  std::int64_t succeeded = 0;
  std::int64_t failed = 0;
  std::int64_t cancelled = 0;
  for (JobId job = first; const wire::Run& run : row.runs()) {
    const wire::State state = state_after(run);
    if (state == wire::STATE_SUCCEEDED) ++succeeded;
    if (state == wire::STATE_CANCELLED) ++cancelled;
    if (state == wire::STATE_FAILED) {
      ++failed;
      add ? ledger_.put(Table::failures, descending(job), stored::Mark{})
          : ledger_.erase(Table::failures, descending(job));
    }
    ++job;
  }
  const auto apply = [&, sign = add ? 1 : -1](auto& counts) {
    counts.set_succeeded(counts.succeeded() + (sign * succeeded));
    counts.set_failed(counts.failed() + (sign * failed));
    counts.set_cancelled(counts.cancelled() + (sign * cancelled));
  };
  Queue& queue = queues_.get(segment.queue());
  apply(queues_.edit(queue));
  apply(batches_.edit(segment.batch()));
  if (add) {
    queue.metrics.succeeded += succeeded;
    queue.metrics.failed += failed;
    queue.metrics.cancelled += cancelled;
  }
}

void Outcomes::record(const Segment& segment, const std::string& consumer,
                      std::vector<Ending> endings) {
  const auto size_of = [](const Ending& ending) {
    return ending.run->output().size() + ending.run->error().size() +
           ending.run->stderr_tail().size();
  };
  if (!std::ranges::is_sorted(endings, {}, &Ending::job)) {
    std::ranges::sort(endings, {}, &Ending::job);
  }
  for (auto next = endings.begin(); next != endings.end();) {
    stored::Outcomes row;
    const JobId first = next->job;
    JobId last = first;
    std::size_t bytes = 0;
    do {
      last = next->job;
      bytes += size_of(*next);
      row.mutable_runs()->AddAllocated(next->run.release());
      ++next;
    } while (next != endings.end() && next->job == last + 1 && bytes + size_of(*next) <= row_bytes);

    stored::Batch& batch = batches_.edit(segment.batch());
    batch.set_last_log(batch.last_log() + 1);
    stored::Span entry;
    entry.set_first(first);
    entry.set_last(last);
    ledger_.put(Table::batch_log, in_batch(segment.batch(), batch.last_log()), entry);

    row.set_log(batch.last_log());
    row.set_consumer(consumer);
    ledger_.put(Table::outcomes, numbered(last), row);
    count(segment, first, row, true);
    news_[last] = first;
  }
}

Piece Outcomes::piece(const Segment& segment, JobId job) {
  const auto row = ledger_.first(Table::outcomes, numbered(job), numbered(segment.last()));
  if (!row) return {job, segment.last()};
  auto outcomes = Ledger::read<stored::Outcomes>(*row);
  const auto last = static_cast<JobId>(row->key.number);
  const JobId first = last - outcomes.runs_size() + 1;
  if (job < first) return {job, first - 1};
  return {first, last, std::move(outcomes)};
}

std::vector<Ending> Outcomes::reopen(const Segment& segment, Piece piece,
                                     const std::vector<JobId>& jobs) {
  ledger_.erase(Table::outcomes, numbered(piece.last));
  const auto keep = [&](JobId first, JobId end) {
    if (first == end) return;
    stored::Outcomes row;
    row.set_log(piece.outcomes->log());
    row.set_consumer(piece.outcomes->consumer());
    for (JobId job = first; job < end; ++job) row.add_runs()->Swap(&piece.run(job));
    ledger_.put(Table::outcomes, numbered(end - 1), row);
  };

  std::vector<Ending> reopened;
  JobId kept_from = piece.first;
  for (const JobId job : jobs) {
    keep(kept_from, job);
    kept_from = job + 1;
    stored::Outcomes alone;
    alone.add_runs()->Swap(&piece.run(job));
    count(segment, job, alone, false);
    reopened.push_back({job, std::unique_ptr<wire::Run>{alone.mutable_runs()->ReleaseLast()}});
    reopened.back().run->set_consumer(piece.outcomes->consumer());
  }
  keep(kept_from, piece.last + 1);
  return reopened;
}

bool Outcomes::just_finished(JobId job) const {
  // Spans overlap only if a job was reopened and ended again, and then a waiter is merely late.
  const auto found = news_.lower_bound(job);
  return found != news_.end() && found->second <= job;
}

}  // namespace drainq::producer
