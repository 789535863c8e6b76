#include "producer/core/jobs/chunks.h"

#include <algorithm>
#include <set>
#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

// Finds the key of the chunk that has `id`, if one has.
Scan chunk_probe(JobId id, bool keys_only) {
  return {.table = Table::segments,
          .from = numbered(id),
          .to = numbered(id + most_chunk_jobs - 1),
          .keys_only = keys_only};
}

Scan chunks_of(BatchNumber batch, JobId id, std::size_t most) {
  return {Table::batch_segments, in_batch(batch, id), in_batch(batch, highest_number), most};
}

}  // namespace

Job Chunks::add(const Origin& origin, std::uint64_t index, std::string_view payload,
                bool like_last) {
  const Sizes& sizes = ledger_.sizes();
  const std::size_t bytes = payload.size() + (like_last ? 0 : origin.options.ByteSizeLong());
  if (open_ != nullptr &&
      (open_->states.size() >= sizes.row_jobs || open_bytes_ + bytes > sizes.row_bytes)) {
    seal();
  }
  const JobId id = meta_.new_job();
  if (open_ == nullptr) {
    open_ = &cache_[id];
    open_->record->set_first(id);
    open_->record->set_submitted_at(meta_.unix_ms());
    open_->record->set_due(meta_.now());
    open_->payloads.emplace();
    open_->used = ++uses_;
  }
  Chunk& chunk = *open_;

  if (const std::string& key = origin.options.idempotency_key(); !key.empty()) {
    while (chunk.keys.size() < chunk.states.size()) chunk.keys.add({});
    chunk.keys.add(key);
  }
  if (!like_last || chunk.parts.empty()) {
    keyless_ = origin.options;
    keyless_.clear_idempotency_key();
    keyless_.SerializeToString(&keyless_bytes_);
    const stored::Chunk::Part* last = chunk.parts.empty() ? nullptr : chunk.parts.back().record;
    like_last = last != nullptr && origin.batch != 0 && last->batch() == origin.batch &&
                last->first_index() + last->jobs() == index && keyless_bytes_ == open_options_ &&
                last->stand_in() == origin.stand_in && origin.options.debounce().empty();
  }
  if (!like_last) {
    open_options_.swap(keyless_bytes_);
    stored::Chunk::Part& part = *chunk.record->add_parts();
    const std::string* queue = chunk.parts.empty() ? nullptr : chunk.parts.back().queue;
    if (queue == nullptr || *queue != origin.queue) queue = &(*part.mutable_queue() = origin.queue);
    part.set_batch(origin.batch);
    part.set_first_index(index);
    part.set_stand_in(origin.stand_in);
    part.set_debounced_since(origin.debounced_since);
    part.set_delay(origin.due - meta_.now());
    if (!open_options_.empty()) *part.mutable_options() = keyless_;
    part.mutable_after_batches()->Add(origin.after_batches.begin(), origin.after_batches.end());
    if (origin.single != nullptr) *part.mutable_single() = *origin.single;
    chunk.parts.push_back({&part, queue, id});
  }
  stored::Chunk::Part& part = *chunk.parts.back().record;
  part.set_jobs(part.jobs() + 1);
  chunk.record->set_last(id);
  chunk.states.push_back({.part = static_cast<std::uint16_t>(chunk.parts.size() - 1)});
  chunk.payloads->add(payload);
  open_bytes_ += bytes;
  return {&chunk, id};
}

void Chunks::seal() {
  if (open_ == nullptr) return;
  Chunk& chunk = *std::exchange(open_, nullptr);
  open_bytes_ = 0;
  const Key key = numbered(chunk.last());
  write(chunk);
  ledger_.put_bytes(Table::payloads, key, chunk.payloads->record());
  BatchNumber linked = 0;
  for (const Chunk::Part& part : chunk.parts) {
    const BatchNumber batch = part.record->batch();
    if (batch != 0 && batch != std::exchange(linked, batch)) {
      ledger_.put_bytes(Table::batch_segments, in_batch(batch, chunk.last()), {});
    }
  }
  weigh(chunk, chunk.record->GetCachedSize());
  payload_bytes_ += chunk.payloads->record().capacity();
  if (chunk.payloads->record().size() > 2 * ledger_.sizes().row_bytes) drop_payloads(chunk);
}

void Chunks::write(Chunk& chunk) {
  chunk.record_dirty = false;
  chunk.record->set_keys(chunk.keys.record());
  ledger_.put(Table::segments, numbered(chunk.last()), *chunk.record);
  std::string{}.swap(*chunk.record->mutable_keys());
}

void Chunks::weigh(Chunk& chunk, std::size_t record_bytes) {
  const std::size_t before = chunk.weight;
  chunk.weight = sizeof chunk + chunk.arena.SpaceAllocated() + record_bytes +
                 (chunk.parts.capacity() * sizeof(Chunk::Part)) +
                 (chunk.states.capacity() * sizeof(JobState));
  bytes_ += chunk.weight - before;
  if (chunk.leases > 0) pinned_bytes_ += chunk.weight - before;
  ledger_.charge(chunk.weight);
}

