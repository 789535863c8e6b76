#include "producer/store/postgres_connection.h"

#include <endian.h>
#include <poll.h>
#include <spdlog/fmt/fmt.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <utility>

#include "common/text/text.h"
#include "producer/store/store.h"

namespace drainq::producer {
namespace {

constexpr int binary_format = 1;
constexpr std::string_view unreplicated_commit =
    "a commit's wait for a synchronous replica was cancelled";

void append_int32(std::string& out, std::size_t number) {
  const std::uint32_t bytes = htobe32(static_cast<std::uint32_t>(number));
  out.append(reinterpret_cast<const char*>(&bytes), sizeof bytes);
}

// libpq's messages have several indented lines.
std::string as_one_line(std::string_view message) {
  std::istringstream words{std::string{message}};
  std::string line;
  for (std::string word; words >> word;) line += (line.empty() ? "" : " ") + word;
  return printable(line);
}

// libpq takes what follows a bare '@' or '/' in a password for the host, the port or the database,
// and its messages would then show it. With no '/' before it, an '@' among the options counts too.
bool password_spills(std::string_view url) {
  url.remove_prefix(url.find("//") + 2);
  if (const auto end = url.find_first_of("@/"); end != url.npos && url[end] == '@') {
    if (url.find('?') < end) return true;
    url.remove_prefix(end + 1);
  }
  return url.substr(0, url.find('?')).find('@') != url.npos;
}

using PostgresOptions = std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)>;

const char* option_value(const PostgresOptions& options, std::string_view keyword) {
  for (const auto* option = options.get(); option != nullptr && option->keyword != nullptr;
       ++option) {
    if (option->keyword == keyword) return option->val;
  }
  return nullptr;
}

bool libpq_accepts(const std::string& url) {
  const PostgresOptions options{PQconninfoParse(url.c_str(), nullptr), PQconninfoFree};
  if (!options) return false;
  const char* port = option_value(options, "port");
  return port == nullptr ||
         std::string_view{port}.find_first_not_of("0123456789,") == std::string::npos;
}

// Whether the URL, a service file or the environment sets it. libpq reads all three before it
// rejects the sslmode, and then connects to nothing.
bool has_connect_timeout(const std::string& url) {
  const std::array<const char*, 3> keywords{"dbname", "sslmode", nullptr};
  const std::array<const char*, 3> values{url.c_str(), "invalid", nullptr};
  const std::unique_ptr<PGconn, decltype(&PQfinish)> unconnected{
      PQconnectStartParams(keywords.data(), values.data(), 1), PQfinish};
  const PostgresOptions options{PQconninfo(unconnected.get()), PQconninfoFree};
  return option_value(options, "connect_timeout") != nullptr;
}

// A commit whose wait for a synchronous replica is cancelled succeeds, with a warning. That has no
// code of its own, and its text may be translated.
void note_unreplicated(void* unreplicated, const PGresult* notice) {
  const char* source = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
  if (source != nullptr && std::string_view{source} == "SyncRepWaitForLSN") {
    *static_cast<bool*>(unreplicated) = true;
  }
}

bool ends_only_its_statement(const PostgresResult& result) {
  const char* severity = PQresultErrorField(result.get(), PG_DIAG_SEVERITY_NONLOCALIZED);
  return severity != nullptr && std::string_view{severity} == "ERROR";
}

}  // namespace

void check_postgres_url(const std::string& url, std::string_view whose) {
  const bool has_scheme = url.starts_with("postgresql://") || url.starts_with("postgres://");
  if (has_scheme && !password_spills(url) && libpq_accepts(url)) return;
  throw UsageError(fmt::format(
      "the {}'s URL is malformed (it is not shown, since it may hold a password); write "
      "postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE with libpq's options, and "
      "percent-encode any @, /, ? or % inside a part",
      whose));
}

std::string postgres_bigint(std::int64_t number) {
  const std::uint64_t bytes = htobe64(static_cast<std::uint64_t>(number));
  return {reinterpret_cast<const char*>(&bytes), sizeof bytes};
}

