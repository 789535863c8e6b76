#include "producer/core/jobs/outcomes.h"

#include <algorithm>
#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {

wire::State state_after(const wire::Run& run) {
  if (run.end() == wire::Run::SUCCEEDED) return wire::STATE_SUCCEEDED;
  return run.end() == wire::Run::CANCELLED ? wire::STATE_CANCELLED : wire::STATE_FAILED;
}

// Adds the jobs to the counts and to the index of failures, or takes them out again.
void Outcomes::count(const Segment& segment, std::span<const Ending> endings, bool add) {
  std::int64_t succeeded = 0;
  std::int64_t failed = 0;
  std::int64_t cancelled = 0;
  for (const auto& [job, run] : endings) {
    const wire::State state = state_after(*run);
    if (state == wire::STATE_SUCCEEDED) ++succeeded;
    if (state == wire::STATE_CANCELLED) ++cancelled;
    if (state == wire::STATE_FAILED) {
      ++failed;
      add ? ledger_.put(Table::failures, descending(job), stored::Mark{})
          : ledger_.erase(Table::failures, descending(job));
    }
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

// Writes consecutive jobs as one row.
void Outcomes::write(std::span<const Ending> endings, std::uint64_t log,
                     const std::string& consumer) {
  if (endings.empty()) return;
  // A row on an arena never frees its runs, so it can borrow them.
  Arena arena;
  const auto row = make_on<stored::Outcomes>(&arena);
  row->set_log(log);
  row->set_consumer(consumer);
  row->mutable_runs()->Reserve(static_cast<int>(endings.size()));
  for (const Ending& ending : endings) row->mutable_runs()->UnsafeArenaAddAllocated(ending.run);
  ledger_.put(Table::outcomes, numbered(endings.back().job), *row);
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
  stored::Batch& batch = batches_.edit(segment.batch());
  for (auto next = endings.begin(); next != endings.end();) {
    const auto first = next;
    std::size_t bytes = 0;
    do {
      bytes += size_of(*next++);
    } while (next != endings.end() && next->job == (next - 1)->job + 1 &&
             bytes + size_of(*next) <= row_bytes);

    batch.set_last_log(batch.last_log() + 1);
    stored::Span entry;
    entry.set_first(first->job);
    entry.set_last((next - 1)->job);
    ledger_.put(Table::batch_log, in_batch(segment.batch(), batch.last_log()), entry);
    write({first, next}, batch.last_log(), consumer);
    news_[entry.last()] = entry.first();
  }
  count(segment, endings, true);
}

Piece Outcomes::piece(const Segment& segment, JobId job, Arena* arena) {
  const auto row = ledger_.first(Table::outcomes, numbered(job), numbered(segment.last()));
  if (!row) return {job, segment.last()};
  auto outcomes = make_on<stored::Outcomes>(arena);
  Ledger::decode(*row, *outcomes);
  const auto last = static_cast<JobId>(row->key.number);
  const JobId first = last - outcomes->runs_size() + 1;
  if (job < first) return {job, first - 1};
  return {first, last, std::move(outcomes)};
}

void Outcomes::reopen(const Segment& segment, Piece& piece, const std::vector<JobId>& jobs) {
  ledger_.erase(Table::outcomes, numbered(piece.last));
  std::vector<Ending> reopened;
  std::vector<Ending> kept;
  const auto write_kept = [&] {
    write(std::exchange(kept, {}), piece.outcomes->log(), piece.outcomes->consumer());
  };
  for (JobId job = piece.first; job <= piece.last; ++job) {
    const bool reopens = std::ranges::binary_search(jobs, job);
    (reopens ? reopened : kept).push_back({job, &piece.run(job)});
    if (reopens) write_kept();
  }
  write_kept();
  count(segment, reopened, false);
}

bool Outcomes::just_finished(JobId job) const {
  // Spans overlap only if a job was reopened and ended again, and then a waiter is merely late.
  const auto found = news_.lower_bound(job);
  return found != news_.end() && found->second <= job;
}

}  // namespace drainq::producer
