// `drainq migrate`: copies the store in a data folder into an empty PostgreSQL store. No producer
// may be running on either. The folder is then marked, and is refused from then on.
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "common/limits.h"
#include "common/text/text.h"
#include "producer/cli/commands/command.h"
#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/ledger.h"
#include "producer/core/ledger/meta.h"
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

// By way of the ledger, so that what is in the journal arrives in its table. Of `meta` it copies
// neither the journal nor the row that makes the store whole.
void copy_table(producer::Table table, producer::Ledger& source, producer::Store& target) {
  constexpr std::size_t commit_rows = 32'768;
  producer::Scan scan{.table = table, .max_rows = commit_rows, .max_bytes = 4 * limits::mib};
  if (table == producer::Table::meta) scan.to = producer::Key{{}, -1};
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

void copy_store(const std::filesystem::path& from, const std::string& url) {
  std::error_code error;
  if (std::filesystem::file_size(from / producer::sqlite_file_name, error) == 0 || error) {
    throw UsageError(
        fmt::format("cannot find {} in {}, or it is empty; --from names the folder given to --data",
                    producer::sqlite_file_name, printable(from.string())));
  }
  const auto source = producer::read_sqlite(from);
  producer::Ledger rows{*source, {}};
  auto meta = rows.find<stored::Meta>(producer::Table::meta, producer::numbered(0));
  // This refuses what this release could not copy whole. Rows of an earlier format are copied as
  // they are, and the target's first producer converts them.
  if (!meta || meta->format() != 0) const producer::Meta checked{rows, {}, 0};
  const auto target = open_empty_target(url);
  for (const producer::TableInfo& table : producer::tables) copy_table(table.table, rows, *target);
  // If the source has gone back in time, the target's first producer must find that out.
  if (meta) meta->set_lineage(source->continues(meta->lineage()) ? target->lineage() : "broken");

  // A producer refuses a store that has rows but no `meta`. So half a copy is never served, and at
  // no moment can both stores be.
  producer::mark_migrated(from);
  if (!meta) return;
  producer::Ledger last{*target, {}};
  last.put(producer::Table::meta, producer::numbered(0), *meta);
  last.commit();
}

struct MigrateFlags {
  std::string from;
  std::string to;
};

void migrate(MigrateFlags& flags, const Invocation& /*given*/) {
  copy_store(flags.from, flags.to);
  fmt::print(stderr, "drainq: copied {}; from now on serve only with --store\n",
             printable(flags.from));
}

}  // namespace

Command migrate_command() {
  Command command{"migrate",
                  "Copy a stopped SQLite store into an empty PostgreSQL database",
                  {"drainq migrate --from ./queue --to postgresql://drainq@db/jobs"}};
  MigrateFlags& flags = command.runs(migrate);
  command.flag("--from", "DIR", "The data folder", into(flags.from)).required = true;
  command.flag("--to", "URL", "The postgresql:// database", into(flags.to)).required = true;
  return command;
}

}  // namespace drainq::cli
