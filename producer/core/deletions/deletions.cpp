#include "producer/core/deletions/deletions.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <ranges>

#include "common/text/text.h"
#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/views/views.h"

namespace drainq::producer {
namespace {

constexpr std::size_t most_deletions = 16;

Intent intent_of_delete(const wire::Delete& request) {
  return {request.action() == wire::Delete::BEGIN ? Purpose::free_space : Purpose::survey,
          request.queue(), request.batch()};
}

std::string audit_delete(const wire::Delete& request, const wire::Deletion& /*answer*/) {
  return request.has_batch() ? "deleted batch " + request.batch()
                             : "deleted queue " + request.queue();
}

}  // namespace

Deletions::Deletions(Parts& parts, ScheduleRows& schedules)
    : UsesParts(parts), schedules_(schedules) {
  parts.kinds.add<wire::Delete, wire::Deletion>(
      {.intent = intent_of_delete,
       .answer = std::bind_front(&Deletions::answer, this),
       .audit = audit_delete});
  ledger_.for_each(Table::deletions, {}, {}, [&](const Row& row) {
    mark(orders_[row.key.number].record = Ledger::read<stored::Deletion>(row), true);
  });
}

void Deletions::mark(const stored::Deletion& record, bool deleting) {
  const auto note = [&](auto& all, const auto& one) {
    deleting ? void(all.insert(one)) : void(all.erase(one));
  };
  if (record.batch() == 0) return note(jobs_.queues.deleting, record.queue());
  note(jobs_.batches.deleting, jobs_.batches.present_number(record.batch()));
}

const Deletions::Order* Deletions::find(const wire::Delete& request) {
  // A batch loses its name before its last rows, and another may have taken it since.
  const BatchNumber named = request.has_batch() && request.action() != wire::Delete::AWAIT
                                ? jobs_.batches.find(request.batch())
                                : 0;
  for (const auto& [number, order] : orders_ | std::views::reverse) {
    const stored::Deletion& record = order.record;
    if (record.batch_name() == request.batch() && record.queue() == request.queue() &&
        (named == 0 || named == jobs_.batches.present_number(record.batch()))) {
      return &order;
    }
  }
  return nullptr;
}

wire::Counts Deletions::counts(const stored::Deletion& record) {
  if (record.batch() == 0) {
    wire::Queue queue;
    describe_queue(parts_, record.queue(), queue, false);
    return queue.counts();
  }
  wire::Batch batch;
  // Retention may have come first, and its name may even be another's by now.
  const BatchNumber number = jobs_.batches.present_number(record.batch());
  if (jobs_.batches.find(record.batch_name()) == number) describe_batch(parts_, number, batch);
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

Progress Deletions::answer(const wire::Delete& request, wire::Deletion& out, Call& call) {
  if (!take(request, call.kept<std::string>(), out)) return Progress::later;
  // The keys of its jobs are free from now on.
  if (request.action() == wire::Delete::BEGIN) parts_.prerequisite_check.start_over();
  const bool waits = request.action() == wire::Delete::AWAIT && call.may_hold && !out.complete();
  return waits ? call.hold({.again = poll_interval}) : Progress::answered;
}

// Returns false while there are schedules left to look through, from `schedule_cursor` on.
bool Deletions::take(const wire::Delete& request, std::string& schedule_cursor,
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
  mark(record, true);
  orders_[number] = {.record = std::move(record)};
  return true;
}

void Deletions::cancel_step(bool must_find) {
  for (auto& [number, order] : orders_) {
    stored::Deletion& record = order.record;
    if (jobs_.batches.present_number(record.batch()) != record.batch()) {
      record.set_batch(jobs_.batches.present_number(record.batch()));
      ledger_.put(Table::deletions, numbered(number), record);
    }
    order.left_some = order.left_some || !std::exchange(order.found, {}).empty();
    const wire::Counts left = counts(order.record);
    if (order.next == 0 && (order.left_some || left.waiting() + left.running() > 0)) {
      order.awaits_runs = left.waiting() == 0 && left.running() > 0;
      if (!order.awaits_runs) order = {.record = std::move(order.record)};
    }
    if (order.next != 0 && purge_.allowance() > 0) cancel(order, must_find);
  }
}

void Deletions::cancel(Order& order, bool must_find) {
  const BatchNumber batch = order.record.batch();
  const wire::Counts left = counts(order.record);
  const std::uint64_t jobs =
      left.waiting() + left.running() + left.succeeded() + left.failed() + left.cancelled();
  for (const Budget budget{ledger_, 2}; std::ssize(order.found) < purge_.allowance();) {
    Chunk* chunk = jobs == 0    ? nullptr
                   : batch == 0 ? jobs_.chunks.next(order.next)
                                : jobs_.chunks.next_in(batch, order.next);
    order.next = chunk != nullptr ? chunk->last() + 1 : 0;
    if (chunk == nullptr) return;
    cancel_in(order, *chunk);
    if (!budget.spent()) continue;
    if (!must_find || !order.found.empty()) return;
    jobs_.chunks.flush();  // Which bounds their cache.
  }
}

void Deletions::cancel_in(Order& order, Chunk& chunk) {
  const BatchNumber batch = order.record.batch();
  std::vector<Job> jobs = jobs_where(chunk, [&](Job job) {
    return batch == 0 ? job.queue() == order.record.queue() : job.batch() == batch;
  });
  ledger_.charge(chunk.states.size() * sizeof(JobState) / 4);
  jobs_.read_ahead(jobs, {.batch = true});
  std::erase_if(jobs, [&](Job job) { return !jobs_.batches.kept(job); });
  for (const Job job : jobs) order.found.push_back(job.id);
  parts_.sessions.cancel(
      filtered(jobs, [](Job job) { return !job.final() && !job.state().stopping; }));
}

void Deletions::purge_found(Order& order, bool unsettled) {
  std::map<JobId, std::vector<Job>> by_chunk;
  for (const JobId id : std::exchange(order.found, {})) {
    const Job job = jobs_.chunks.find(id);
    if (!jobs_.batches.kept(job)) continue;
    if (job.state().final() && !(unsettled && job.state().place == Place::succeeded)) {
      by_chunk[job.chunk->first()].push_back(job);
    } else {
      order.left_some = true;
    }
  }
  for (const auto& [first, jobs] : by_chunk) purge_.remove_early(jobs);
}

void Deletions::purge_step(bool unsettled) {
  const Budget budget{ledger_};
  for (auto next = orders_.begin(); next != orders_.end();) {
    auto& [number, order] = *next++;
    purge_found(order, unsettled);
    if (order.next != 0 || order.left_some || unsettled) continue;
    // A queue's batches are found by their rows, which those of this turn do not have yet.
    if (order.record.batch() == 0 && !std::exchange(order.flushed, true)) continue;
    if (!finish(order, budget)) continue;
    mark(order.record, false);
    ledger_.erase(Table::deletions, numbered(number));
    orders_.erase(std::prev(next));
  }
}

bool Deletions::finish(Order& order, const Budget& budget) {
  const BatchNumber batch = order.record.batch();
  if (batch == 0) return purge_batches(order, budget) && forget_settings(order.record.queue());
  return batch < 0 || !jobs_.batches.exists(batch) || purge_.remove_batch(batch, budget);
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
    jobs_.chunks.read_ahead_batches(numbers);
    // Whatever the reading ahead has cost, something is purged.
    const Budget for_page{ledger_};
    for (const BatchNumber number : numbers) {
      if (!purge_.remove_batch(number, for_page)) return false;
    }
    order.next_batch = rows.empty() ? std::nullopt : std::optional{after(rows.back().key)};
  }
  return !order.next_batch;
}

// A queue that has neither a job nor a setting is gone with the next flush.
bool Deletions::forget_settings(const std::string& name) {
  Queue* queue = jobs_.queues.find(name);
  if (queue != nullptr && !parts_.backlog.tenants().forget(*queue)) return false;
  parts_.verdicts.forget(name);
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

// The last report of its jobs brings a turn by itself.
bool Deletions::busy() const {
  return std::ranges::any_of(orders_, [](const auto& each) { return !each.second.awaits_runs; });
}

}  // namespace drainq::producer
