#pragma once

#include <google/protobuf/message_lite.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/sequences.h"
#include "ledger/records.pb.h"
#include "producer/core/ledger/id_set.h"
#include "producer/core/ledger/reads.h"
#include "producer/core/sizes.h"
#include "producer/store/store.h"

namespace drainq::producer {

inline Scan exactly(Table table, const Key& key) { return {table, key, key}; }

// The store together with this turn's changes: reads see them, and commit() makes them durable.
// Every value carries a checksum of itself and its key, to find damage that the store cannot see.
//
// A commit for one job would touch several tables, and write a page of each. So a small commit is
// stored as one entry of a journal, and its changes also stay in memory, over the tables. The next
// commit that is large, or that finds `journal_bytes` of entries, writes all of them to the tables.
class Ledger {
 public:
  Ledger(Store& store, const Sizes& sizes);

  [[nodiscard]] const Sizes& sizes() const { return sizes_; }

  void put(Table table, Key key, const google::protobuf::MessageLite& record);
  void put_bytes(Table table, Key key, std::string_view record);
  void put_number(Table table, Key key, std::int64_t number);  // As a Reference.
  void put_ids(Table table, Key key, const IdSet& ids);        // As an Ids.
  // Scans read a row that is erased only in the journal, so a large one says how many `bytes` it
  // has. They count against the journal's room.
  void erase(Table table, Key key, std::size_t bytes = 0);

  std::vector<Row> scan(Scan scan);

  // On a remote store, fetches what these scans will need in one round trip. It is only a hint, so
  // callers work out their scans only if remote().
  void read_ahead(std::vector<Scan> scans);
  template <class Items, class ScanOf>
  void read_ahead(const Items& items, const ScanOf& scan_of) {
    if (remote()) read_ahead(mapped(items, scan_of));
  }
  // The same, but up to `few` scans read on past their ends: they are most likely links of a chain,
  // and the next call will want those rows.
  static constexpr std::size_t few = 4;
  void read_ahead_in_order(std::vector<Scan> scans);
  [[nodiscard]] bool remote() const { return reads_.remote(); }

  // The first row from `from` to `to`.
  std::optional<Row> first(Table table, Key from, std::optional<Key> to = {});

  // These throw StoreRefused if the row is damaged.
  static std::string_view verify(const Row& row);  // Returns its record.
  static void decode(const Row& row, google::protobuf::MessageLite& record);
  template <class Record>
  static Record read(const Row& row) {
    Record record;
    decode(row, record);
    return record;
  }

  template <class Record>
  std::optional<Record> find(Table table, const Key& key) {
    const auto row = first(table, key, key);
    return row ? std::optional{read<Record>(*row)} : std::nullopt;
  }

  static IdSet ids_in(const Row& row) { return IdSet::decode(read<stored::Ids>(row).ids()); }

  // These two are for a row that another one refers to.
  Row require(Table table, const Key& key);

  template <class Record>
  Record get(Table table, const Key& key) {
    return read<Record>(require(table, key));
  }

  // Calls `visit` with each row from `from` to `to`, however many there are.
  template <class Visit>
  void for_each(Table table, Key from, const std::optional<Key>& to, Visit visit) {
    constexpr std::size_t page = 256;
    for (;;) {
      const auto rows = scan({.table = table, .from = from, .to = to, .max_rows = page});
      for (const Row& row : rows) visit(row);
      if (rows.empty() || rows.back().key == to) return;
      from = after(rows.back().key);
    }
  }

  [[noreturn]] static void damaged(std::string_view how);
  [[noreturn]] static void missing(Table table);

  // Does nothing if nothing has changed.
  void commit();
  void trim() { reads_.trim(); }  // Which a commit does too.

  // A measure of the reading and writing done so far: bytes, and a fixed cost for each access.
  [[nodiscard]] std::size_t work() const { return work_ + reads_.work(); }
  void charge(std::size_t bytes) { work_ += bytes; }

 private:
  void replay_journal();
  void change(Table table, Key key, std::optional<std::string> value);
  void commit_to_journal();
  void commit_to_tables();
  [[nodiscard]] bool fits_journal() const;

  Store& store_;
  Sizes sizes_;
  Reads reads_;
  Changes changes_;               // All that the tables lack: the journal's, and this turn's.
  stored::JournalEntry entry_;    // This turn's, for as long as they fit the journal.
  std::size_t entry_bytes_ = 0;   // Of this turn's, whether they fit or not.
  std::size_t journal_room_ = 0;  // None at first, so that a producer starts with whole tables.
  std::uint64_t journal_entries_ = 0;
  std::uint64_t journal_base_ = 0;  // It moves on while the store would be slow to reuse keys.
  std::size_t work_ = 0;
};

// One step of a long task. Each phase of a turn has one, and looks at it between items that take a
// few round trips at most, so that no turn keeps consumers or clients waiting.
class Budget {
 public:
  explicit Budget(const Ledger& ledger, std::size_t parts = 1)
      : ledger_(ledger), end_(ledger.work() + (ledger.sizes().step_work / parts)) {}

  [[nodiscard]] bool spent() const { return ledger_.work() >= end_; }

  // Gives `step` the items of a wave, until this is spent. Returns how many: at least one, so that
  // no reading ahead is in vain, whatever it has cost.
  template <class Items, class Step>
  std::size_t work_through(Items& items, const Step& step) const {
    std::size_t done = 0;
    while (done < items.size() && (done == 0 || !spent())) step(items[done++]);
    return done;
  }

 private:
  const Ledger& ledger_;
  std::size_t end_;
};

}  // namespace drainq::producer