Chunk* Chunks::cached(JobId id) {
  if (latest_ != nullptr && latest_->first() <= id && id <= latest_->last()) return latest_;
  auto entry = cache_.upper_bound(id);
  if (entry == cache_.begin()) return nullptr;
  --entry;
  if (entry->second.last() < id) return nullptr;
  entry->second.used = ++uses_;
  return latest_ = &entry->second;
}

Chunk& Chunks::load(const Row& row) {
  if (Chunk* chunk = cached(row.key.number)) return *chunk;
  std::map<JobId, Chunk> fresh;
  Chunk& chunk = fresh[0];
  Ledger::decode(row, *chunk.record);
  chunk.index();
  chunk.decode_states(ledger_.get<stored::States>(Table::states, row.key));
  chunk.used = ++uses_;
  weigh(chunk, row.size);
  auto node = fresh.extract(0);
  node.key() = chunk.first();
  cache_.insert(std::move(node));
  return chunk;
}

std::size_t Chunks::read_ahead(std::span<const JobId> ids, bool with_payloads) {
  if (!ledger_.remote()) return ids.size();
  std::vector<Scan> probes;
  std::vector<Scan> rows;
  const auto want_payloads = [&](const Key& key) {
    if (with_payloads && (rows.empty() || rows.back().from != key)) {
      rows.push_back(exactly(Table::payloads, key));
    }
  };
  // A probe finds a chunk for a few more ids than the one, so in a run most can be left out.
  constexpr std::size_t probed_rows = 16;
  JobId probed = 0;
  std::vector<JobId> missed;
  for (const JobId id : ids) {
    if (const Chunk* chunk = cached(id)) {
      if (!chunk->payloads) want_payloads(numbered(chunk->last()));
    } else if (id > 0 && id <= meta_.last_job()) {
      missed.push_back(id);
    }
  }
  std::ranges::sort(missed);
  for (auto id = missed.begin(); id != missed.end(); ++id) {
    if (*id < probed) continue;
    probed = *id + probed_rows;
    const JobId last = *(std::ranges::lower_bound(id, missed.end(), probed) - 1);
    probes.push_back(chunk_probe(*id, true));
    probes.back().to = numbered(last + most_chunk_jobs - 1);
    probes.back().max_rows = last - *id + 1;
    probes.back().max_bytes = highest_number;
  }
  ledger_.read_ahead(std::move(probes));

  std::set<std::int64_t> wanted;
  std::pair<JobId, JobId> covered;  // These lead to the chunk that was found last.
  std::size_t done = 0;
  for (std::size_t bytes = 0; done < ids.size() && bytes < wave_bytes; ++done) {
    const JobId id = ids[done];
    if (covered.first <= id && id <= covered.second) continue;
    if (!std::ranges::binary_search(missed, id)) continue;
    const auto found = ledger_.scan(chunk_probe(id, true));
    if (found.empty()) continue;
    covered = {id, found[0].key.number};
    if (!wanted.insert(found[0].key.number).second) continue;
    bytes += found[0].size;
    want_payloads(found[0].key);
    rows.push_back(exactly(Table::segments, found[0].key));
    rows.push_back(exactly(Table::states, found[0].key));
  }
  ledger_.read_ahead(std::move(rows));
  return done;
}

Job Chunks::find(JobId id) {
  if (Chunk* chunk = cached(id)) return {chunk, id};
  if (id == 0 || id > meta_.last_job()) return {};
  const auto rows = ledger_.scan(chunk_probe(id, false));
  if (rows.empty()) return {};
  Chunk& chunk = load(rows[0]);
  return chunk.first() <= id ? Job{&chunk, id} : Job{};
}

Job Chunks::get(JobId id) {
  const Job job = find(id);
  if (!job) Ledger::missing(Table::segments);
  return job;
}

Chunk* Chunks::next(JobId id) {
  if (Chunk* chunk = cached(id)) return chunk;
  if (id > meta_.last_job()) return nullptr;
  const auto row = ledger_.first(Table::segments, numbered(id));
  return row ? &load(*row) : nullptr;
}

void Chunks::read_ahead_batches(std::span<const BatchNumber> batches) {
  if (!ledger_.remote()) return;
  constexpr std::size_t chunks_each = 4;
  const auto scans =
      mapped(batches, [](BatchNumber batch) { return chunks_of(batch, 0, chunks_each); });
  ledger_.read_ahead(scans);
  std::vector<JobId> ids;
  for (const Scan& scan : scans) {
    for (const Row& row : ledger_.scan(scan)) ids.push_back(row.key.number);
  }
  read_ahead(ids);
}