// The header: dimensions, flags, the element type, the length and the first index.
PostgresArray::PostgresArray(Of type) {
  for (const int field : {1, 0, static_cast<int>(type), 0, 1}) append_int32(bytes_, field);
}

void PostgresArray::add(std::string_view element) {
  append_int32(bytes_, element.size());
  bytes_ += element;
  const std::uint32_t length = htobe32(++count_);
  std::memcpy(&bytes_[3 * sizeof length], &length, sizeof length);
}

std::string_view PostgresResult::bytes(int row, int column) const {
  return {PQgetvalue(get(), row, column),
          static_cast<std::size_t>(PQgetlength(get(), row, column))};
}

std::int64_t PostgresResult::number(int row, int column) const {
  std::uint64_t number = 0;
  for (const char byte : bytes(row, column))
    number = number << 8U | static_cast<std::uint8_t>(byte);
  return static_cast<std::int64_t>(number);
}

PostgresConnection::PostgresConnection(const std::string& url, std::chrono::milliseconds timeout,
                                       const PostgresConnection* beside)
    : timeout_(timeout) {
  // The URL overrides what comes before it. An empty value leaves the choice to libpq.
  const char* connect_timeout = has_connect_timeout(url) ? "" : "3";
  const char* session = std::getenv("PGTARGETSESSIONATTRS") == nullptr ? "read-write" : "";
  std::vector keywords{"fallback_application_name", "connect_timeout", "target_session_attrs",
                       "dbname"};
  std::vector<const char*> values{"drainq", connect_timeout, session, url.c_str()};
  if (beside != nullptr) {
    const PGconn* other = beside->connection_.get();
    keywords.insert(keywords.end(), {"host", "hostaddr", "port"});
    values.insert(values.end(), {PQhost(other), PQhostaddr(other), PQport(other)});
  }
  keywords.push_back(nullptr);
  connection_.reset(PQconnectdbParams(keywords.data(), values.data(), 1));
  PGconn* connection = connection_.get();
  if (PQstatus(connection) != CONNECTION_OK || PQsetnonblocking(connection, 1) != 0 ||
      PQenterPipelineMode(connection) != 1) {
    fail();
  }
  // By default notices go to stderr, past the log and its format.
  PQsetNoticeReceiver(connection, note_unreplicated, unreplicated_.get());
}

void PostgresConnection::send(const std::string& sql, Parameters parameters) {
  const auto [entry, is_new] = prepared_.try_emplace(sql);
  std::string& name = entry->second;
  if (is_new) {
    name = std::to_string(prepared_.size());
    if (PQsendPrepare(connection_.get(), name.c_str(), sql.c_str(), 0, nullptr) != 1) fail();
  }
  std::vector<const char*> values;
  std::vector<int> sizes;
  for (const std::string_view parameter : parameters) {
    values.push_back(parameter.empty() ? "" : parameter.data());
    sizes.push_back(static_cast<int>(parameter.size()));
  }
  const std::vector<int> formats(values.size(), binary_format);
  if (PQsendQueryPrepared(connection_.get(), name.c_str(), static_cast<int>(values.size()),
                          values.data(), sizes.data(), formats.data(), binary_format) != 1) {
    fail();
  }
}

PostgresResult PostgresConnection::query(const std::string& sql, Parameters parameters) {
  send(sql, parameters);
  std::vector<PostgresResult> results = finish();
  return results.empty() ? PostgresResult{} : std::move(results.back());
}

std::optional<PostgresResult> PostgresConnection::try_query(const char* sql) {
  send_unprepared(sql);
  std::vector<PostgresResult> results = collect(true);
  if (results.empty()) return std::nullopt;
  return std::move(results.back());
}

void PostgresConnection::send_unprepared(const char* sql) {
  if (PQsendQueryParams(connection_.get(), sql, 0, nullptr, nullptr, nullptr, nullptr,
                        binary_format) != 1) {
    fail();
  }
}

