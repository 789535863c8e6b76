#include "producer/core/waiting/shares.h"

#include <algorithm>
#include <array>
#include <functional>
#include <iterator>
#include <queue>
#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

// A lane's mark is its place in the ring, or minus that while it is parked.
bool is_parked(const IdLists::List& lane) { return lane.mark() < 0; }

std::string tenant_lane(const std::string& level, const std::string& tenant) {
  return 't' + level + tenant;
}

// Of a row of a ring.
std::string tenant_in(const Row& row) { return std::string{Ledger::verify(row)}; }
IdLists::Visit lane_in(const Row& row) { return {tenant_lane(row.key.name, tenant_in(row))}; }

}  // namespace

std::string Shares::lane_name(const std::string& queue, const wire::JobOptions& options,
                              bool suspect) {
  return tenant_lane(Lanes::level(queue, options, suspect), options.tenant());
}

void Shares::count(Queue& queue, const IdLists::List& lane, bool suspects, std::int64_t jobs) {
  stored::Queue& record = queues_.edit(queue);
  if (is_parked(lane)) return record.set_parked(record.parked() + jobs);
  suspects ? record.set_suspects(record.suspects() + jobs)
           : record.set_ready(record.ready() + jobs);
  if (jobs > 0) queues_.note_runnable(queue);
}

// Keeps the longest of the lanes that change, for `status`.
void Shares::note_size(Queue& queue, const IdLists::List& lane) {
  constexpr int most = 16;
  auto& busiest = *queues_.edit(queue).mutable_busiest();
  const std::string_view name = std::string_view{lane.name()}.substr(3 + queue.name.size());
  auto entry = std::ranges::find(busiest, name, &stored::Queue::Lane::name);
  if (lane.size() == 0) {
    if (entry != busiest.end()) busiest.erase(entry);
    return;
  }
  if (entry == busiest.end()) {
    if (busiest.size() < most) busiest.Add();
    entry = std::ranges::min_element(busiest, {}, &stored::Queue::Lane::jobs);
    if (entry->jobs() >= lane.size()) return;
    entry->set_name(name.data(), name.size());
  }
  entry->set_jobs(lane.size());
}

void Shares::join_ring(Queue& queue, IdLists::List& lane, const std::string& level,
                       const std::string& tenant, std::int64_t place) {
  std::string& from = queue.search_from[Lanes::has_suspects(queue.name, level) ? 1 : 0];
  from = std::min(from, level);
  lists_.set_mark(lane, place);
  ledger_.put_bytes(Table::rings, named(level, place), tenant);
  queues_.edit(queue).set_ring_lanes(queue.record.ring_lanes() + 1);
}

void Shares::leave_ring(Queue& queue, IdLists::List& lane, const std::string& level) {
  ledger_.erase(Table::rings, named(level, lane.mark()));
  lists_.set_mark(lane, -lane.mark());
  queues_.edit(queue).set_ring_lanes(queue.record.ring_lanes() - 1);
}

void Shares::add(Job job) {
  Queue& queue = queues_.get(job.queue());
  const JobState& state = job.state();
  const std::string level = Lanes::level(queue.name, job.options(), state.suspect);
  IdLists::List& lane = lists_.get(tenant_lane(level, job.options().tenant()));
  if (lane.size() == 0) {
    join_ring(queue, lane, level, job.options().tenant(), static_cast<std::int64_t>(job.id));
  }
  lists_.insert(lane, job.id);
  count(queue, lane, state.suspect, 1);
  queue.ages.add(state.time);
  note_size(queue, lane);
}

void Shares::remove(Job job) {
  Queue& queue = queues_.get(job.queue());
  const JobState& state = job.state();
  const std::string level = Lanes::level(queue.name, job.options(), state.suspect);
  IdLists::List& lane = lists_.get(tenant_lane(level, job.options().tenant()));
  lists_.remove(lane, job.id);
  count(queue, lane, state.suspect, -1);
  queue.ages.remove(state.time);
  note_size(queue, lane);
  if (lane.size() > 0) return;
  if (!is_parked(lane)) leave_ring(queue, lane, level);
  lane_emptied(queue, level, job.options().tenant());
}

// It may have been the tenant's best, so the next comes off the shelf.
void Shares::lane_emptied(Queue& queue, const std::string& level, const std::string& tenant) {
  constexpr std::size_t read_ahead = 64;
  const auto next = shelves_.from(level, tenant, ledger_.remote() ? read_ahead : 1);
  if (next.empty()) return;
  if (next.front() == level) return shelves_.remove(level, tenant);
  read_ahead_lanes(tenant, next);
  put_back(queue, next.front(), tenant);
  if (tenants_.allowance(queue, tenant) == UINT64_MAX) tenants_.wake_again(queue, tenant);
}

