#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "producer/store/postgres_connection.h"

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

// The outbox in the application's database. It throws StoreError, and is useless after one.
//
// Each call is one message and one transaction. So a relay that freezes holds no row lock, and a
// pooler may give every call another session. Each change names the version of the relays' row that
// it builds on, and does nothing if another relay has moved that on.
class OutboxTables {
 public:
  static constexpr std::chrono::seconds longest_hold{60};

  struct Row {
    std::int64_t id = 0;
    std::chrono::milliseconds age{};
    std::string_view queue;  // These three are empty if it has a fault.
    std::string_view payload;
    std::string_view options;
    std::string_view fault;  // Why it cannot be read.
  };

  struct View {
    bool my_turn = false;
    std::vector<Claim> unsettled;
    std::vector<Row> rows;  // The oldest, if it is this relay's turn and all is settled.
    producer::PostgresResult text{nullptr};  // What `rows` point into.
  };

  OutboxTables(const std::string& url, std::int64_t relay);

  struct Installed {
    std::string schema;
    std::vector<std::string> revocations = {};  // For a person.
  };
  Installed install();

  // Throws UsageError if the tables are not there.
  void check_installed();

  bool has_rows();
  View read(std::size_t most_rows);

  // These two return false if another relay has acted since read(). Each keeps other relays away
  // for `hold`.
  bool claim(std::span<const Claim> claims, std::chrono::milliseconds hold);
  bool settle(const Settlement& settlement, std::chrono::milliseconds hold);

  // Lets another relay go on at once.
  void release();

 private:
  std::vector<producer::PostgresResult> run(std::string_view statements);
  std::string advance(std::span<const Claim> claims, std::chrono::milliseconds hold);

  producer::PostgresConnection connection_;
  std::int64_t relay_;
  std::int64_t version_ = 0;
  bool converts_ = false;  // The server converts the rows' text for this session.
};

}  // namespace drainq::cli
