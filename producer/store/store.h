#pragma once

#include <array>
#include <chrono>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/pinned.h"
#include "drainq/error.h"
#include "producer/store/tables.h"

// A store is a few ordered tables of opaque rows, changed atomically. What the rows mean is the
// core's business (producer/core/ledger/records.proto), so every feature works on every store.
namespace drainq::producer {

// Ordered by name, as unsigned bytes, and then by number.
struct Key {
  std::string name;
  std::int64_t number = 0;

  std::strong_ordering operator<=>(const Key&) const = default;
};

inline constexpr std::int64_t lowest_number = std::numeric_limits<std::int64_t>::min();
inline constexpr std::int64_t highest_number = std::numeric_limits<std::int64_t>::max();

// The least key after `key`.
inline Key after(Key key) {
  if (key.number == highest_number) return {key.name + '\0', lowest_number};
  ++key.number;
  return key;
}

struct Row {
  Key key;
  std::string value;     // Empty after a scan with `keys_only`.
  std::size_t size = 0;  // Of the stored value, always.
};

// The rows from `from` to `to`, both included, in order. A scan ends with the row that reaches
// `max_rows`, or that brings the sum of `size` to `max_bytes`. A store may visit `max_rows` rows
// even so.
struct Scan {
  Table table = Table::meta;
  Key from{{}, lowest_number};
  std::optional<Key> to{};  // The table's end if absent.
  std::size_t max_rows = 1;
  std::size_t max_bytes = std::size_t{1} << 20U;
  bool keys_only = false;
};

// For each table, the rows to write and (without a value) to erase, whether they exist or not.
using Changes = std::array<std::map<Key, std::optional<std::string>>, tables.size()>;

// The store cannot be used for now: a full disk, a lost connection. Open it again to try again.
class StoreError : public UnavailableError {
 public:
  using UnavailableError::UnavailableError;
};

// Another producer is the active one.
class StoreTaken : public StoreError {
 public:
  using StoreError::StoreError;
};

// The store is being converted to the present format, and the message says how far that has come.
// Open it again at once.
class StoreConverting : public StoreError {
 public:
  using StoreError::StoreError;
};

// The store is damaged, not drainq's, or of an unknown version. Trying again will not help.
class StoreRefused : public UnavailableError {
 public:
  using UnavailableError::UnavailableError;
};

class StoreReader : Pinned {
 public:
  virtual ~StoreReader() = default;

  virtual std::vector<Row> scan(const Scan& scan) = 0;

  // Many scans for the wait of one, with an answer for each. Once about `max_bytes` of values have
  // been read from a table, its further scans may go unanswered.
  using Answers = std::vector<std::optional<std::vector<Row>>>;
  virtual Answers scan_many(std::span<const Scan> scans, std::size_t max_bytes) {
    Answers answers(scans.size());
    std::array<std::size_t, tables.size()> bytes{};
    for (std::size_t i = 0; i < scans.size(); ++i) {
      std::size_t& read = bytes.at(index_of(scans[i].table));
      if (read >= max_bytes) continue;
      for (const Row& row : answers[i].emplace(scan(scans[i]))) read += row.value.size();
    }
    return answers;
  }

  // Whether each call waits for a network.
  [[nodiscard]] virtual bool remote() const { return false; }
};

// After any exception the object is only good for destroying.
class Store : public StoreReader {
 public:
  // Makes all of `changes` durable, or none. After an exception it may have been either.
  virtual void commit(const Changes& changes) = 0;

  // The core has no clock, so its owner has `took` set after each timed_commit().
  void time_commits(std::optional<std::chrono::nanoseconds>& took) { took_ = &took; }
  void timed_commit(const Changes& changes) {
    const auto start = std::chrono::steady_clock::now();
    commit(changes);
    if (took_ != nullptr) *took_ = std::chrono::steady_clock::now() - start;
  }

  // Lets the next commit take some of the room that is held back for a full disk, although it frees
  // nothing. Enough always stays for the commits that do.
  virtual void allow_reserve() {}

  // Erases all of a table, if that takes only a moment. It is outside any commit and not fenced, so
  // it is only for a table that the present format does not read.
  virtual void try_to_empty(Table /*table*/) {}

  // The first commit must store lineage(). At the next opening, continues() says whether the store
  // has carried on from there. If not, it may have gone back in time: it is a copy, was restored,
  // or is a replica that was promoted. A store that has never had a lineage is asked with an empty
  // one.
  virtual std::string lineage() { return {}; }
  virtual bool continues(std::string_view stored) { return stored == lineage(); }

  // Whether, for now, each erased row makes later writes of its key slower.
  [[nodiscard]] virtual bool keeps_erased_rows() const { return false; }

  // What slows the store although it works. Empty if nothing does.
  [[nodiscard]] virtual std::string warning() const { return {}; }

  // Called at least four times a second. Throws StoreError if this producer is no longer the
  // store's only writer.
  virtual void keep_alive() = 0;

  // The rows as they are now, whatever is committed later.
  virtual std::unique_ptr<StoreReader> snapshot() = 0;

 private:
  std::optional<std::chrono::nanoseconds>* took_ = nullptr;
};

// Opens one particular store, as often as it takes, never two at a time. Throws any of the four.
using StoreOpener = std::function<std::unique_ptr<Store>()>;

}  // namespace drainq::producer