// A round ends with the lanes that there were when it began. Otherwise a steady stream of new
// tenants would keep it from ever coming back to the first.
void Shares::started(Queue& queue, Job job) {
  if (queue.rounds.empty()) return;
  const auto round =
      queue.rounds.find(Lanes::level(queue.name, job.options(), job.state().suspect));
  if (round == queue.rounds.end()) return;
  const std::int64_t place =
      job.options().tenant().empty()
          ? 0
          : lists_.get(lane_name(queue.name, job.options(), job.state().suspect)).mark();
  auto& [last_place, end] = round->second;
  if (place <= last_place || place > end) end = static_cast<std::int64_t>(meta_.last_job());
  last_place = place;
}

void Shares::take_out(Queue& queue, IdLists::List& lane, const std::string& level) {
  const auto jobs = static_cast<std::int64_t>(lane.size());
  const bool suspects = Lanes::has_suspects(queue.name, level);
  count(queue, lane, suspects, -jobs);
  leave_ring(queue, lane, level);
  count(queue, lane, suspects, jobs);
  parked_ = true;
}

void Shares::put_back(Queue& queue, const std::string& level, const std::string& tenant) {
  IdLists::List& lane = lists_.get(tenant_lane(level, tenant));
  if (lane.size() == 0 || !is_parked(lane)) return;
  shelves_.remove(level, tenant);
  const auto jobs = static_cast<std::int64_t>(lane.size());
  const bool suspects = Lanes::has_suspects(queue.name, level);
  count(queue, lane, suspects, -jobs);
  join_ring(queue, lane, level, tenant, -lane.mark());
  count(queue, lane, suspects, jobs);
}

// For a lane whose tenant may start no job. A search meets a tenant's lanes from the best on.
void Shares::pass_over(Queue& queue, IdLists::List& lane, const std::string& level,
                       const std::string& tenant) {
  if (!passed_.insert(tenant).second && ++passed_again_ > few_lanes()) {
    take_out(queue, lane, level);
    shelves_.add(level, tenant);
  } else if (tenants_.allowance_when_idle(queue, tenant) == 0) {
    park(queue, lane, level, tenant);
  }
}

void Shares::park(Queue& queue, IdLists::List& lane, const std::string& level,
                  const std::string& tenant) {
  take_out(queue, lane, level);
  auto& parked = *tenants_.edit(queue, tenant).mutable_parked();
  if (std::ranges::count(parked, level) == 0) *parked.Add() = level;
  if (std::cmp_greater(parked.size(), 2 * few_lanes())) shelve_parked(queue, tenant);
}

// Leaves in the tenant's row only its best lane of jobs, and its best of suspects.
void Shares::shelve_parked(Queue& queue, const std::string& tenant) {
  auto& parked = *tenants_.edit(queue, tenant).mutable_parked();
  std::vector<std::string> levels{parked.begin(), parked.end()};
  sort_unique(levels);
  read_ahead_lanes(tenant, levels);
  parked.Clear();
  std::array<bool, 2> kept{};
  for (const std::string& level : levels) {
    const IdLists::List& lane = lists_.get(tenant_lane(level, tenant));
    if (lane.size() == 0 || !is_parked(lane)) continue;
    if (std::exchange(kept[Lanes::has_suspects(queue.name, level) ? 1 : 0], true)) {
      shelves_.add(level, tenant);
    } else {
      *parked.Add() = level;
    }
  }
}

// One step of taking a tenant's lanes off its shelves. It has no limit, so its jobs count as ready.
void Shares::clear_shelves(Queue& queue, const std::string& tenant) {
  constexpr std::size_t step_lanes = 256;
  for (const bool suspects : {false, true}) {
    wire::JobOptions best;
    best.set_priority(INT32_MAX);
    const auto levels = shelves_.from(Lanes::level(queue.name, best, suspects), tenant, step_lanes);
    read_ahead_lanes(tenant, levels);
    for (const std::string& level : levels) put_back(queue, level, tenant);
    if (levels.size() == step_lanes) tenants_.wake_again(queue, tenant);
  }
}

