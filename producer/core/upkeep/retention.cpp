#include "producer/core/upkeep/retention.h"

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

constexpr std::int64_t retention_check_ms = 1000;
constexpr std::int64_t spared_ms = 3000;

}  // namespace

// Readers were forgotten with the last producer, so they get the time to come back.
Retention::Retention(Books& books, std::chrono::milliseconds keep)
    : books_(books), keep_ms_(keep.count()), next_check_(books.meta.now() + spared_ms) {}

void Retention::spare(BatchNumber batch) { spared_until_[batch] = books_.meta.now() + spared_ms; }

void Retention::step() {
  if (!busy()) return;
  const std::int64_t now = books_.meta.now();
  std::erase_if(spared_until_, [&](const auto& entry) { return entry.second <= now; });

  const Budget budget{books_.ledger};
  const Key last = named(sortable(now - keep_ms_), highest_number);
  for (Key from; const auto row = books_.ledger.first(Table::expiry, from, last);) {
    const BatchNumber batch = row->key.number;
    // An edit in this turn moves the batch's row in `expiry` when it is flushed.
    if (spared_until_.contains(batch) || books_.batches.edited(batch)) {
      if (budget.spent()) break;
    } else if (!purge(batch, budget)) {
      return;
    }
    from = after(row->key);
  }
  next_check_ = now + retention_check_ms;
}

void Retention::expire(BatchNumber number) {
  const stored::Batch& batch = books_.batches.get(number);
  if (batch.expired()) return;
  stored::Queue& queue = books_.queues.edit(books_.queues.get(batch.queue()));
  queue.set_succeeded(queue.succeeded() - batch.succeeded());
  queue.set_failed(queue.failed() - batch.failed());
  queue.set_cancelled(queue.cancelled() - batch.cancelled());
  books_.batches.expire(number);
}

bool Retention::purge(BatchNumber batch, const Budget& budget) {
  if (budget.spent()) return false;
  expire(batch);
  if (!erase_rows(Table::batch_log, in_batch(batch, 0), in_batch(batch, highest_number), budget)) {
    return false;
  }
  for (JobId next = 0; const SegmentPtr segment = books_.segments.next_in(batch, next);) {
    if (!purge(*segment, budget)) return false;
    next = segment->last() + 1;
  }
  books_.batches.erase(batch);
  return true;
}

bool Retention::purge(const Segment& segment, const Budget& budget) {
  for (const Table table :
       {Table::outcomes, Table::histories, Table::checkpoints, Table::payloads}) {
    if (!erase_rows(table, numbered(segment.first()), numbered(segment.last()), budget))
      return false;
  }
  if (books_.batches.get(segment.batch()).failed() > 0 &&
      !erase_rows(Table::failures, descending(segment.last()), descending(segment.first()),
                  budget)) {
    return false;
  }
  if (!segment.options().idempotency_key().empty()) {
    const Key key = named(within(segment.queue(), segment.options().idempotency_key()));
    const auto holder = books_.ledger.find<stored::Reference>(Table::idempotency_keys, key);
    if (holder && holder->number() == segment.first()) {
      books_.ledger.erase(Table::idempotency_keys, key);
    }
  }
  books_.segments.erase(segment);
  return true;
}

bool Retention::erase_rows(Table table, Key from, const Key& to, const Budget& budget) {
  while (!budget.spent()) {
    const Scan scan{
        .table = table, .from = from, .to = to, .max_rows = row_jobs, .keys_only = true};
    const auto rows = books_.ledger.scan(scan);
    for (const Row& row : rows) books_.ledger.erase(table, row.key);
    if (rows.empty() || rows.back().key == to) return true;
    from = after(rows.back().key);
  }
  return false;
}

}  // namespace drainq::producer
