#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace drainq::cli {

// Rows of one queue, and the places that they are to have in a batch. It is on the database's disk
// before it is sent, so the batch's count of inputs always tells which of the rows are jobs.
struct Claim {
  std::string queue;
  std::string batch;
  std::uint64_t first_index = 0;
  std::vector<std::int64_t> rows;
};

// What became of rows. Any others stay in the outbox.
struct Settlement {
  struct Refused {
    std::int64_t row = 0;
    std::string reason;
  };

  std::vector<std::int64_t> stored;
  std::vector<Refused> refused;
};

}  // namespace drainq::cli
