#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "producer/store/store.h"

namespace drainq::test {

// Has a store pass for a remote one, and counts the round trips that reading it would take.
class RemoteStore final : public producer::Store {
 public:
  explicit RemoteStore(Store& store) : store_(store) {}
  RemoteStore(std::unique_ptr<Store> store, std::size_t& round_trips)
      : owned_(std::move(store)), store_(*owned_), round_trips_(&round_trips) {}

  std::vector<producer::Row> scan(const producer::Scan& scan) override {
    if (round_trips_ != nullptr) ++*round_trips_;
    return store_.scan(scan);
  }
  Answers scan_many(std::span<const producer::Scan> scans, std::size_t max_bytes) override {
    if (round_trips_ != nullptr) ++*round_trips_;
    return store_.scan_many(scans, max_bytes);
  }
  [[nodiscard]] bool remote() const override { return true; }
  void commit(const producer::Changes& changes) override { store_.commit(changes); }
  void keep_alive() override { store_.keep_alive(); }
  std::unique_ptr<StoreReader> snapshot() override { return store_.snapshot(); }

 private:
  std::unique_ptr<Store> owned_;
  Store& store_;
  std::size_t* round_trips_ = nullptr;
};

}  // namespace drainq::test
