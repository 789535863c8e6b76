#include "producer/core/jobs/histories.h"

#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {

void keep_stderr_tail(wire::Run& run, std::size_t bytes) {
  if (run.stderr_tail().size() <= bytes) return;
  run.set_stderr_skipped(run.stderr_skipped() + run.stderr_tail().size() - bytes);
  run.mutable_stderr_tail()->erase(0, run.stderr_tail().size() - bytes);
  run.set_stderr_cut(true);
}

stored::History Histories::get(Job job) {
  return job.state().history ? ledger_.get<stored::History>(Table::histories, numbered(job.id))
                             : stored::History{};
}

void Histories::put(Job job, const stored::History& history) {
  ledger_.put(Table::histories, numbered(job.id), history);
  if (!job.state().history) chunks_.edit(job).history = true;
}

void Histories::append(stored::History& history, wire::Run run) {
  constexpr int kept_runs = 20;
  run.clear_output();
  keep_stderr_tail(run, limits::error_bytes);
  if (run.ByteSizeLong() > 4 * limits::error_bytes) return;  // Only unknown fields can do that.
  *history.add_runs() = std::move(run);
  if (history.runs_size() <= kept_runs) return;
  history.mutable_runs()->DeleteSubrange(0, 1);
  history.set_dropped_runs(history.dropped_runs() + 1);
}

std::string Histories::checkpoint(Job job) {
  auto saved = ledger_.get<stored::Checkpoint>(Table::checkpoints, numbered(job.id));
  return std::move(*saved.mutable_bytes());
}

void Histories::save_checkpoint(Job job, std::uint64_t lease, std::uint64_t report,
                                std::string bytes) {
  stored::History history = get(job);
  // An older checkpoint may still arrive, from a connection that was reset.
  if (history.checkpoint_lease() == lease && history.checkpoint_report() >= report) return;
  history.set_checkpoint_lease(lease);
  history.set_checkpoint_report(report);
  history.set_checkpoint_bytes(bytes.size());
  put(job, history);
  stored::Checkpoint checkpoint;
  checkpoint.set_bytes(std::move(bytes));
  ledger_.put(Table::checkpoints, numbered(job.id), checkpoint);
  if (!job.state().checkpoint) chunks_.edit(job).checkpoint = true;
}

void Histories::drop_checkpoint(Job job) {
  if (!job.state().checkpoint) return;
  ledger_.erase(Table::checkpoints, numbered(job.id));
  chunks_.edit(job).checkpoint = false;
}

void Histories::purge(Job job) {
  drop_checkpoint(job);
  if (job.state().history) ledger_.erase(Table::histories, numbered(job.id));
}

}  // namespace drainq::producer
