#include "producer/core/waiting/lanes.h"

#include <algorithm>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

// What the names of a queue's lanes start with.
std::string lanes_of(const std::string& queue, char kind) {
  return 'r' + within(queue, {&kind, 1});
}

}  // namespace

std::string Lanes::level(const std::string& queue, const wire::JobOptions& options, bool suspect) {
  return lanes_of(queue, suspect ? 1 : 0) + sortable(-std::int64_t{options.priority()});
}

std::pair<std::string, std::string> Lanes::levels(const std::string& queue, bool suspects) {
  return {lanes_of(queue, suspects ? 1 : 0), lanes_of(queue, suspects ? 2 : 1)};
}

IdLists::List& Lanes::lane_of(Queue& queue, Job job) {
  const std::int32_t priority = job.options().priority();
  const bool suspect = job.state().suspect;
  if (latest_.queue != &queue || latest_.priority != priority || latest_.suspects != suspect) {
    latest_ = {&queue, priority, suspect, &lists_.get(level(queue.name, job.options(), suspect))};
  }
  return *latest_.list;
}

void Lanes::count(Queue& queue, Job job, std::int64_t change) {
  stored::Queue& record = queues_.edit(queue);
  job.state().suspect ? record.set_suspects(record.suspects() + change)
                      : record.set_ready(record.ready() + change);
  change > 0 ? queue.ages.add(job.state().time) : queue.ages.remove(job.state().time);
}

void Lanes::add(Job job) {
  Queue& queue = queues_.get(job.queue());
  IdLists::List& lane = lane_of(queue, job);
  const bool suspect = job.state().suspect;
  std::string& floor = queue.floors[suspect ? 1 : 0];
  const bool alone = (suspect ? queue.record.suspects() : queue.record.ready()) == 0;
  if (alone || lane.name() < floor) floor = lane.name();
  if (alone) queues_.note_runnable(queue);
  if (std::string& from = queue.search_from[suspect ? 1 : 0]; lane.name() < from)
    from = lane.name();
  lists_.insert(lane, job.id);
  count(queue, job, 1);
}

void Lanes::remove(Job job) {
  Queue& queue = queues_.get(job.queue());
  lists_.remove(lane_of(queue, job), job.id);
  count(queue, job, -1);
}

std::vector<JobId> Lanes::upcoming(Queue& queue, bool suspects, std::size_t most,
                                   const Budget& budget) {
  most = std::min<std::uint64_t>(most, suspects ? queue.record.suspects() : queue.record.ready());
  std::string& floor = queue.floors[suspects ? 1 : 0];
  auto [from, end] = levels(queue.name, suspects);
  if (!floor.empty()) from = floor;
  std::vector<JobId> ids;
  while (ids.size() < most && (ids.empty() || !budget.spent())) {
    IdLists::List* lane = lists_.first(from, end);
    if (lane == nullptr) Ledger::missing(Table::lists);
    if (ids.empty()) floor = lane->name();
    lists_.peek(*lane, ids, most);
    from = lane->name() + '\0';
  }
  return ids;
}

void Lanes::flush() {
  latest_ = {};
  lists_.flush();
}

}  // namespace drainq::producer