void Shares::read_ahead_lanes(const std::string& tenant, std::span<const std::string> levels) {
  if (!ledger_.remote()) return;
  lists_.read_ahead(mapped(levels, [&](const std::string& level) {
    return IdLists::Visit{tenant_lane(level, tenant), UINT64_MAX};
  }));
}

void Shares::wake() {
  for (const Budget budget{ledger_}; tenants_.next() <= meta_.now() && !budget.spent();) {
    const auto woken = tenants_.wake();
    std::vector<IdLists::Visit> visits;
    for (const auto& [queue, tenant] : woken) {
      for (const std::string& level : tenants_.get(*queue, tenant).parked()) {
        visits.push_back({tenant_lane(level, tenant), UINT64_MAX});
      }
    }
    lists_.read_ahead(visits);
    for (const auto& [queue, tenant] : woken) {
      queue->search_from = {};
      queues_.note_change(*queue);
      unpark(*queue, tenant);
      if (tenants_.allowance(*queue, tenant) == UINT64_MAX) clear_shelves(*queue, tenant);
    }
  }
}

void Shares::unpark(Queue& queue, const std::string& tenant) {
  if (tenants_.get(queue, tenant).parked().empty() ||
      tenants_.allowance_when_idle(queue, tenant) == 0) {
    return;
  }
  stored::Tenant& record = tenants_.edit(queue, tenant);
  for (const std::string& level : record.parked()) put_back(queue, level, tenant);
  record.clear_parked();
}

// Adds the lanes at the places from `from` to `to` that may run, until `found` has `wanted`.
void Shares::gather(Queue& queue, const std::string& level, std::int64_t from, std::int64_t to,
                    std::size_t wanted, const Budget& budget, std::vector<Candidate>& found) {
  // Lanes that are only at their concurrency do not count: a level has fewer than there are
  // running jobs.
  const auto enough = [&] {
    return found.size() >= wanted || (budget.spent() && (parked_ || !found.empty()));
  };
  while (from <= to && !enough()) {
    constexpr std::size_t least_rows = 32;
    const Scan scan{Table::rings, named(level, from), named(level, to),
                    std::max(wanted - found.size(), least_rows), highest_number};
    const auto rows = ledger_.scan(scan);
    const auto tenants = mapped(rows, tenant_in);
    const auto visits = mapped(rows, lane_in);
    if (ledger_.remote()) lists_.read_ahead(visits);
    tenants_.read_ahead(queue, tenants);

    for (std::size_t i = 0; i < rows.size() && found.size() < wanted; ++i) {
      IdLists::List& lane = lists_.get(visits[i].name);
      if (const std::uint64_t room = tenants_.allowance(queue, tenants[i])) {
        found.push_back({&lists_, &lane, queue.running_for(tenants[i]), room});
      } else {
        pass_over(queue, lane, level, tenants[i]);
      }
    }
    if (rows.size() < scan.max_rows) return;
    from = rows.back().key.number + 1;
  }
}

// One job at a time to whichever has the lowest load, and among equals to the first.
std::vector<JobId> Shares::deal(std::vector<Candidate>& candidates, std::size_t most) {
  using Turn = std::pair<std::uint64_t, std::size_t>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  for (std::size_t i = 0; i < candidates.size(); ++i) turns.emplace(candidates[i].load, i);
  std::vector<std::size_t> order;
  while (!turns.empty() && order.size() < most) {
    const std::size_t i = order.emplace_back(turns.top().second);
    turns.pop();
    Candidate& next = candidates[i];
    if (++next.dealt < std::min(next.room, next.lane->size())) turns.emplace(++next.load, i);
  }

  if (ledger_.remote()) {
    std::vector<IdLists::Visit> visits;
    for (const Candidate& each : candidates) {
      if (each.lists == &lists_)
        visits.push_back({.name = each.lane->name(), .wanted = each.dealt});
    }
    lists_.read_ahead(visits);
  }
  std::vector<JobId> by_lane;
  std::vector<std::size_t> next_of;
  next_of.reserve(candidates.size());
  for (const Candidate& each : candidates) {
    next_of.push_back(by_lane.size());
    if (each.dealt > 0) each.lists->peek(*each.lane, by_lane, by_lane.size() + each.dealt);
  }
  return mapped(order, [&](std::size_t i) { return by_lane[next_of[i]++]; });
}

// Reads the lanes of the next few levels together. Returns the last of those levels.
std::string Shares::read_ahead_rings(const Queue& queue, const std::string& from,
                                     const std::string& end) {
  constexpr std::size_t most_lanes = 256;
  const auto rows = ledger_.scan({Table::rings, named(from), Key{end, lowest_number}, most_lanes});
  lists_.read_ahead(mapped(rows, lane_in));
  tenants_.read_ahead(queue, mapped(rows, tenant_in));
  return rows.empty() ? end : rows.back().key.name;
}

