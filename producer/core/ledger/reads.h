#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include "common/limits.h"
#include "producer/store/store.h"

namespace drainq::producer {

inline constexpr std::size_t wave_bytes = 2 * limits::mib;  // At most, of each table.

// Reads a store. A remote one is asked as seldom as can be: scans are fetched in waves, reading in
// order reads ahead, and every range that was read is remembered, with its gaps.
class Reads {
 public:
  Reads(StoreReader& store, std::size_t table_bytes)
      : store_(store), remote_(store.remote()), table_bytes_(table_bytes) {}

  std::vector<Row> scan(const Scan& scan);
  void read_ahead(std::vector<Scan> scans);
  void committed(const Changes& changes);

  // Forgets the tables that have outgrown their share.
  void trim();

  [[nodiscard]] bool remote() const { return remote_; }
  [[nodiscard]] std::size_t work() const { return work_; }

 private:
  struct Known {
    std::map<Key, std::optional<Key>> ranges;  // Apart from each other. No end is the table's.
    std::map<Key, Row> rows;                   // All that lie in them.
    std::size_t bytes = 0;
    std::int64_t read_to = 0;  // Where the last round trip for one scan ended.

    [[nodiscard]] const std::optional<Key>* end_of_range(const Key& key) const;
    [[nodiscard]] std::optional<std::vector<Row>> recall(const Scan& scan) const;
    void learn(const Scan& scan, std::vector<Row> found);
  };

  void fetch(Known& known, const Scan& scan);

  StoreReader& store_;
  bool remote_;
  std::size_t table_bytes_;
  std::array<Known, tables.size()> known_;
  std::size_t work_ = 0;
};

}  // namespace drainq::producer
