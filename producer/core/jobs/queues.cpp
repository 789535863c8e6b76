#include "producer/core/jobs/queues.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <limits>

#include "common/text/text.h"
#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/refused.h"

namespace drainq::producer {

std::uint64_t Queue::allowance() const {
  if (record.paused() || at_concurrency()) return 0;
  std::uint64_t jobs = std::numeric_limits<std::uint64_t>::max();
  if (record.concurrency() > 0) jobs = record.concurrency() - running;
  if (record.rate() > 0) jobs = std::min(jobs, static_cast<std::uint64_t>(tokens));
  return jobs;
}

void Queue::refill(std::int64_t now) {
  constexpr double burst_seconds = 0.05;  // Enough to make up for a turn that comes late.
  const double seconds = static_cast<double>(now - refilled) / 1000;
  tokens = std::min(tokens + (seconds * record.rate()), 1 + (burst_seconds * record.rate()));
  refilled = now;
}

Queues::Queues(Ledger& ledger, Metrics& metrics, std::int64_t now)
    : ledger_(ledger), metrics_(metrics) {
  ledger.for_each(Table::queues, {}, {}, [&](const Row& row) {
    Queue& queue = get(row.key.name);
    queue.record = Ledger::read<stored::Queue>(row);
    queue.refilled = std::min(queue.record.last_start(), now);
  });
}

Queue* Queues::find(const std::string& name) {
  const auto found = queues_.find(name);
  return found == queues_.end() ? nullptr : &found->second;
}

Queue& Queues::get(const std::string& name) {
  if (Queue* queue = find(name)) return *queue;
  const Key floor = named(within(name, {}));
  const Queue queue{.name = name, .metrics = metrics_.queues[name], .floors = {floor, floor}};
  return queues_.emplace(name, queue).first->second;
}

stored::Queue& Queues::edit(Queue& queue) {
  dirty_.insert(queue.name);
  return queue.record;
}

void Queues::check_room(const std::string& name) const {
  check_name("queue", name);
  if (queues_.size() >= limits::queues && !queues_.contains(name)) {
    throw Refused{wire::Refusal::INVALID,
                  fmt::format("there are {} queues already, which is the limit; use one of them",
                              limits::queues)};
  }
}

void Queues::flush() {
  for (const std::string& name : dirty_) {
    const Queue& queue = queues_.at(name);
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
