#include "producer/cli/commands/migrate.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <system_error>
#include <utility>

#include "common/limits.h"
#include "common/text/text.h"
#include "producer/core/ledger/ledger.h"
#include "producer/store/postgres_store.h"
#include "producer/store/sqlite_store.h"

namespace drainq::cli {
namespace {

std::unique_ptr<producer::Store> open_empty_target(const std::string& url) {
  std::unique_ptr<producer::Store> target;
  try {
    target = producer::open_postgres(url, std::chrono::minutes{1});
  } catch (const producer::StoreTaken&) {
    throw UsageError("a producer or another migration is using the target database; stop it first");
  }
  if (std::ranges::any_of(producer::tables, [&](const producer::TableInfo& table) {
        return !target->scan({.table = table.table, .keys_only = true}).empty();
      })) {
    throw UsageError(
        "the target database already has a drainq store, or part of one from an interrupted "
        "migration; if none of it is needed, run `DROP SCHEMA drainq CASCADE` there");
  }
  return target;
}

void copy_table(producer::Table table, producer::StoreReader& source, producer::Store& target) {
  // `meta`, which holds the journal, must arrive in one commit.
  constexpr std::size_t commit_rows = limits::journal_bytes / 16;
  producer::Scan scan{
      .table = table, .max_rows = commit_rows, .max_bytes = 8 * limits::journal_bytes};
  for (auto rows = source.scan(scan); !rows.empty(); rows = source.scan(scan)) {
    scan.from = after(rows.back().key);
    producer::Changes changes;
    for (producer::Row& row : rows) {
      producer::Ledger::verify(row);
      changes.at(index_of(table)).emplace(std::move(row.key), std::move(row.value));
    }
    target.commit(changes);
  }
}

}  // namespace

void migrate(const std::filesystem::path& from, const std::string& url) {
  std::error_code error;
  if (std::filesystem::file_size(from / producer::sqlite_file_name, error) == 0 || error) {
    throw UsageError(
        fmt::format("cannot find {} in {}, or it is empty; --from names the folder given to --data",
                    producer::sqlite_file_name, printable(from.string())));
  }
  const auto source = producer::read_sqlite(from);
  const auto target = open_empty_target(url);
  // A producer refuses a store that has rows but no `meta`, so half a copy is never served.
  for (const producer::TableInfo& table : producer::tables) {
    if (table.table != producer::Table::meta) copy_table(table.table, *source, *target);
  }
  copy_table(producer::Table::meta, *source, *target);
}

}  // namespace drainq::cli
