#pragma once

#include <chrono>
#include <cstdint>
#include <map>

#include "producer/core/books.h"

namespace drainq::producer {

// Purges batches whose jobs have all been final for `keep`, a step at a time.
class Retention {
 public:
  Retention(Books& books, std::chrono::milliseconds keep);

  // A client is reading the batch: it stays a little longer, however short `keep` is.
  void spare(BatchNumber batch);

  void step();
  [[nodiscard]] bool busy() const { return next_check_ <= books_.meta.now(); }

 private:
  void expire(BatchNumber batch);

  // These return whether they finished within the budget.
  bool purge(BatchNumber batch, const Budget& budget);
  bool purge(const Segment& segment, const Budget& budget);
  bool erase_rows(Table table, Key from, const Key& to, const Budget& budget);

  Books& books_;
  std::int64_t keep_ms_;
  std::int64_t next_check_;
  std::map<BatchNumber, std::int64_t> spared_until_;
};

}  // namespace drainq::producer
