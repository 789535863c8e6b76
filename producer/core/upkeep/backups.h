#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "producer/core/ledger/meta.h"
#include "producer/core/requests/request_kinds.h"
#include "producer/store/store.h"

namespace drainq::producer {

// Snapshots of the store that clients are copying, a page at a time.
class Backups {
 public:
  Backups(Store& store, std::uint64_t seed) : store_(store), last_id_(seed) {}

  void serve(RequestKinds& kinds, const Meta& meta);

  // Throws UsageError.
  wire::BackupPage page(const wire::Backup& request, std::int64_t now);

  // Drops abandoned snapshots, which keep the store from reusing space.
  void lapse(std::int64_t now);

  // Whether a snapshot is open.
  [[nodiscard]] bool active() const { return open_snapshots() > 0; }

 private:
  struct Position {
    std::size_t table = 0;
    Key from{{}, lowest_number};
  };

  struct Snapshot {
    std::unique_ptr<StoreReader> reader;  // Closed once the page that completes it was sent.
    std::int64_t used = 0;
    std::uint64_t next_page = 0;
    Position last;  // Where the page before `next_page` started.
    Position next;
  };

  [[nodiscard]] std::size_t open_snapshots() const;
  static void fill(Snapshot& snapshot, wire::BackupPage& page);

  Store& store_;
  std::uint64_t last_id_;
  std::map<std::uint64_t, Snapshot> snapshots_;
};

}  // namespace drainq::producer