std::vector<PostgresResult> PostgresConnection::collect(bool skip_errors) {
  if (PQpipelineSync(connection_.get()) != 1) fail();
  flush();
  std::vector<PostgresResult> results;
  for (;;) {
    while (PQisBusy(connection_.get()) != 0) wait(false);
    PostgresResult result{PQgetResult(connection_.get())};
    if (result.get() == nullptr) {  // Between two statements.
      if (PQstatus(connection_.get()) != CONNECTION_OK) fail();
      continue;
    }
    if (PQresultStatus(result.get()) == PGRES_PIPELINE_SYNC) break;
    if (skip_errors && ends_only_its_statement(result)) continue;
    check(result);
    if (PQresultStatus(result.get()) == PGRES_TUPLES_OK) results.push_back(std::move(result));
  }
  if (*unreplicated_) fail(unreplicated_commit);
  return results;
}

std::vector<PostgresResult> PostgresConnection::script(const std::string& sql) {
  PGconn* connection = connection_.get();
  if (PQexitPipelineMode(connection) != 1 || PQsendQuery(connection, sql.c_str()) != 1) fail();
  flush();
  std::vector<PostgresResult> results;
  for (;;) {
    while (PQisBusy(connection) != 0) wait(false);
    PostgresResult result{PQgetResult(connection)};
    if (result.get() == nullptr) break;
    const ExecStatusType status = PQresultStatus(result.get());
    if (status == PGRES_TUPLES_OK) {
      results.push_back(std::move(result));
    } else if (status != PGRES_COMMAND_OK) {
      const char* message = PQresultErrorField(result.get(), PG_DIAG_MESSAGE_PRIMARY);
      fail(message != nullptr ? message : PQerrorMessage(connection));
    }
  }
  if (PQstatus(connection) != CONNECTION_OK || PQenterPipelineMode(connection) != 1) fail();
  if (*unreplicated_) fail(unreplicated_commit);
  return results;
}

std::string PostgresConnection::quote(std::string_view text) const {
  const std::unique_ptr<char, decltype(&PQfreemem)> literal{
      PQescapeLiteral(connection_.get(), text.data(), text.size()), PQfreemem};
  if (!literal) fail();
  return literal.get();
}

std::int64_t PostgresConnection::backend() {
  send_unprepared("SELECT pg_backend_pid()");
  return finish().at(0).number(0, 0);
}

void PostgresConnection::flush() {
  for (int left = PQflush(connection_.get()); left != 0; left = PQflush(connection_.get())) {
    if (left < 0) fail();
    wait(true);
  }
}

void PostgresConnection::wait(bool to_write) {
  pollfd socket{PQsocket(connection_.get()), POLLIN, 0};
  if (socket.fd < 0) fail();
  if (to_write) socket.events |= POLLOUT;
  int ready = 0;
  do {
    ready = ::poll(&socket, 1, static_cast<int>(timeout_.count()));
  } while (ready < 0 && errno == EINTR);
  if (ready <= 0) {
    fail(
        fmt::format("the server has been silent for {} ms; it may be out of reach, overloaded, or "
                    "waiting for a synchronous replica that is away",
                    timeout_.count()));
  }
  if (PQconsumeInput(connection_.get()) != 1) fail();
}

void PostgresConnection::check(const PostgresResult& result) const {
  const ExecStatusType status = PQresultStatus(result.get());
  if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) return;
  const char* code = PQresultErrorField(result.get(), PG_DIAG_SQLSTATE);
  if (code == nullptr) fail();
  // The other fields may quote rows.
  const char* message = PQresultErrorField(result.get(), PG_DIAG_MESSAGE_PRIMARY);
  const std::string_view state = code;
  if (state == deposed_state) throw StoreTaken(message);
  // A missing table, column or function; corrupt data; a corrupt index.
  for (const std::string_view damage : {"42P01", "42703", "42883", "XX001", "XX002"}) {
    if (state == damage)
      refuse(fmt::format("is damaged or not drainq's ({})", as_one_line(message)));
  }
  fail(message);
}

void PostgresConnection::refuse(std::string_view what) const {
  throw StoreRefused(fmt::format("the schema drainq in the PostgreSQL database {} {}",
                                 printable(PQdb(connection_.get())), what));
}

void PostgresConnection::fail(std::string_view cause) const {
  throw StoreError("cannot use PostgreSQL: " + as_one_line(cause));
}

}  // namespace drainq::producer
