#pragma once

#include <libpq-fe.h>

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace drainq::producer {

// The SQLSTATE with which the database says that another producer has taken over.
inline constexpr std::string_view deposed_state = "DQ001";

// Throws UsageError, whose message holds no part of `url`.
void check_postgres_url(const std::string& url, std::string_view whose = "store");

// Parameters and results are in PostgreSQL's binary format. This is a bigint's.
std::string postgres_bigint(std::int64_t number);

// A parameter of type bigint[] or bytea[].
class PostgresArray {
 public:
  enum class Of : std::uint8_t { bytea = 17, bigint = 20 };  // The types' OIDs.

  explicit PostgresArray(Of type);

  void add(std::string_view element);
  [[nodiscard]] bool empty() const { return count_ == 0; }
  [[nodiscard]] std::string_view bytes() const { return bytes_; }

 private:
  std::string bytes_;
  std::uint32_t count_ = 0;
};

class PostgresResult {
 public:
  explicit PostgresResult(PGresult* result = nullptr) : result_(result, PQclear) {}

  [[nodiscard]] PGresult* get() const { return result_.get(); }
  [[nodiscard]] int rows() const { return PQntuples(get()); }
  [[nodiscard]] std::string_view bytes(int row, int column) const;

  // Of an integer or a boolean.
  [[nodiscard]] std::int64_t number(int row, int column) const;

 private:
  std::unique_ptr<PGresult, decltype(&PQclear)> result_;
};

// One session in pipeline mode. It throws the store's three errors, and is useless after one.
class PostgresConnection {
 public:
  using Parameters = std::initializer_list<std::string_view>;

  // No later call waits longer than `timeout` for a sign of life from the server.
  // With `beside`, it goes straight to that session's server, past the other hosts in `url`.
  PostgresConnection(const std::string& url, std::chrono::milliseconds timeout,
                     const PostgresConnection* beside = nullptr);

  // Adds a statement to the transaction without waiting for it. It is prepared at its first use.
  void send(const std::string& sql, Parameters parameters = {});

  // Sends a last statement, commits (unless one was BEGIN), and returns that statement's result.
  PostgresResult query(const std::string& sql, Parameters parameters = {});

  // Commits likewise, and returns the result of each statement that has columns or is a SELECT.
  std::vector<PostgresResult> finish() { return collect(false); }

  // Runs a query as a transaction of its own. If the server answers with an error, there is no
  // result and the session goes on.
  std::optional<PostgresResult> try_query(const char* sql);

  // Runs statements as one transaction, and returns the results of those that give rows, as text.
  // They travel as one message and nothing is prepared, so the server never waits for this process
  // in between, and a pooler may share the session. Every error is a StoreError.
  std::vector<PostgresResult> script(const std::string& sql);

  // `text` as a literal for script().
  [[nodiscard]] std::string quote(std::string_view text) const;

  // Waits until everything sent has left this process.
  void flush();

  // The server process that runs a statement now. It leaves nothing behind in the session.
  std::int64_t backend();

  // A pooler makes up the process id that it announces.
  bool through_pooler() { return backend() != PQbackendPID(connection_.get()); }

  // Throws StoreRefused. The message names the store, and goes on with `what`.
  [[noreturn]] void refuse(std::string_view what) const;

 private:
  void send_unprepared(const char* sql);
  std::vector<PostgresResult> collect(bool skip_errors);
  void wait(bool to_write);
  void check(const PostgresResult& result) const;
  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail() const { fail(PQerrorMessage(connection_.get())); }

  // On the heap, since libpq keeps its address.
  std::unique_ptr<bool> unreplicated_ = std::make_unique<bool>(false);
  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_{nullptr, PQfinish};
  std::chrono::milliseconds timeout_;
  std::map<std::string, std::string> prepared_;
};

}  // namespace drainq::producer
