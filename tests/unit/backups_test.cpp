#include "producer/core/upkeep/backups.h"

#include "common/limits.h"
#include "tests/support/catch.h"
#include "tests/support/fake_disk.h"
#include "tests/support/store_rows.h"

namespace drainq::producer {

TEST_CASE("each page of a backup can be asked for again, the last one too", "[store]") {
  const test::FakeDisk disk;
  const auto store = disk.opener()();
  store->commit(test::one_row(highest_number, "kept"));
  Backups backups{*store, 1};

  // More than may be open at once: a finished one does not count.
  wire::Backup request;
  for (int backup = 0; backup < 6; ++backup) {
    request.Clear();
    const wire::BackupPage first = backups.page(request, 0);
    CHECK(first.rows_size() == 1);
    CHECK(backups.active());
    request.set_snapshot(first.snapshot());
    CHECK(backups.page(request, 0).SerializeAsString() == first.SerializeAsString());

    request.set_page(1);
    CHECK(backups.page(request, 0).complete());
    CHECK_FALSE(backups.active());
    CHECK(backups.page(request, 0).complete());
  }
  backups.lapse(limits::hold.count() + 1);
  CHECK_THROWS_AS(backups.page(request, 0), UsageError);
}

}  // namespace drainq::producer
