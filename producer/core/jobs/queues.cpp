#include "producer/core/jobs/queues.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "common/text/text.h"
#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/refused.h"

namespace drainq::producer {

std::uint64_t Queue::allowance() const {
  if (record.paused() || record.snoozed_until() > refilled || at_concurrency()) return 0;
  std::uint64_t jobs = std::numeric_limits<std::uint64_t>::max();
  if (record.concurrency() > 0) jobs = record.concurrency() - running;
  if (record.rate() > 0) jobs = std::min(jobs, static_cast<std::uint64_t>(tokens));
  return jobs;
}

std::uint64_t Queue::running_for(const std::string& tenant) const {
  if (tenant.empty()) return running - running_with_tenant;
  const auto found = running_by_tenant.find(tenant);
  return found == running_by_tenant.end() ? 0 : found->second;
}

void Queue::count_running(const std::string& tenant, std::int64_t change) {
  running += change;
  if (change < 0) search_from = {};
  if (tenant.empty()) return;
  running_with_tenant += change;
  const auto left = running_by_tenant[tenant] += change;
  if (left == 0) running_by_tenant.erase(tenant);
}

double Queue::tokens_at(std::int64_t now) const {
  constexpr double burst_seconds = 0.05;  // Enough to make up for a turn that comes late.
  const double seconds = static_cast<double>(now - refilled) / 1000;
  return std::min(tokens + (seconds * record.rate()), 1 + (burst_seconds * record.rate()));
}

void Queue::refill(std::int64_t now) {
  tokens = tokens_at(now);
  refilled = now;
}

std::int64_t Queue::next_start() const {
  const double ms = record.rate() > 0 ? std::ceil(1000 * (1 - tokens) / record.rate()) : 0;
  return std::max<std::int64_t>(
      record.snoozed_until(),
      refilled + std::llround(std::clamp<double>(ms, 0, limits::duration.count())));
}

Queues::Queues(Ledger& ledger, Metrics& metrics, std::int64_t now)
    : ledger_(ledger), metrics_(metrics) {
  ledger.for_each(Table::queues, {}, {}, [&](const Row& row) {
    Queue& queue = get(row.key.name);
    queue.record = Ledger::read<stored::Queue>(row);
    queue.ages = Ages::decode(queue.record.ages());
    if (queue.runnable() > 0) note_runnable(queue);
    queue.refilled = std::min(queue.record.last_start(), now);
  });
}

Queue* Queues::find(const std::string& name) {
  if (latest_ != nullptr && latest_->name == name) return latest_;
  const auto found = queues_.find(name);
  return latest_ = found == queues_.end() ? nullptr : &found->second;
}

Queue& Queues::get(const std::string& name) {
  if (Queue* queue = find(name)) return *queue;
  return queues_.emplace(name, Queue{name, metrics_.queues[name]}).first->second;
}

stored::Queue& Queues::edit(Queue& queue) {
  if (!std::exchange(queue.dirty, true)) dirty_.push_back(&queue);
  note_change(queue);
  return queue.record;
}

void Queues::note_change(Queue& queue) {
  if (!std::exchange(queue.changed, true)) changed_.push_back(queue.name);
}

std::vector<Queue*> Queues::take_changed() {
  std::vector<Queue*> changed;
  for (const std::string& name : changed_) {
    Queue* queue = find(name);
    if (queue != nullptr && std::exchange(queue->changed, false)) changed.push_back(queue);
  }
  changed_.clear();
  return changed;
}

void Queues::check_room(const std::string& name) const {
  check_name("queue", name);
  if (deleting.contains(name)) {
    throw Refused{
        wire::Refusal::CONFLICT,
        fmt::format("queue {} is being deleted, and takes no jobs until that is done", name)};
  }
  if (queues_.size() >= limits::queues && !queues_.contains(name)) {
    throw Refused{wire::Refusal::INVALID,
                  fmt::format("there are {} queues already, which is the limit; use one of them",
                              limits::queues)};
  }
}

void Queues::flush() {
  latest_ = nullptr;
  for (Queue* edited : dirty_) {
    Queue& queue = *edited;
    const std::string name = queue.name;
    queue.dirty = false;
    queue.ages.encode(*queue.record.mutable_ages());
    if (queue.runnable() == 0) runnable_.erase(name);
    if (queue.running > 0 || queue.record.ByteSizeLong() > 0) {
      ledger_.put(Table::queues, named(name), queue.record);
    } else {
      ledger_.erase(Table::queues, named(name));
      queues_.erase(name);
      metrics_.queues.erase(name);
    }
  }
  dirty_.clear();
}

}  // namespace drainq::producer