Chunk* Chunks::next_in(BatchNumber batch, JobId id) {
  if (batch < 0) return std::cmp_less_equal(id, -batch) ? get(-batch).chunk : nullptr;
  const auto rows = ledger_.scan(chunks_of(batch, id, 1));
  return rows.empty() ? nullptr : get(rows[0].key.number).chunk;
}

// Headers are in the chunk's row, which all its jobs share and which is written whole.
bool Chunks::can_take_headers(Job job, const wire::JobOptions& options) const {
  if (same_headers(job.options(), options)) return true;
  return header_bytes(options) <= header_bytes(job.options()) ||
         job.chunk->record->ByteSizeLong() <= 2 * ledger_.sizes().row_bytes;
}

void Chunks::replace_payload(Job job, std::string_view payload, const wire::JobOptions& options) {
  if (!same_headers(job.options(), options)) {
    *edit_options(job).mutable_headers() = options.headers();
  }
  ledger_.put_bytes(Table::new_payloads, numbered(job.id), payload);
  edit(job).replaced = true;
}

void Chunks::purge_payload(Job job) {
  if (job.state().replaced) ledger_.erase(Table::new_payloads, numbered(job.id));
}

std::string_view Chunks::payload(Job job) {
  if (job.state().replaced) {
    return replaced_ = Ledger::verify(ledger_.require(Table::new_payloads, numbered(job.id)));
  }
  Chunk& chunk = *job.chunk;
  if (!chunk.payloads) {
    const Row row = ledger_.require(Table::payloads, numbered(chunk.last()));
    payload_bytes_ += chunk.payloads.emplace(Ledger::verify(row)).record().capacity();
    chunk.used = ++uses_;
  }
  return chunk.payloads->at(job.id - chunk.first());
}

JobState& Chunks::edit(Job job) {
  if (!std::exchange(job.chunk->dirty, true)) dirty_.push_back(job.chunk);
  return job.chunk->states[job.id - job.chunk->first()];
}

wire::JobOptions& Chunks::edit_options(Job job) {
  edit(job);
  job.chunk->record_dirty = true;
  return *job.part().record->mutable_options();
}

void Chunks::adopt(Job job, BatchNumber batch) {
  seal();
  job.part().record->set_batch(batch);
  job.part().record->clear_single();
  write(*job.chunk);
  ledger_.put_bytes(Table::batch_segments, in_batch(batch, job.chunk->last()), {});
}

void Chunks::unlink(BatchNumber batch, const Chunk& chunk) {
  ledger_.erase(Table::batch_segments, in_batch(batch, chunk.last()));
}

void Chunks::pin(Chunk& chunk) {
  if (chunk.leases++ == 0) pinned_bytes_ += chunk.weight;
}

void Chunks::unpin(Chunk& chunk) {
  if (--chunk.leases == 0) pinned_bytes_ -= chunk.weight;
}

void Chunks::drop_payloads(Chunk& chunk) {
  if (chunk.payloads) payload_bytes_ -= chunk.payloads->record().capacity();
  chunk.payloads.reset();
}

void Chunks::drop(Chunk& chunk) {
  drop_payloads(chunk);
  bytes_ -= chunk.weight;
  latest_ = nullptr;
  cache_.erase(JobId{chunk.first()});
}

void Chunks::flush() {
  seal();
  replaced_ = std::string{};
  for (Chunk* chunk : std::exchange(dirty_, {})) {
    chunk->dirty = false;
    const Key key = numbered(chunk->last());
    if (std::ranges::all_of(chunk->states,
                            [](const auto& each) { return each.place == Place::gone; })) {
      ledger_.erase(Table::segments, key,
                    chunk->record->ByteSizeLong() + chunk->keys.record().size());
      ledger_.erase(Table::payloads, key);
      ledger_.erase(Table::states, key);
      drop(*chunk);
    } else {
      if (chunk->record_dirty) {
        write(*chunk);
        weigh(*chunk, chunk->record->GetCachedSize());
      }
      stored::States states;
      chunk->encode_states(states);
      ledger_.put(Table::states, key, states);
    }
  }
  trim();
}

// Down to three quarters, so that it is seldom needed.
void Chunks::trim() {
  const Sizes& sizes = ledger_.sizes();
  if (bytes_ - pinned_bytes_ <= sizes.cached_chunk_bytes &&
      payload_bytes_ <= sizes.cached_payload_bytes) {
    return;
  }
  auto by_age = mapped(cache_, [](auto& entry) { return &entry.second; });
  std::ranges::sort(by_age, {}, &Chunk::used);
  for (Chunk* chunk : by_age) {
    if (chunk->leases == 0 && bytes_ - pinned_bytes_ > sizes.cached_chunk_bytes / 4 * 3) {
      drop(*chunk);
    } else if (payload_bytes_ > sizes.cached_payload_bytes / 4 * 3) {
      drop_payloads(*chunk);
    }
  }
}

}  // namespace drainq::producer
