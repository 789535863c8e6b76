#pragma once

#include <google/protobuf/message_lite.h>

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "producer/core/jobs/chunk.h"
#include "producer/store/store.h"

namespace drainq::simulation {

using producer::Place;
using producer::Table;

// A job that is not gone. It lasts until the view changes.
struct StoredJob : producer::Job {
  const stored::Batch* batch_record = nullptr;  // Null for a Single.
  std::string_view payload;
  std::uint64_t lease = 0;

  [[nodiscard]] Place place() const { return state().place; }
  [[nodiscard]] bool final() const { return state().final(); }
  [[nodiscard]] bool stand_in() const { return part().record->stand_in(); }
  [[nodiscard]] bool expired_batch() const { return !single() && batch_record->expired(); }
  [[nodiscard]] bool shown() const { return !stand_in() && !expired_batch(); }
  [[nodiscard]] const std::string& batch_name() const {
    return single() ? part().record->single().name() : batch_record->name();
  }
  [[nodiscard]] wire::State wire_state() const {
    return lease != 0 ? wire::STATE_RUNNING : state().state();
  }
};

// What a store holds, with its journal applied, and decoded without the core's caches and counters.
// It follows the commits, so that a row is decoded only when it changes.
class StoreView {
 public:
  struct Row {
    std::string bytes;  // Without the checksum.
    std::unique_ptr<google::protobuf::MessageLite> record;
    std::vector<JobId> ids;  // The jobs that it names.

    template <class Record>
    [[nodiscard]] const Record& as() const {
      return static_cast<const Record&>(*record);
    }
  };
  using Rows = std::map<producer::Key, Row>;

  // An entry of the index of names: its hash, and the number of a job or a batch.
  using Name = std::pair<std::uint64_t, std::int64_t>;

  // Each throws Violation if rows that make up a job are missing.
  void load(producer::StoreReader& store);
  void apply(const producer::Changes& changes);

  [[nodiscard]] const Rows& rows(Table table) const { return tables_.at(index_of(table)); }
  [[nodiscard]] const Row* find(Table table, const producer::Key& key) const;

  static std::int64_t reference(const Row& row);

  [[nodiscard]] const std::vector<StoredJob>& jobs() const { return jobs_; }  // By id.
  [[nodiscard]] const StoredJob* job(JobId id) const;
  [[nodiscard]] JobId last_job() const;
  [[nodiscard]] const stored::Batch* batch(std::int64_t number) const;
  [[nodiscard]] const wire::Run* outcome(const StoredJob& job) const;
  [[nodiscard]] std::string_view output(const StoredJob& job) const;
  [[nodiscard]] bool deleting(const std::string& batch, const std::string& queue) const;
  [[nodiscard]] bool graph_is_busy() const {
    return !rows(Table::edges).empty() && rows(Table::edges).begin()->first.name.front() == 'a';
  }
  [[nodiscard]] const std::set<Name>& names() const { return names_; }

 private:
  void change(Table table, const producer::Key& key, const std::string* value);
  void decode_chunk(std::int64_t last);
  void list_jobs();
  void list_names();

  std::array<Rows, producer::tables.size()> tables_;
  std::map<std::int64_t, producer::Chunk> chunks_;
  std::set<std::int64_t> changed_chunks_;
  std::vector<StoredJob> jobs_;
  std::set<Name> names_;
  bool names_changed_ = false;
};

}  // namespace drainq::simulation
