#include "producer/core/requests/deletions.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <string>
#include <vector>

#include "common/text/text.h"
#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/refused.h"

namespace drainq::producer {
namespace {

constexpr std::size_t most_deletions = 16;
constexpr std::int64_t recancel_ms = 1000;  // A retry may have brought a job back meanwhile.

}  // namespace

Deletions::Deletions(Ledger& ledger, const Meta& meta, Jobs& jobs, Tenants& tenants,
                     Verdicts& verdicts, Selections& selections, Retention& retention,
                     StatusViews& views, ScheduleRows& schedules)
    : ledger_(ledger),
      meta_(meta),
      jobs_(jobs),
      tenants_(tenants),
      verdicts_(verdicts),
      selections_(selections),
      retention_(retention),
      views_(views),
      schedules_(schedules) {
  ledger.for_each(Table::deletions, {}, {}, [&](const Row& row) {
    orders_[row.key.number].record = Ledger::read<stored::Deletion>(row);
  });
}

const Deletions::Order* Deletions::find(const wire::Delete& request) const {
  for (const auto& [number, order] : orders_) {
    if (order.record.batch_name() == request.batch() &&
        (request.has_batch() || order.record.queue() == request.queue())) {
      return &order;
    }
  }
  return nullptr;
}

void Deletions::check(const wire::Submit& submit) const {
  for (const auto& [number, order] : orders_) {
    const bool whole = order.record.batch() == 0;
    const std::string& name = whole ? order.record.queue() : order.record.batch_name();
    if (name != (whole ? submit.queue() : submit.batch())) continue;
    throw Refused{wire::Refusal::CONFLICT,
                  fmt::format("{} {} is being deleted, and takes no jobs until that is done",
                              whole ? "queue" : "batch", name)};
  }
}

wire::Counts Deletions::counts(const stored::Deletion& record) {
  if (record.batch() == 0) {
    wire::Queue queue;
    views_.queue(record.queue(), queue, false);
    return queue.counts();
  }
  wire::Batch batch;
  // Retention may have come first, and its name may even be another's by now.
  if (jobs_.batches.find(record.batch_name()) == record.batch()) {
    views_.batch(record.batch(), batch);
  }
  return batch.counts();
}

// One page of them. Returns whether it was the last.
bool Deletions::check_schedules(const std::string& queue, std::string& cursor) {
  ScheduleRows::Page page = schedules_.page(cursor);
  for (const Schedule& schedule : page.schedules) {
    if (schedule.spec.queue() != queue) continue;
    throw Refused{
        wire::Refusal::CONFLICT,
        fmt::format("the schedule {0} still feeds queue {1}: `drainq schedule remove {0}` "
                    "first",
                    schedule.name, queue)};
  }
  cursor = std::move(page.cursor);
  return cursor.empty();
}

bool Deletions::answer(const wire::Delete& request, std::string& schedule_cursor,
                       wire::Deletion& out) {
  if (!wire::Delete::Action_IsValid(request.action())) throw UsageError{"no such action"};
  request.has_batch() ? check_name("batch", request.batch()) : check_name("queue", request.queue());
  if (const Order* order = find(request)) {
    *out.mutable_counts() = counts(order->record);
    return true;
  }
  if (request.action() == wire::Delete::AWAIT) {
    out.set_complete(true);
    return true;
  }
  if (request.has_queue() && !check_schedules(request.queue(), schedule_cursor)) return false;

  stored::Deletion record;
  if (request.has_batch()) {
    record.set_batch(jobs_.batches.require(request.batch()));
    record.set_batch_name(request.batch());
  } else if (jobs_.queues.find(request.queue()) != nullptr) {
    record.set_queue(request.queue());
  } else {
    throw Refused{wire::Refusal::NOT_FOUND,
                  fmt::format("there is no queue named '{}' with any job or setting; `drainq "
                              "status` lists a name for as long as a consumer serves it",
                              request.queue())};
  }
  *out.mutable_counts() = counts(record);
  if (request.action() == wire::Delete::COUNT) return true;
  if (orders_.size() >= most_deletions) {
    throw Refused{wire::Refusal::BUSY, "too many deletions are under way"};
  }
  const std::int64_t number = orders_.empty() ? 1 : orders_.rbegin()->first + 1;
  ledger_.put(Table::deletions, numbered(number), record);
  orders_[number] = {.record = std::move(record)};
  return true;
}

void Deletions::cancel_step() {
  for (auto& [number, order] : orders_) cancel(order);
}

void Deletions::cancel(Order& order) {
  const wire::Counts left = counts(order.record);
  const bool unfinished = left.waiting() + left.running() > 0;
  // One quiet turn lies between the last job's end and its purge, so all who wait learn of it.
  order.settled = !unfinished && !order.cancel && !order.unfinished;
  order.unfinished = unfinished;
  order.running = left.running() > 0;
  if (unfinished) {
    order.next_batch = Order{}.next_batch;
    order.next_single = 1;
  }
  if (!order.cancel) {
    if (left.waiting() == 0 && (!unfinished || meta_.now() < order.cancel_again)) return;
    wire::Select& select = order.cancel.emplace();
    select.set_action(wire::Select::CANCEL);
    order.record.batch() == 0 ? select.set_queue(order.record.queue())
                              : select.set_batch(order.record.batch_name());
    if (left.waiting() == 0) select.add_states(wire::STATE_RUNNING);
  } else if (!unfinished) {
    order.cancel.reset();  // Doom forgets it by itself.
    return;
  }
  Arena arena;
  wire::Selected step;
  selections_.step(*order.cancel, arena, step);
  order.cancel->set_cursor(step.cursor());
  order.cancel->set_last_job(step.last_job());
  if (step.complete()) order.cancel.reset();
  order.cancel_again = meta_.now() + recancel_ms;
}

void Deletions::purge_step() {
  const Budget budget{ledger_};
  for (auto next = orders_.begin(); next != orders_.end() && !budget.spent();) {
    auto& [number, order] = *next++;
    if (!order.settled) continue;
    // A prerequisite's retry may have revived a job since this turn began.
    const wire::Counts left = counts(order.record);
    if (left.waiting() + left.running() > 0 || !purge(order, budget)) continue;
    ledger_.erase(Table::deletions, numbered(number));
    orders_.erase(std::prev(next));
  }
}

bool Deletions::purge(Order& order, const Budget& budget) {
  const BatchNumber batch = order.record.batch();
  if (batch > 0) return !jobs_.batches.exists(batch) || retention_.purge_now(batch, budget);
  if (batch < 0) {
    const Job job = jobs_.chunks.find(-batch);
    if (job && job.state().final()) retention_.purge_now({&job, 1});
    return true;
  }
  return purge_batches(order, budget) && purge_singles(order, budget) &&
         forget_settings(order.record.queue());
}

bool Deletions::purge_batches(Order& order, const Budget& budget) {
  constexpr std::size_t page = 256;
  while (order.next_batch && !budget.spent()) {
    const auto rows =
        ledger_.scan({.table = Table::batches, .from = *order.next_batch, .max_rows = page});
    std::vector<BatchNumber> numbers;
    for (const Row& row : rows) {
      if (Ledger::read<stored::Batch>(row).queue() == order.record.queue()) {
        numbers.push_back(-row.key.number);
      }
    }
    jobs_.chunks.foresee_batches(numbers);
    // Whatever the reading ahead has cost, something is purged.
    const Budget for_page{ledger_};
    for (const BatchNumber number : numbers) {
      if (!retention_.purge_now(number, for_page)) return false;
    }
    order.next_batch = rows.empty() ? std::nullopt : std::optional{after(rows.back().key)};
  }
  return !order.next_batch;
}

bool Deletions::purge_singles(Order& order, const Budget& budget) {
  const Queue* queue = jobs_.queues.find(order.record.queue());
  while (queue != nullptr &&
         queue->record.succeeded() + queue->record.failed() + queue->record.cancelled() > 0) {
    if (budget.spent()) return false;
    Chunk* chunk = jobs_.chunks.next(order.next_single);
    if (chunk == nullptr) break;
    std::vector<Job> singles;
    for (Job job{chunk, chunk->first()}; job.id <= chunk->last(); ++job.id) {
      if (job.single() && job.state().final() && job.queue() == queue->name) singles.push_back(job);
    }
    retention_.purge_now(singles);
    order.next_single = chunk->last() + 1;
  }
  return true;
}

// A queue that has neither a job nor a setting is gone with the next flush.
bool Deletions::forget_settings(const std::string& name) {
  Queue* queue = jobs_.queues.find(name);
  if (queue != nullptr && !tenants_.forget(*queue)) return false;
  verdicts_.forget(name);
  if (queue == nullptr) return true;
  stored::Queue& record = jobs_.queues.edit(*queue);
  record.clear_paused();
  record.clear_concurrency();
  record.clear_rate();
  record.clear_last_start();
  record.clear_snoozed_until();
  record.clear_breaker();
  record.clear_breaker_open();
  return true;
}

std::chrono::milliseconds Deletions::patience() const {
  auto patience = std::chrono::milliseconds::max();
  for (const auto& [number, order] : orders_) {
    if (order.cancel || !order.running) return {};
    // The last report of its jobs brings a turn sooner.
    patience = std::chrono::milliseconds{recancel_ms};
  }
  return patience;
}

}  // namespace drainq::producer
