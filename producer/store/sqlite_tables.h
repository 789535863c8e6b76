#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "producer/store/sqlite_connection.h"
#include "producer/store/store.h"

namespace drainq::producer {

inline constexpr std::int64_t sqlite_page_bytes = 4096;

using TableSet = std::bitset<tables.size()>;

// The rows of an open SQLite file.
class SqliteTables : public Store {
 public:
  // Tables that are `absent` read as empty.
  explicit SqliteTables(SqliteConnection connection, TableSet absent = {});

  std::vector<Row> scan(const Scan& scan) override;
  void commit(const Changes& changes) override;
  void keep_alive() override {}
  std::unique_ptr<StoreReader> snapshot() override;

 protected:
  // The two halves of commit().
  void apply(const Changes& changes);
  void finish();

  SqliteConnection& connection() { return connection_; }

 private:
  enum class Verb : std::uint8_t { read, read_keys, write, erase };

  static std::string sql(const TableInfo& table, Verb verb);
  sqlite3_stmt* statement(const TableInfo& table, Verb verb);
  void run(sqlite3_stmt* statement);
  void begin();

  SqliteConnection connection_;
  TableSet absent_;
  SqliteConnection::Statement begin_;
  SqliteConnection::Statement commit_;
  std::array<std::array<SqliteConnection::Statement, 4>, tables.size()> prepared_;
};

}  // namespace drainq::producer
