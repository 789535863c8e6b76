#include "producer/core/upkeep/upgrade.h"

#include <string>
#include <vector>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

// Format 1 has no states, so the job was taken to be final.
void make_unfinished(Chunks& chunks, Job job, std::uint32_t attempts, bool suspect) {
  JobState& state = chunks.edit(job);
  state.place = Place::ready;
  state.outcome = 0;
  state.attempts = attempts;
  state.suspect = suspect;
}

void uncount_old_place(stored::Queue& queue, Table table) {
  if (table == Table::ready) queue.set_ready(queue.ready() - 1);
  if (table == Table::suspects) queue.set_suspects(queue.suspects() - 1);
  if (table == Table::delayed) queue.set_delayed(queue.delayed() - 1);
  if (table == Table::groups) queue.set_grouped(queue.grouped() - 1);
}

void convert_span(Table table, const Row& row, Jobs& jobs, Backlog& backlog) {
  const auto span = Ledger::read<stored::Span>(row);
  const std::string group = table == Table::groups ? row.key.name : std::string{};
  if (row.key.number == 0) return backlog.restore_group(group, {}, 0);
  for (JobId id = span.first(); std::cmp_less_equal(id, row.key.number); ++id) {
    const Job job = jobs.chunks.get(id);
    make_unfinished(jobs.chunks, job, jobs.histories.get(job).attempts(), span.suspect());
    uncount_old_place(jobs.queues.edit(jobs.queues.get(job.queue())), table);
    table == Table::groups ? backlog.restore_group(group, job, span.since())
                           : backlog.schedule(job, span.since());
  }
}

}  // namespace

void upgrade_step(Ledger& ledger, Meta& meta, Jobs& jobs, Backlog& backlog) {
  constexpr std::size_t page = 1024;
  const Budget budget{ledger};
  for (const Table table : {Table::groups, Table::ready, Table::suspects, Table::delayed}) {
    Scan scan{.table = table, .max_rows = page};
    for (auto rows = ledger.scan(scan); !rows.empty(); rows = ledger.scan(scan)) {
      std::vector<JobId> ids;
      ids.reserve(rows.size());
      for (const Row& row : rows) ids.push_back(row.key.number);
      jobs.chunks.foresee(ids);
      for (const Row& row : rows) {
        convert_span(table, row, jobs, backlog);
        ledger.erase(table, row.key);
        if (budget.spent()) return;
      }
      scan.from = after(rows.back().key);
    }
  }
  for (const auto& [token, lease] : jobs.leases.all()) {
    for (const Job job : lease.held()) {
      make_unfinished(jobs.chunks, job, lease.record.attempt() - 1, lease.record.suspect());
      jobs.chunks.edit(job).time = lease.record.since();
    }
  }
  meta.finish_upgrade();
}

}  // namespace drainq::producer
