#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "common/limits.h"
#include "producer/store/sqlite_store.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/store_rows.h"

namespace drainq::producer {

// Or else a disk that filled meanwhile would leave a log that can never be emptied.
TEST_CASE("a SQLite file keeps room for all that is in its log, through every checkpoint",
          "[store]") {
  constexpr std::uintmax_t row_bytes = 256 * limits::kib;
  constexpr std::int64_t rows = 160;
  const test::TempDir dir;
  const StoreOpener open = sqlite_opener(dir.path());
  const auto store = open();
  std::unique_ptr<StoreReader> snapshot;
  for (std::int64_t row = 1; row <= rows; ++row) {
    // While it is open, checkpoints end at an earlier and smaller state of the store.
    if (row == 40) snapshot = store->snapshot();
    if (row == 80) snapshot.reset();
    store->commit(test::one_row(row, std::string(row_bytes, 'x')));
    CAPTURE(row);
    REQUIRE(std::filesystem::file_size(dir / sqlite_file_name) >= row * row_bytes);
  }
  // The log has started again, so there were checkpoints.
  CHECK(std::filesystem::file_size(dir / "drainq.db-wal") < rows * row_bytes / 2);
}

}  // namespace drainq::producer
