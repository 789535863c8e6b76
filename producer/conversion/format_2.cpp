#include "producer/conversion/format_2.h"

#include <algorithm>
#include <deque>
#include <map>
#include <string>

namespace drainq::producer::conversion {
namespace {

bool is_debounced(const stored::Chunk::Part& part) { return !part.options().debounce().empty(); }

}  // namespace

void Format2::read_ahead_chunks(std::span<const Row> rows) {
  std::deque<Chunk> chunks;
  std::vector<JobId> ids;
  std::vector<Newcomer> wanted;
  for (const Row& row : rows) {
    Ledger::decode(row, chunk_);
    if (std::ranges::none_of(chunk_.parts(), is_debounced)) continue;
    Chunk& chunk = chunks.emplace_back();
    *chunk.record = chunk_;
    chunk.index();
    ids.push_back(chunk.last());
    for (const Chunk::Part& part : chunk.parts) {
      if (is_debounced(*part.record)) wanted.push_back({part.queue, &part.record->options()});
    }
  }
  tables_.chunks.read_ahead(ids);
  tables_.keys.read_ahead(wanted);
}

bool Format2::convert_chunk(const Row& row) {
  Ledger::decode(row, chunk_);
  if (std::ranges::any_of(chunk_.parts(), is_debounced)) {
    split_debounced_parts(row.key);
    for (JobId id = chunk_.first(); id <= chunk_.last(); ++id) {
      restore_debounce_key(tables_.chunks.get(id));
    }
  }
  return !chunk_.parts().empty();
}

// A debounced job takes the expiry and the headers of a later payload, so it needs its own options.
void Format2::split_debounced_parts(const Key& key) {
  google::protobuf::RepeatedPtrField<stored::Chunk::Part> parts;
  parts.Swap(chunk_.mutable_parts());
  for (const stored::Chunk::Part& part : parts) {
    const std::uint32_t pieces = is_debounced(part) ? part.jobs() : 1;
    for (std::uint32_t i = 0; i < pieces; ++i) {
      stored::Chunk::Part& piece = *chunk_.add_parts() = part;
      piece.set_jobs(part.jobs() / pieces);
      piece.set_first_index(part.first_index() + i);
    }
  }
  if (chunk_.parts_size() > parts.size()) tables_.ledger.put(Table::segments, key, chunk_);
}

// In format 2 a job could lose its debounce key with no trace. Now the latest job with a key holds
// it, and all before it are outdated.
void Format2::restore_debounce_key(Job job) {
  const JobState& state = job.state();
  const std::string& key = job.options().debounce();
  if (key.empty() || state.place == Place::gone || state.debouncing || state.outdated) return;
  const Job holder = tables_.keys.debouncing(job.queue(), key);
  if (holder.id > job.id) return tables_.keys.outdate(job);
  if (holder) tables_.keys.outdate(holder);
  tables_.keys.add(job);
}

void Format2::read_ahead_outcomes(const std::vector<JobId>& ids) {
  if (!tables_.ledger.remote()) return;
  tables_.chunks.read_ahead(ids);
  std::vector<Job> jobs;
  jobs.reserve(ids.size());
  for (const JobId id : ids) jobs.push_back(tables_.chunks.get(id));
  outcomes_.read_ahead(jobs);
}

// It holds one row at a time, since that may have large outputs.
wire::Run Format2::last_run(Job job) {
  if (!outcomes_.rows().contains(job.outcome_key())) outcomes_.rows().clear();
  return outcomes_.run(job);
}

// Format 2 grouped errors by other rules.
void Format2::convert_causes(const Row& row) {
  std::map<JobId, std::int64_t> times;
  const auto record = Ledger::read<stored::Causes>(row);
  for (const stored::Causes::Group& group : record.groups()) {
    Causes::for_each(row, group, [&](JobId id, std::int64_t time) { times.emplace(id, time); });
  }
  std::vector<JobId> ids;
  ids.reserve(times.size());
  for (const auto& [id, time] : times) ids.push_back(id);
  read_ahead_outcomes(ids);
  const Budget cached{tables_.ledger};
  for (const auto& [id, time] : times) {
    const Job job = tables_.chunks.get(id);
    tables_.causes.add(id, {job.queue(), cause_of(last_run(job).error()), time});
    if (cached.spent()) tables_.ledger.trim();
  }
}

void Format2::convert_failure(const Row& row) {
  const Job job = tables_.chunks.get(-row.key.number);
  if (job.state().place != Place::failed) return;  // Format 1 was halfway through purging it.
  const wire::Run run = last_run(job);
  tables_.causes.add(job.id,
                     {job.queue(), cause_of(run.error()),
                      std::clamp(run.finished_at(), job.submitted_at(), limits::latest_time)});
}

}  // namespace drainq::producer::conversion