void Shares::read_ahead_upcoming(std::span<Queue* const> queues) {
  constexpr std::size_t lanes_each = 4;
  std::vector<IdLists::Visit> plain;
  std::vector<Scan> scans;
  for (const Queue* queue : queues) {
    const auto [first, end] = Lanes::levels(queue->name, false);
    const bool has_ring = queue->record.ring_lanes() > 0;
    const Key last{end, lowest_number};
    if (has_ring) scans.push_back({Table::rings, named(first), last, lanes_each});
    if (queue->record.tenant_rows() > 0) {
      scans.push_back({Table::tenants, named(within(queue->name, {})),
                       Key{queue->name + '\1', lowest_number}, lanes_each});
    }
    if (has_ring || queue->floors[0].empty()) {
      scans.push_back({Table::lists, named(first), last, lanes_each});
    } else {
      plain.push_back({queue->floors[0]});
    }
  }
  ledger_.read_ahead(scans);
  lanes_.lists().read_ahead(plain);
  std::vector<IdLists::Visit> visits;
  for (const Scan& scan : scans) {
    if (scan.table != Table::rings) continue;
    for (const Row& row : ledger_.scan(scan)) visits.push_back(lane_in(row));
  }
  lists_.read_ahead(visits);
}

std::vector<JobId> Shares::upcoming(Queue& queue, bool suspects, std::size_t most,
                                    const Budget& budget) {
  const std::uint64_t plain_room = tenants_.allowance(queue, {});
  if (queue.record.ring_lanes() == 0) {
    queue.tenants_held = plain_room == 0;
    queue.rounds.clear();
    return lanes_.upcoming(queue, suspects, std::min<std::uint64_t>(most, plain_room), budget);
  }

  // With this many in sight, some have nothing running, or else few enough to be as good.
  const std::size_t wanted =
      most + std::min<std::size_t>(queue.running_by_tenant.size() + 1, (2 * most) + 64);
  const auto [first, end] = Lanes::levels(queue.name, suspects);
  parked_ = false;
  passed_.clear();
  passed_again_ = 0;
  std::string read_to;
  std::string& resume = queue.search_from[suspects ? 1 : 0];
  std::string from = resume = std::max(resume, first);
  std::vector<JobId> ids;
  for (bool first_level = true; from < end && (first_level || !budget.spent());
       first_level = false) {
    if (!first_level && ledger_.remote() && from > read_to)
      read_to = read_ahead_rings(queue, from, end);
    IdLists::List* plain = plain_room > 0 ? lanes_.lists().first(from, end) : nullptr;
    const auto ring = ledger_.first(Table::rings, named(from), Key{end, lowest_number});
    if (plain == nullptr && !ring) {
      if (ids.empty()) resume = end;
      break;
    }
    if (plain != nullptr && ring && ring->key.name < plain->name()) plain = nullptr;
    const std::string level = plain != nullptr ? plain->name() : ring->key.name;

    const auto round = queue.rounds.find(level);
    const auto [place, round_end] = round != queue.rounds.end() ? round->second : Queue::Round{};
    std::vector<Candidate> found;
    gather(queue, level, place + 1, round_end, wanted, budget, found);
    if (plain != nullptr)
      found.push_back({&lanes_.lists(), plain, queue.running_for({}), plain_room});
    gather(queue, level, 1, place, wanted, budget, found);
    gather(queue, level, std::max(place, round_end) + 1, highest_number, wanted, budget, found);
    if (!found.empty()) {
      constexpr std::size_t most_rounds = 1024;
      if (queue.rounds.size() >= most_rounds) queue.rounds.erase(std::prev(queue.rounds.end()));
      if (ring && ring->key.name == level) queue.rounds.try_emplace(level);
      std::ranges::copy(deal(found, most - ids.size()), std::back_inserter(ids));
      // Only a breaker's probes may pass a higher priority.
      if (!queue.record.breaker_open() || suspects || ids.size() >= most) break;
    }
    if (parked_ && budget.spent()) break;  // The level may have more.
    from = level + '\0';
    if (ids.empty()) resume = from;
  }
  queue.tenants_held = resume >= end && (!suspects || queue.record.ready() == 0);
  return ids;
}

}  // namespace drainq::producer
