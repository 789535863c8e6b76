#include "tests/simulation/disk.h"

#include <array>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace drainq::simulation {
namespace {

using producer::Changes;
using producer::Key;

class SqliteDisk final : public Disk {
 public:
  std::unique_ptr<producer::Store> open() override { return disk_.opener()(); }
  void fail(Fault fault, std::uint64_t operations) override { disk_.fail(fault, operations); }
  void heal() override { disk_.heal(); }
  void lose_power(std::uint64_t seed) override { disk_.lose_power(seed); }

 private:
  test::FakeDisk disk_;
};

using Rows = std::array<std::map<Key, std::string>, producer::tables.size()>;

std::vector<producer::Row> scan_rows(const Rows& rows, const producer::Scan& scan) {
  const auto& table = rows.at(index_of(scan.table));
  std::vector<producer::Row> found;
  std::size_t bytes = 0;
  for (auto row = table.lower_bound(scan.from);
       row != table.end() && (!scan.to || row->first <= *scan.to); ++row) {
    found.push_back({row->first, scan.keys_only ? std::string{} : row->second, row->second.size()});
    bytes += row->second.size();
    if (found.size() >= scan.max_rows || bytes >= scan.max_bytes) break;
  }
  return found;
}

class MemorySnapshot final : public producer::StoreReader {
 public:
  explicit MemorySnapshot(Rows rows) : rows_(std::move(rows)) {}
  std::vector<producer::Row> scan(const producer::Scan& scan) override {
    return scan_rows(rows_, scan);
  }

 private:
  Rows rows_;
};

class MemoryDisk final : public Disk {
 public:
  std::unique_ptr<producer::Store> open() override { return std::make_unique<Opened>(*this); }

  void fail(Fault fault, std::uint64_t operations) override {
    // SQLite takes several writes for a commit, where this takes one.
    operations_left_ = operations / 4;
    fault_ = fault;
    room_ = static_cast<std::int64_t>(operations) * 50;
    reserve_ = 2000;
  }

  void heal() override { fault_.reset(); }

  void lose_power(std::uint64_t seed) override {
    if (synced_ && seed % 2 == 0) rows_ = std::move(*synced_);
    synced_.reset();
    heal();
  }

 private:
  class Opened final : public producer::Store {
   public:
    explicit Opened(MemoryDisk& disk) : disk_(disk) {}
    std::vector<producer::Row> scan(const producer::Scan& scan) override {
      return scan_rows(disk_.rows_, scan);
    }
    void commit(const Changes& changes) override {
      disk_.commit(changes, std::exchange(may_use_reserve_, false));
    }
    void allow_reserve() override { may_use_reserve_ = true; }
    void keep_alive() override {}
    std::unique_ptr<producer::StoreReader> snapshot() override {
      return std::make_unique<MemorySnapshot>(disk_.rows_);
    }

   private:
    MemoryDisk& disk_;
    bool may_use_reserve_ = false;
  };

  // Counts one operation.
  bool fails_with(Fault fault) {
    if (fault_ != fault && fault_ != Fault::dead) return false;
    if (operations_left_ == 0) return true;
    --operations_left_;
    return false;
  }

  [[nodiscard]] std::int64_t growth(const Changes& changes) const {
    constexpr std::int64_t key_bytes = 16;
    std::int64_t bytes = 0;
    for (std::size_t table = 0; table < changes.size(); ++table) {
      for (const auto& [key, value] : changes.at(table)) {
        const auto old = rows_.at(table).find(key);
        if (old != rows_.at(table).end()) bytes -= key_bytes + std::ssize(old->second);
        if (value) bytes += key_bytes + std::ssize(*value);
      }
    }
    return bytes;
  }

  void take_room(std::int64_t bytes, bool may_use_reserve) {
    if (bytes <= room_) {
      room_ -= bytes;
    } else if (may_use_reserve && bytes <= reserve_) {
      reserve_ -= bytes;
    } else {
      throw producer::StoreError("the disk is full");
    }
  }

  void commit(const Changes& changes, bool may_use_reserve) {
    if (fault_ == Fault::full) take_room(growth(changes), may_use_reserve);
    if (fails_with(Fault::failed_write)) throw producer::StoreError("a write failed");
    const bool syncs = !fails_with(Fault::failed_sync);
    if (!syncs && !synced_) synced_ = rows_;
    for (std::size_t table = 0; table < changes.size(); ++table) {
      for (const auto& [key, value] : changes.at(table)) {
        if (value) {
          rows_.at(table)[key] = *value;
        } else {
          rows_.at(table).erase(key);
        }
      }
    }
    if (!syncs) throw producer::StoreError("a sync failed");
    synced_.reset();
  }

  Rows rows_;
  std::optional<Rows> synced_;  // If those are not.
  std::optional<Fault> fault_;
  std::uint64_t operations_left_ = 0;
  std::int64_t room_ = 0;  // While it is full.
  std::int64_t reserve_ = 0;
};

}  // namespace

std::unique_ptr<Disk> sqlite_disk() { return std::make_unique<SqliteDisk>(); }

std::unique_ptr<Disk> memory_disk() { return std::make_unique<MemoryDisk>(); }

}  // namespace drainq::simulation
