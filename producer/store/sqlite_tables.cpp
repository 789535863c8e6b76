#include "producer/store/sqlite_tables.h"

#include <spdlog/fmt/fmt.h>

#include <string_view>
#include <utility>

// In every statement ?1 is the number, ?2 the name or the last number, and ?3 the value.
namespace drainq::producer {
namespace {

std::string sqlite_blob(sqlite3_stmt* statement, int column) {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, column));
  return std::string{std::string_view(bytes, sqlite3_column_bytes(statement, column))};
}

void bind_key(sqlite3_stmt* statement, const TableInfo& table, const Key& key) {
  sqlite3_bind_int64(statement, 1, key.number);
  if (table.named) {
    sqlite3_bind_blob64(statement, 2, key.name.data(), key.name.size(), SQLITE_STATIC);
  }
}

}  // namespace

SqliteTables::SqliteTables(SqliteConnection connection, TableSet absent)
    : connection_(std::move(connection)), absent_(absent) {}

std::vector<Row> SqliteTables::scan(const Scan& scan) {
  const TableInfo& table = tables.at(index_of(scan.table));
  std::vector<Row> rows;
  if (absent_[index_of(scan.table)] || (!table.named && !scan.from.name.empty())) return rows;
  begin();
  sqlite3_stmt* select = statement(table, scan.keys_only ? Verb::read_keys : Verb::read);
  bind_key(select, table, scan.from);
  if (!table.named) {
    const bool bounded = scan.to && scan.to->name.empty();
    sqlite3_bind_int64(select, 2, bounded ? scan.to->number : highest_number);
  }
  std::size_t bytes = 0;
  while (connection_.step(select)) {
    Key key{sqlite_blob(select, 0), sqlite3_column_int64(select, 1)};
    if (scan.to && key > *scan.to) break;
    const auto size = static_cast<std::size_t>(sqlite3_column_int64(select, 2));
    rows.push_back({std::move(key), sqlite_blob(select, 3), size});
    bytes += size;
    if (rows.size() >= scan.max_rows || bytes >= scan.max_bytes) break;
    if (rows.back().key == scan.to) break;
  }
  sqlite3_reset(select);
  return rows;
}

void SqliteTables::commit(const Changes& changes) {
  apply(changes);
  finish();
}

void SqliteTables::apply(const Changes& changes) {
  begin();
  for (const TableInfo& table : tables) {
    for (const auto& [key, value] : changes.at(index_of(table.table))) {
      sqlite3_stmt* change = statement(table, value ? Verb::write : Verb::erase);
      bind_key(change, table, key);
      if (value) sqlite3_bind_blob64(change, 3, value->data(), value->size(), SQLITE_STATIC);
      run(change);
    }
  }
}

void SqliteTables::finish() {
  if (!commit_) commit_ = connection_.prepare("COMMIT");
  run(commit_.get());
}

std::unique_ptr<StoreReader> SqliteTables::snapshot() {
  SqliteConnection reader = connection_.reader();
  // A transaction's view is fixed by its first read.
  reader.execute("PRAGMA cache_size = 64; BEGIN; SELECT 1 FROM meta LIMIT 1");
  return std::make_unique<SqliteTables>(std::move(reader));
}

std::string SqliteTables::sql(const TableInfo& table, Verb verb) {
  if (verb == Verb::write) {
    return fmt::format("INSERT OR REPLACE INTO {} VALUES ({}?1, ?3)", table.name,
                       table.named ? "?2, " : "");
  }
  if (verb == Verb::erase) {
    return fmt::format("DELETE FROM {} WHERE number = ?1{}", table.name,
                       table.named ? " AND name = ?2" : "");
  }
  return fmt::format("SELECT {}, number, length(value), {} FROM {} WHERE {}",
                     table.named ? "name" : "NULL", verb == Verb::read ? "value" : "NULL",
                     table.name,
                     table.named ? "(name, number) >= (?2, ?1) ORDER BY name, number"
                                 : "number BETWEEN ?1 AND ?2 ORDER BY number");
}

sqlite3_stmt* SqliteTables::statement(const TableInfo& table, Verb verb) {
  auto& slot = prepared_.at(index_of(table.table)).at(static_cast<std::size_t>(verb));
  if (!slot) slot = connection_.prepare(sql(table, verb));
  return slot.get();
}

void SqliteTables::run(sqlite3_stmt* statement) {
  connection_.step(statement);
  sqlite3_reset(statement);
}

// One transaction lasts from the first scan to the next commit.
void SqliteTables::begin() {
  if (connection_.in_transaction()) return;
  if (!begin_) begin_ = connection_.prepare("BEGIN");
  run(begin_.get());
}

}  // namespace drainq::producer
