#include "producer/store/postgres_store.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <future>
#include <optional>
#include <set>
#include <utility>

#include "common/limits.h"
#include "common/log.h"
#include "producer/store/postgres_connection.h"
#include "producer/store/postgres_horizon.h"
#include "producer/store/postgres_scans.h"

// The active producer's session holds an advisory lock, which decides who may take over. Taking
// over raises the stored epoch, and that is what fences: a commit under an older one fails.
namespace drainq::producer {
namespace {

using std::chrono::milliseconds;

constexpr std::int64_t advisory_lock = 0x64726e71;  // "drnq"
constexpr milliseconds ping_interval{100};
constexpr milliseconds snapshot_idle_limit{60'000};
constexpr milliseconds open_wait{1000};
constexpr std::size_t statement_bytes = limits::mib;

// A reload may change the server's setting at any moment, so each transaction fixes its own.
constexpr const char* durable_commit =
    "set_config('synchronous_commit', "
    "replace(current_setting('synchronous_commit'), 'off', 'on'), true)";

struct PostgresTarget {
  std::string url;
  milliseconds idle_limit;  // The server ends a session whose producer is silent for this long.
  milliseconds timeout;     // The producer ends a session whose server is.

  [[nodiscard]] PostgresConnection connect(const PostgresConnection* beside = nullptr) const {
    PostgresConnection connection{url, timeout, beside};
    if (beside == nullptr && connection.through_pooler() && shares_sessions(connection)) {
      connection.refuse(
          "is behind a pooler that shares sessions, such as PgBouncer in transaction mode; "
          "connect directly, or use pool_mode = session");
    }
    // Plans are made once, often while the tables are empty, and must stay on the index. A commit
    // that missed the replica shows only in a warning.
    connection.query(
        "SELECT set_config(name, value, false) FROM (VALUES ('enable_seqscan', 'off'), "
        "('enable_bitmapscan', 'off'), ('enable_sort', 'off'), ('jit', 'off'), "
        "('enable_memoize', 'off'), ('client_min_messages', 'warning'), "
        "('max_parallel_workers_per_gather', '0'), ('plan_cache_mode', 'force_generic_plan'), "
        "('default_transaction_isolation', 'read committed'), ('idle_session_timeout', $1), "
        "('idle_in_transaction_session_timeout', $1)) settings (name, value)",
        {std::to_string(idle_limit.count())});
    return connection;
  }

  // Whether two clients meet in one server process, or one client in two.
  [[nodiscard]] bool shares_sessions(PostgresConnection& connection) const try {
    const std::int64_t first = connection.backend();
    PostgresConnection other{url, timeout, &connection};
    for (int round = 0; round < 4; ++round) {
      if (other.backend() == first || connection.backend() != first) return true;
    }
    return false;
  } catch (const StoreError&) {
    return false;  // A pool of one session keeps the second client waiting.
  }
};

bool are_many_neighbours(const Changes::value_type& rows) {
  if (rows.size() < 256) return false;
  const Key& first = rows.begin()->first;
  const Key& last = rows.rbegin()->first;
  return first.name == last.name &&
         static_cast<std::uint64_t>(last.number) - first.number < 2 * rows.size();
}

class PostgresStore final : public Store {
 public:
  PostgresStore(PostgresTarget target, PostgresConnection connection, std::int64_t epoch)
      : target_(std::move(target)),
        connection_(std::move(connection)),
        epoch_(postgres_bigint(epoch)) {}

  std::vector<Row> scan(const Scan& scan) override {
    return std::move(scan_many({&scan, 1}, 1).front()).value_or(std::vector<Row>{});
  }

  Answers scan_many(std::span<const Scan> scans, std::size_t max_bytes) override {
    return scan_postgres(connection_, scans, max_bytes);
  }

  [[nodiscard]] bool remote() const override { return true; }

  void commit(const Changes& changes) override {
    connection_.send(fmt::format("SELECT drainq.hold_epoch($1), {}", durable_commit), {epoch_});
    for (const TableInfo& table : tables) {
      const auto& rows = changes.at(index_of(table.table));
      // Neighbours are erased and inserted in about half the time that ON CONFLICT takes. Other
      // rows are updated, which can leave the index alone.
      const bool anew = are_many_neighbours(rows);
      erase(table, rows, anew);
      write(table, rows, anew);
    }
    connection_.finish();
    confirmed_at_ = std::chrono::steady_clock::now();
  }

  // TRUNCATE waits for readers, and empties their snapshots too. So this does nothing beside a
  // reader of the table, or beside one such as pg_dump whose snapshot may have the earlier format.
  void try_to_empty(Table table) override {
    const auto sql = fmt::format(
        "DO $$ BEGIN IF EXISTS (SELECT FROM drainq.{0}) AND NOT EXISTS ("
        " SELECT FROM pg_stat_activity, drainq.store WHERE age(backend_xmin) >= age(store.xmin)"
        " AND pid <> pg_backend_pid() AND usename IS NOT NULL"
        " AND coalesce(datname = current_database(), true)"
        ") THEN LOCK drainq.{0} NOWAIT; TRUNCATE drainq.{0}; END IF; END $$",
        tables.at(index_of(table)).name);
    connection_.try_query(sql.c_str());
  }

  // The row is new after a recovery, and a restored dump or a copied database has it in a new
  // place.
  std::string lineage() override {
    const PostgresResult found = connection_.query(
        "SELECT concat_ws(' ', name, tableoid, xmin, "
        "(SELECT oid FROM pg_database WHERE datname = current_database())) FROM drainq.lineage");
    if (found.rows() == 0) throw StoreError("cannot use PostgreSQL: drainq.lineage was emptied");
    return std::string{found.bytes(0, 0)};
  }

  // A producer makes each table together with its key, and a restored dump makes all keys last.
  bool continues(std::string_view stored) override {
    if (!stored.empty()) return stored == lineage();
    return connection_
               .query(
                   "SELECT FROM pg_index WHERE indrelid = 'drainq.meta'::regclass "
                   "AND indexrelid < 'drainq.segments'::regclass::oid")
               .rows() > 0;
  }

  [[nodiscard]] bool keeps_erased_rows() const override { return horizon_.held(); }
  [[nodiscard]] std::string warning() const override { return horizon_.warning(); }

  void keep_alive() override {
    horizon_.look(connection_);
    if (std::chrono::steady_clock::now() - confirmed_at_ < ping_interval) return;
    if (connection_.query("SELECT FROM drainq.store WHERE epoch = $1", {epoch_}).rows() == 0) {
      throw StoreTaken("another producer has taken the store over");
    }
    confirmed_at_ = std::chrono::steady_clock::now();
  }

  std::unique_ptr<StoreReader> snapshot() override {
    PostgresTarget target = target_;
    target.idle_limit = snapshot_idle_limit;
    PostgresConnection reader = target.connect(&connection_);
    reader.query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
    // A transaction's view is fixed by its first read.
    reader.query("SELECT FROM drainq.store");
    return std::make_unique<PostgresStore>(std::move(target), std::move(reader), 0);
  }

 private:
  void write(const TableInfo& table, const Changes::value_type& rows, bool anew) {
    const char* update = "ON CONFLICT (name, number) DO UPDATE SET value = excluded.value";
    for (auto row = rows.begin(); row != rows.end();) {
      PostgresArray names{PostgresArray::Of::bytea};
      PostgresArray numbers{PostgresArray::Of::bigint};
      PostgresArray values{PostgresArray::Of::bytea};
      for (; row != rows.end() && values.bytes().size() < statement_bytes; ++row) {
        if (!row->second) continue;
        names.add(row->first.name);
        numbers.add(postgres_bigint(row->first.number));
        values.add(*row->second);
      }
      if (names.empty()) return;
      connection_.send(fmt::format("INSERT INTO drainq.{} SELECT unnest($1::bytea[]), "
                                   "unnest($2::bigint[]), unnest($3::bytea[]) {}",
                                   table.name, anew ? "" : update),
                       {names.bytes(), numbers.bytes(), values.bytes()});
      if (row != rows.end()) connection_.flush();
    }
  }

  // Consecutive keys are one range. Without the OFFSET this is a join, for which the planner might
  // walk the whole table.
  void erase(const TableInfo& table, const Changes::value_type& rows, bool all) {
    PostgresArray names{PostgresArray::Of::bytea};
    PostgresArray firsts{PostgresArray::Of::bigint};
    PostgresArray lasts{PostgresArray::Of::bigint};
    const Key* last = nullptr;  // Of the range that is open.
    for (const auto& [key, value] : rows) {
      if (value && !all) continue;
      if (last == nullptr || last->name != key.name || last->number + 1 != key.number) {
        if (last != nullptr) lasts.add(postgres_bigint(last->number));
        names.add(key.name);
        firsts.add(postgres_bigint(key.number));
      }
      last = &key;
    }
    if (last == nullptr) return;
    lasts.add(postgres_bigint(last->number));
    connection_.send(
        fmt::format("DELETE FROM drainq.{0} WHERE ctid = ANY (ARRAY (SELECT found.ctid "
                    "FROM unnest($1::bytea[], $2::bigint[], $3::bigint[]) erased (name, low, high),"
                    " LATERAL (SELECT ctid FROM drainq.{0} WHERE name = erased.name "
                    "AND number BETWEEN low AND high OFFSET 0) found))",
                    table.name),
        {names.bytes(), firsts.bytes(), lasts.bytes()});
  }

  PostgresTarget target_;
  PostgresConnection connection_;
  std::string epoch_;
  PostgresHorizon horizon_{target_.timeout};
  std::chrono::steady_clock::time_point confirmed_at_;
};

void create_postgres_schema(PostgresConnection& connection) {
  // Even with IF NOT EXISTS, creating it takes a privilege that the schema's owner may lack.
  if (connection.query("SELECT FROM pg_namespace WHERE nspname = 'drainq'").rows() == 0) {
    connection.send("CREATE SCHEMA drainq");
  }
  connection.send("CREATE TABLE drainq.store (format bigint NOT NULL, epoch bigint NOT NULL)");
  connection.send("INSERT INTO drainq.store VALUES ($1, 0)", {postgres_bigint(store_format)});
  // The row lock makes a takeover wait for a commit that has passed the check.
  connection.send(fmt::format(
      "CREATE FUNCTION drainq.hold_epoch(mine bigint) RETURNS void LANGUAGE plpgsql AS $$ BEGIN "
      "PERFORM FROM drainq.store WHERE epoch = mine FOR SHARE; IF NOT FOUND THEN "
      "RAISE 'another producer has taken the store over' USING ERRCODE = '{}'; END IF; END $$",
      deposed_state));
}

void create_postgres_table(PostgresConnection& connection, const TableInfo& table) {
  // Rows come and go quickly, and a vacuum that truncates a table would lock the producer out.
  connection.send(fmt::format(
      "CREATE TABLE drainq.{} (name bytea, number bigint, value bytea NOT NULL, "
      "PRIMARY KEY (name, number)) WITH (autovacuum_vacuum_scale_factor = 0.02, "
      "autovacuum_vacuum_threshold = 500, vacuum_truncate = off, toast.vacuum_truncate = off)",
      table.name));
  // No compression.
  connection.send(
      fmt::format("ALTER TABLE drainq.{} ALTER value SET STORAGE EXTERNAL", table.name));
}

using Relations = std::set<std::string, std::less<>>;

// Writes nothing. Returns the names in the schema, and throws StoreRefused for whatever is neither
// empty nor a store that we know.
Relations inspect_postgres(PostgresConnection& connection) {
  const PostgresResult found = connection.query(
      "SELECT relname FROM pg_class WHERE relnamespace = to_regnamespace('drainq')");
  Relations relations;
  for (int row = 0; row < found.rows(); ++row) relations.emplace(found.bytes(row, 0));
  if (relations.empty()) return relations;
  const PostgresResult marker = connection.query("SELECT format::bigint FROM drainq.store");
  if (marker.rows() != 1) connection.refuse("is damaged: its table store must have one row");
  const std::int64_t format = marker.number(0, 0);
  if (!known_format(format)) connection.refuse(unknown_format(format));
  for (const TableInfo& table : tables) {
    if (!required_in(format, table.table) && !relations.contains(table.name)) continue;
    connection.send(fmt::format("SELECT name, number, value FROM drainq.{} LIMIT 0", table.name));
  }
  connection.finish();
  return relations;
}

// Creates what is missing, raises the format and fences the last producer, in one transaction.
// Once that is durable and replicated, so is every earlier one that we are about to read.
std::int64_t begin_epoch(PostgresConnection& connection) {
  const Relations relations = inspect_postgres(connection);
  if (relations.empty()) create_postgres_schema(connection);
  for (const TableInfo& table : tables) {
    if (!relations.contains(table.name)) create_postgres_table(connection, table);
  }
  // An unlogged table is empty on a replica, in a base backup, and after the crash that a snapshot
  // of a running server's disk looks like.
  if (!relations.contains("lineage")) {
    connection.send("CREATE UNLOGGED TABLE drainq.lineage (name uuid NOT NULL)");
  }
  connection.send(
      "INSERT INTO drainq.lineage SELECT gen_random_uuid() "
      "WHERE NOT EXISTS (SELECT FROM drainq.lineage)");
  connection.send(fmt::format("SELECT {}", durable_commit));
  return connection
      .query("UPDATE drainq.store SET epoch = epoch + 1, format = $1 RETURNING epoch",
             {postgres_bigint(store_format)})
      .number(0, 0);
}

class PostgresOpener {
 public:
  explicit PostgresOpener(PostgresTarget target) : target_(std::move(target)) {}

  // Any step of a takeover may hang for seconds, so it goes on between calls.
  std::unique_ptr<Store> open() {
    if (!opening_.valid()) {
      opening_ = std::async(std::launch::async, [this] { return take_over(); });
      opening_.wait_for(open_wait);
    }
    if (opening_.wait_for(milliseconds{0}) != std::future_status::ready) {
      throw StoreError(
          last_failure_.value_or("cannot use PostgreSQL: the server has not answered yet"));
    }
    last_failure_.reset();
    try {
      return opening_.get();
    } catch (const StoreTaken&) {
      throw;
    } catch (const StoreError& error) {
      last_failure_ = error.what();
      throw;
    }
  }

  std::unique_ptr<Store> take_over() {
    PostgresConnection connection =
        standing_by_ ? *std::exchange(standing_by_, std::nullopt) : target_.connect();
    if (!try_lock(connection)) {
      standing_by_ = std::move(connection);
      throw StoreTaken("another producer is active on this database");
    }
    const std::int64_t epoch = begin_epoch(connection);
    return std::make_unique<PostgresStore>(target_, std::move(connection), epoch);
  }

 private:
  bool try_lock(PostgresConnection& connection) {
    // A hardened server hides these views or their functions. Then its own timeouts have to do.
    const bool sees_sessions =
        connection
            .try_query(
                "SELECT pg_terminate_backend(pid, 2000) FROM pg_locks JOIN pg_stat_activity "
                "USING (pid) WHERE pid = -1")
            .has_value();
    if (!sees_sessions && !std::exchange(warned_, true)) {
      log().warn(
          "PostgreSQL hides its sessions from this user, so a takeover from a frozen producer may "
          "take longer");
    }
    if (sees_sessions) end_stuck_holder(connection);
    const PostgresResult tried = connection.query(
        fmt::format(
            "SELECT pg_try_advisory_lock($1::bigint), {}",
            sees_sessions
                ? "(SELECT backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid())"
                : "now()"),
        {postgres_bigint(advisory_lock)});
    if (tried.number(0, 0) == 0) return false;
    last_session_start_ = tried.bytes(0, 1);
    return true;
  }

  // The server's own timeouts miss a producer that froze halfway through sending or receiving, so
  // its session is ended from here. So is our own last one, if the server has not seen it close,
  // and one that still waits for a replica long after its producer must have given up.
  void end_stuck_holder(PostgresConnection& connection) const {
    connection.send(
        "SELECT pg_terminate_backend(pid, 2000) FROM pg_locks JOIN pg_stat_activity USING (pid) "
        "WHERE locktype = 'advisory' AND classid = 0 AND objid::bigint = $1 AND objsubid = 1 "
        "AND datname = current_database() AND (backend_start = $2 OR state_change < now() - "
        "interval '1 ms' * CASE WHEN wait_event_type = 'Client' THEN $3::bigint "
        "WHEN wait_event = 'SyncRep' THEN $4::bigint END)",
        {postgres_bigint(advisory_lock), last_session_start_,
         postgres_bigint(target_.idle_limit.count()),
         postgres_bigint(2 * target_.timeout.count())});
  }

  PostgresTarget target_;
  std::optional<PostgresConnection> standing_by_;
  std::string last_session_start_ = postgres_bigint(0);  // A binary timestamp.
  bool warned_ = false;
  std::optional<std::string> last_failure_;      // It stands until the next try has ended.
  std::future<std::unique_ptr<Store>> opening_;  // Last, since its thread uses the rest.
};

PostgresTarget postgres_target(const std::string& url, milliseconds takeover_timeout) {
  check_postgres_url(url);
  // The last third is for a standby to notice and to recover. Below the floor, an active producer
  // that pings four times a second would be deposed for one late ping.
  const auto idle_limit =
      std::clamp<milliseconds>(takeover_timeout * 2 / 3, milliseconds{750}, std::chrono::days{1});
  const auto timeout = std::clamp(takeover_timeout, milliseconds{3000}, milliseconds{10'000});
  return {url, idle_limit, timeout};
}

}  // namespace

StoreOpener postgres_opener(const std::string& url, milliseconds takeover_timeout) {
  auto opener = std::make_shared<PostgresOpener>(postgres_target(url, takeover_timeout));
  return [opener] { return opener->open(); };
}

std::unique_ptr<Store> open_postgres(const std::string& url, milliseconds takeover_timeout) {
  return PostgresOpener{postgres_target(url, takeover_timeout)}.take_over();
}

}  // namespace drainq::producer
