#include "producer/core/upkeep/retention.h"

#include <utility>
#include <vector>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

constexpr std::int64_t retention_check_ms = 1000;
// While Singles keep falling due: then many turns purge a little, and none purges much.
constexpr std::int64_t steady_check_ms = 20;

Key unsettled_key() { return named("u"); }

}  // namespace

Retention::Retention(Jobs& jobs, Timers& kept, Graph& graph, Purge& purge, Readers& readers,
                     std::chrono::milliseconds keep)
    : UsesJobs(jobs),
      kept_(kept),
      graph_(graph),
      purge_(purge),
      readers_(readers),
      keep_ms_(keep.count()) {
  const std::int64_t spared_ms = ledger_.sizes().reader_timeout_ms;
  if (readers.expected_until == 0) readers.expected_until = meta_.now() + spared_ms;
  next_check_ = std::min(readers.expected_until, meta_.now() + spared_ms);
  if (const auto since = ledger_.find<stored::Reference>(Table::timers, unsettled_key())) {
    unsettled_since_ = since->number();
  }
}

void Retention::spare(BatchNumber batch, const wire::Results& request, const Route& route,
                      std::int64_t held_ms) {
  const auto order = request.order() == wire::Results::FINISHED ? Readers::Order::log_positions
                                                                : Readers::Order::job_ids;
  readers_.note(batch, order, std::min(request.cursor(), sign_bit), route,
                meta_.now() + held_ms + ledger_.sizes().reader_timeout_ms);
}

void Retention::set_unsettled(bool unsettled) {
  if (unsettled == (unsettled_since_ != highest_number)) return;
  unsettled_since_ = unsettled ? meta_.now() : highest_number;
  if (!unsettled) return ledger_.erase(Table::timers, unsettled_key());
  ledger_.put_number(Table::timers, unsettled_key(), unsettled_since_);
}

// A round has one horizon, so each of its stages ends, however fast jobs do.
void Retention::step() {
  if (!busy() || purge_.allowance() <= 0) return;
  if (!round_) {
    readers_.lapse(meta_.now());
    round_ = {.horizon = horizon()};
    if (next_batch_check_ <= meta_.now()) {
      round_->next_batch.emplace();
      round_->open = std::exchange(open_, {});
    }
  }
  auto& [limit, next_batch, open, had_singles] = *round_;
  limit = std::min(limit, horizon());
  if (!purge_singles(limit, Budget{ledger_})) return;
  if (next_batch && !purge_batches(limit, *next_batch, Budget{ledger_})) return;
  for (const Budget budget{ledger_}; !open.empty(); open.erase(open.begin())) {
    if (!purge_.has_room(budget) ||
        !trim(open.begin()->first, std::min(open.begin()->second, limit), budget))
      return;
  }
  if (next_batch) next_batch_check_ = meta_.now() + retention_check_ms;
  next_check_ = had_singles ? meta_.now() + steady_check_ms : next_batch_check_;
  round_.reset();
}

bool Retention::purge_singles(std::int64_t limit, const Budget& budget) {
  for (auto rows = kept_.due(limit); !rows.empty(); rows = kept_.due(limit)) {
    round_->had_singles = true;
    for (const Timers::Due& row : rows) {
      std::vector<Job> jobs = kept_.take(row);
      std::erase_if(jobs, [&](Job job) {
        const Graph::Held held = graph_.held(job.batch(), limit, budget);
        if (held == Graph::Held::no && !readers_.has(job.batch())) return false;
        const std::int64_t soon = horizon() + retention_check_ms;
        jobs_.chunks.edit(job).time = held == Graph::Held::yes ? std::max(soon, meta_.now()) : soon;
        kept_.set(job);
        return true;
      });
      purge_.remove(jobs);
      if (!purge_.has_room(budget)) return false;
    }
  }
  return true;
}

bool Retention::purge_batches(std::int64_t limit, Key& next, const Budget& budget) {
  constexpr std::size_t page = 256;
  for (Key from = next;;) {
    const auto numbers = jobs_.batches.kept_since(limit, from, page);
    if (numbers.empty()) return true;
    jobs_.chunks.read_ahead_batches(numbers);
    // Whatever the reading ahead has cost, something is purged.
    const Budget for_page{ledger_};
    for (const BatchNumber batch : numbers) {
      // An edit in this turn moves the batch's time when it is flushed.
      if (readers_.has(batch) || jobs_.batches.edited(batch)) continue;
      if (!purge_.has_room(for_page)) return false;
      const stored::Batch& record = jobs_.batches.get(batch);
      const bool has_parent =
          !record.expired() && jobs_.batches.kept(jobs_.chunks.find(record.parent()));
      const Graph::Held held = has_parent ? Graph::Held::yes : graph_.held(batch, limit, for_page);
      if (held == Graph::Held::unknown) return false;
      if (held == Graph::Held::yes) jobs_.batches.keep_again(batch, retention_check_ms);
      if (held == Graph::Held::no && !purge_.remove_batch(batch, for_page)) return false;
    }
    next = from;
    if (budget.spent()) return false;
  }
}

// Purges the jobs that have been final for `keep`, in the order in which they ended, as far as all
// readers have come. One that is still needed goes to the end of the log, for another look later.
bool Retention::trim(BatchNumber number, std::int64_t before, const Budget& budget) {
  if (!jobs_.batches.exists(number)) return true;
  const stored::Batch& batch = jobs_.batches.get(number);
  if (batch.parent() != 0 || (batch.awaited() && graph_.needed(number, before, budget)))
    return true;
  const std::uint64_t last =
      std::min(batch.last_log(), readers_.passed(number, Readers::Order::log_positions));
  while (!batch.sealed() && !batch.expired() && batch.trimmed_log() < last) {
    const auto [time, ids] = jobs_.outcomes.log_entry(number, batch.trimmed_log() + 1);
    // Whoever resumes a batch wants the results that it has.
    if (std::max(time, batch.resumed()) > before ||
        ids.back() > readers_.passed(number, Readers::Order::job_ids)) {
      break;
    }
    std::vector<Job> jobs;
    IdSet needed;
    for (const JobId id : ids.all()) {
      // One that was retried since is further on in the log.
      const Job job = jobs_.chunks.find(id);
      if (!job || !job.state().final() || job.state().time > time) continue;
      const bool stays = job.state().awaited && graph_.needed(node_of(id), before, budget);
      stays ? needed.insert(id) : jobs.push_back(job);
    }
    purge_.remove(jobs);
    purge_.remove_log_entry(number);
    if (!needed.empty()) jobs_.outcomes.log(number, needed);
    if (!purge_.has_room(budget)) return false;
  }
  return true;
}

}  // namespace drainq::producer
