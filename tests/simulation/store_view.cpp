#include "tests/simulation/store_view.h"

#include <algorithm>
#include <limits>

#include "producer/core/jobs/outcomes.h"
#include "producer/core/ledger/id_set.h"
#include "producer/core/ledger/keys.h"
#include "tests/simulation/world.h"

namespace drainq::simulation {
namespace {

using producer::IdSet;
using producer::numbered;

template <class Record>
const Record& parse_row(StoreView::Row& row) {
  if (!row.record) row.record = std::make_unique<Record>();
  require(row.record->ParseFromString(row.bytes), "a row cannot be parsed");
  return row.as<Record>();
}

void decode_row(Table table, const producer::Key& key, StoreView::Row& row) {
  row.ids.clear();
  const auto names = [&](const IdSet::Encoded& ids) { IdSet::decode(ids).copy_to(row.ids); };
  const char kind = key.name.empty() ? '\0' : key.name.front();
  if (table == Table::outcomes) {
    const auto outcomes = parse_row<stored::Outcomes>(row);
    producer::jobs_in(outcomes, key.number, outcomes.runs_size()).copy_to(row.ids);
  } else if (table == Table::leases) {
    names(parse_row<stored::Lease>(row).ids());
  } else if (table == Table::batch_log) {
    names(parse_row<stored::Span>(row).ids());
  } else if (table == Table::lists) {
    names(parse_row<stored::List>(row).front());
    names(row.as<stored::List>().back());
  } else if (table == Table::list_pages || (table == Table::timers && kind != 'u')) {
    names(parse_row<stored::Ids>(row).ids());
  } else if (table == Table::causes) {
    for (const auto& group : parse_row<stored::Causes>(row).groups()) {
      producer::Causes::for_each({.key = key}, group,
                                 [&](JobId id, std::int64_t) { row.ids.push_back(id); });
    }
  } else if (table == Table::states) {
    parse_row<stored::States>(row);
  } else if (table == Table::batches) {
    parse_row<stored::Batch>(row);
  } else if (table == Table::queues) {
    parse_row<stored::Queue>(row);
  } else if (table == Table::tenants) {
    parse_row<stored::Tenant>(row);
  } else if (table == Table::name_log) {
    parse_row<stored::NameChanges>(row);
  } else if (table == Table::deletions) {
    parse_row<stored::Deletion>(row);
  } else if (table == Table::drains) {
    parse_row<stored::Drained>(row);
  } else if (table == Table::schedules && key.number == 0) {
    parse_row<stored::Schedule>(row);
  }
}

std::string_view without_checksum(std::string_view value) {
  return value.substr(0, value.size() - sizeof(std::uint64_t));
}

}  // namespace

void StoreView::load(producer::StoreReader& store) {
  constexpr auto all = std::numeric_limits<std::size_t>::max();
  producer::Changes changes;
  for (const producer::TableInfo& info : producer::tables) {
    auto& table = changes.at(index_of(info.table));
    for (const auto& [key, row] : rows(info.table)) table[key];
    for (auto& row : store.scan({.table = info.table, .max_rows = all, .max_bytes = all})) {
      table[row.key] = std::move(row.value);
    }
  }
  apply(changes);
}

void StoreView::apply(const producer::Changes& changes) {
  std::vector<std::string_view> journal;
  for (const producer::TableInfo& info : producer::tables) {
    for (const auto& [key, value] : changes.at(index_of(info.table))) {
      if (info.table != Table::meta || key.number == 0) {
        change(info.table, key, value ? &*value : nullptr);
      } else if (value) {
        journal.push_back(without_checksum(*value));
      }
    }
  }
  for (const std::string_view bytes : journal) {
    producer::Arena arena;
    auto& entry = *producer::Arena::CreateMessage<stored::JournalEntry>(&arena);
    require(entry.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
            "the journal cannot be parsed");
    for (const auto& each : entry.changes()) {
      change(static_cast<Table>(each.table()), {each.name(), each.number()},
             each.has_value() ? &each.value() : nullptr);
    }
  }
  for (const std::int64_t last : std::exchange(changed_chunks_, {})) decode_chunk(last);
  if (std::exchange(names_changed_, false)) list_names();
  list_jobs();
}

void StoreView::change(Table table, const producer::Key& key, const std::string* value) {
  Rows& rows = tables_.at(index_of(table));
  if (value == nullptr) {
    if (rows.erase(key) == 0) return;
  } else {
    const auto [row, added] = rows.try_emplace(key);
    if (!added && row->second.bytes == without_checksum(*value)) return;
    row->second.bytes = without_checksum(*value);
    decode_row(table, key, row->second);
  }
  names_changed_ |= table == Table::names || table == Table::name_log;
  if (table == Table::segments || table == Table::payloads) chunks_.erase(key.number);
  if (table == Table::segments || table == Table::payloads || table == Table::states) {
    changed_chunks_.insert(key.number);
  }
}

void StoreView::decode_chunk(std::int64_t last) {
  const Row* segment = find(Table::segments, numbered(last));
  const Row* payloads = find(Table::payloads, numbered(last));
  const Row* states = find(Table::states, numbered(last));
  if (segment == nullptr && payloads == nullptr && states == nullptr) return;
  require(segment != nullptr && payloads != nullptr && states != nullptr,
          "chunk {} has only some of its rows", last);
  const auto [entry, added] = chunks_.try_emplace(last);
  producer::Chunk& chunk = entry->second;
  if (added) {
    require(chunk.record->ParseFromString(segment->bytes), "chunk {} cannot be parsed", last);
    chunk.index();
    chunk.payloads.emplace(payloads->bytes);
  }
  chunk.decode_states(states->as<stored::States>());
}

void StoreView::list_jobs() {
  jobs_.clear();
  for (auto& [last, chunk] : chunks_) {
    const std::size_t before = jobs_.size();
    for (StoredJob job{{&chunk, chunk.first()}}; job.id <= chunk.last(); ++job.id) {
      if (job.place() == Place::gone) continue;
      job.batch_record = job.single() ? nullptr : batch(job.batch());
      require(job.single() || job.batch_record != nullptr, "job {} outlives its batch", job.id);
      job.payload = chunk.payloads->at(job.id - chunk.first());
      if (const Row* row = find(Table::new_payloads, numbered(job.id))) job.payload = row->bytes;
      jobs_.push_back(job);
    }
    require(jobs_.size() > before, "chunk {} outlives its jobs", last);
  }
  for (const auto& [key, row] : rows(Table::leases)) {
    for (const JobId id : row.ids) {
      const StoredJob* held = job(id);
      require(held != nullptr && !held->final(), "a lease outlasts job {}", id);
      require(held->lease == 0, "job {} has two leases", id);
      jobs_.at(held - jobs_.data()).lease = key.number;
    }
  }
}

void StoreView::list_names() {
  names_.clear();
  for (const auto& [key, row] : rows(Table::names)) {
    const auto hash = static_cast<std::uint64_t>(producer::from_sortable(key.name));
    names_.emplace(hash ^ producer::sign_bit, key.number);
  }
  for (const auto& [key, row] : rows(Table::name_log)) {
    const auto& changes = row.as<stored::NameChanges>();
    for (int i = 0; i < changes.hashes_size(); ++i) {
      const Name name{changes.hashes(i), changes.numbers(i) >> 1};
      if ((changes.numbers(i) & 1) == 0) {
        names_.insert(name);
      } else {
        names_.erase(name);
      }
    }
  }
}

std::int64_t StoreView::reference(const Row& row) {
  stored::Reference record;
  require(record.ParseFromString(row.bytes), "a reference cannot be parsed");
  return record.number();
}

const StoreView::Row* StoreView::find(Table table, const producer::Key& key) const {
  const auto found = rows(table).find(key);
  return found == rows(table).end() ? nullptr : &found->second;
}

const StoredJob* StoreView::job(JobId id) const {
  const auto found = std::ranges::lower_bound(jobs_, id, {}, &StoredJob::id);
  return found != jobs_.end() && found->id == id ? &*found : nullptr;
}

JobId StoreView::last_job() const {
  const Row* row = find(Table::meta, producer::numbered(0));
  stored::Meta meta;
  require(row == nullptr || meta.ParseFromString(row->bytes), "the meta row cannot be parsed");
  return meta.last_job();
}

const stored::Batch* StoreView::batch(std::int64_t number) const {
  const Row* row = find(Table::batches, producer::descending(number));
  return row == nullptr ? nullptr : &row->as<stored::Batch>();
}

bool StoreView::deleting(const std::string& batch, const std::string& queue) const {
  return std::ranges::any_of(rows(Table::deletions), [&](const auto& row) {
    const auto& order = row.second.template as<stored::Deletion>();
    return order.batch() != 0 ? order.batch_name() == batch : order.queue() == queue;
  });
}

const wire::Run* StoreView::outcome(const StoredJob& job) const {
  const Row* row = job.final() ? find(Table::outcomes, numbered(job.outcome_key())) : nullptr;
  if (row == nullptr) return nullptr;
  const auto place = static_cast<int>(std::ranges::find(row->ids, job.id) - row->ids.begin());
  const auto& runs = row->as<stored::Outcomes>().runs();
  return place < runs.size() ? &runs[place] : nullptr;
}

std::string_view StoreView::output(const StoredJob& job) const {
  if (const Row* row = find(Table::outputs, numbered(job.id))) {
    if (job.stand_in()) row = find(Table::outputs, numbered(reference(*row)));
    require(row != nullptr, "job {} has lost the output that it shares", job.id);
    return row->bytes;
  }
  const wire::Run* run = outcome(job);
  return run == nullptr ? std::string_view{} : run->output();
}

}  // namespace drainq::simulation
