#include "producer/cli/outbox/outbox_tables.h"

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <sstream>
#include <utility>

#include "common/ids.h"
#include "common/limits.h"
#include "common/sequences.h"
#include "common/text/text.h"
#include "producer/cli/outbox/schema.h"

namespace drainq::cli {
namespace {

// The server gives a statement up before the relay gives the server up, so none is left running.
constexpr std::chrono::seconds outbox_timeout{12};

// The application's defaults are not for the relay. The table's size swings too fast for its
// statistics, so plans are kept on the index.
constexpr std::string_view outbox_settings =
    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = '10s'; "
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off; ";

// A read ends with the row that reaches this, so any one queue's rows fit in a message.
constexpr std::size_t outbox_read_bytes = limits::mib;
constexpr std::size_t outbox_options_bytes = limits::mib;

std::int64_t number_at(const producer::PostgresResult& result, int row, int column) {
  return read_number<std::int64_t>(result.bytes(row, column)).value_or(0);
}

// A line for each. Names have no spaces.
std::string write_claims(std::span<const Claim> claims) {
  std::string text;
  for (const Claim& claim : claims) {
    text += fmt::format("{} {} {} {}\n", claim.queue, claim.batch, claim.first_index,
                        fmt::join(claim.rows, " "));
  }
  return text;
}

std::vector<Claim> read_claims(std::string_view text) {
  std::vector<Claim> claims;
  while (!text.empty()) {
    std::istringstream words{std::string{take_until(text, '\n')}};
    Claim& claim = claims.emplace_back();
    words >> claim.queue >> claim.batch >> claim.first_index;
    for (std::int64_t row = 0; words >> row;) claim.rows.push_back(row);
  }
  return claims;
}

// Most encodings have bytes with no character, and one of them would fail a whole read. This leaves
// the ids of such rows in a setting, for a read that has the same snapshot.
std::string find_unconvertible(std::string_view rows) {
  return fmt::format(
      "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; "
      "DO $$ DECLARE one record; ids bigint[] := '{{}}'; BEGIN "
      "  FOR one IN SELECT * FROM {} LOOP BEGIN "
      "    PERFORM convert_to(one.queue || one.payload || one.options, 'UTF8'); "
      "  EXCEPTION WHEN untranslatable_character OR character_not_in_repertoire THEN "
      "    ids := ids || one.id; "
      "  END; END LOOP; "
      "  PERFORM set_config('drainq.unconvertible', ids::text, true); "
      "END $$;",
      rows);
}

}  // namespace

OutboxTables::OutboxTables(const std::string& url, std::int64_t relay)
    : connection_(url, outbox_timeout), relay_(relay) {
  // SQL_ASCII may hold any bytes, and one row that is not UTF-8 would fail every read.
  const auto encoding = connection_.script(
      "SELECT set_config('client_encoding', CASE current_setting('server_encoding') "
      "WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END, false), "
      "current_setting('server_encoding')");
  converts_ = encoding.at(0).bytes(0, 0) != encoding.at(0).bytes(0, 1);
}

std::vector<producer::PostgresResult> OutboxTables::run(std::string_view statements) {
  return connection_.script(fmt::format("{}{}", outbox_settings, statements));
}

OutboxTables::Installed OutboxTables::install() {
  // IF NOT EXISTS does not see what another deploy is creating at this moment.
  const auto results = run(
      fmt::format("SELECT pg_advisory_xact_lock(hashtext('drainq_outbox')); {} "
                  "SELECT current_schema(), coalesce(current_setting('drainq.revoked', true), '')",
                  outbox_schema));
  Installed installed{.schema = std::string{results.back().bytes(0, 0)}};
  std::istringstream lines{std::string{results.back().bytes(0, 1)}};
  for (std::string line; std::getline(lines, line);) installed.revocations.push_back(line);
  return installed;
}

void OutboxTables::check_installed() {
  const auto found =
      run("SELECT current_database(), current_setting('search_path') "
          "WHERE to_regclass('drainq_outbox_relay') IS NULL");
  if (found.at(0).rows() == 0) return;
  throw UsageError(
      fmt::format("the database {} has no outbox on the search path ({}): run `drainq outbox "
                  "install`, or name its schema with ?options=-csearch_path%3DSCHEMA in the URL",
                  printable(found[0].bytes(0, 0)), printable(found[0].bytes(0, 1))));
}

// Always from the lowest id: a transaction may commit long after later ones did.
bool OutboxTables::has_rows() {
  return run("SELECT FROM drainq_outbox ORDER BY id LIMIT 1").at(0).rows() != 0;
}

OutboxTables::View OutboxTables::read(std::size_t most_rows) {
  // A hold that ends further off than any can be means that the clock was set back.
  const std::string my_turn = fmt::format(
      "(holder = {} OR held_until NOT BETWEEN now() AND clock_timestamp() + interval '{} s')",
      relay_, longest_hold.count());
  const std::string oldest = fmt::format(
      "(SELECT * FROM (SELECT *, "
      "    sum(octet_length(payload) + octet_length(options)) OVER (ORDER BY id ROWS BETWEEN "
      "      UNBOUNDED PRECEDING AND 1 PRECEDING) AS before "
      "  FROM (SELECT id, created_at, left(queue, {}) AS queue, payload, "
      "      coalesce(options::text, '') AS options FROM drainq_outbox "
      "    WHERE EXISTS (SELECT FROM drainq_outbox_relay WHERE {} AND parcels = '') "
      "    ORDER BY id LIMIT {}) limited) measured "
      "WHERE before IS NULL OR before < {}) oldest",
      limits::name_bytes + 1, my_turn, most_rows, outbox_read_bytes);
  const std::string fits =
      fmt::format("octet_length(payload) <= {} AND octet_length(options) <= {}",
                  limits::payload_bytes, outbox_options_bytes);
  const std::string_view converted =
      converts_ ? "id <> ALL (current_setting('drainq.unconvertible')::bigint[])" : "true";
  // The version is read first: if it still holds at the claim, so do the rows.
  auto results = run(fmt::format(
      "{0} SELECT version, {1}::int, CASE WHEN {1} THEN parcels END FROM drainq_outbox_relay; "
      "SELECT id, (date_part('epoch', now() - created_at) * 1000)::bigint, "
      "  CASE WHEN fault IS NULL THEN queue END, CASE WHEN fault IS NULL THEN payload END, "
      "  CASE WHEN fault IS NULL THEN options END, fault "
      "FROM (SELECT *, CASE "
      "    WHEN NOT ({2}) THEN 'it is too large: a payload may have {3} MiB, and options {4}' "
      "    WHEN NOT ({5}) THEN 'it has a byte that PostgreSQL cannot convert from ' || "
      "      current_setting('server_encoding') || ' to UTF-8' END AS fault "
      "  FROM {6}) judged ORDER BY id",
      converts_ ? find_unconvertible(fmt::format("{} WHERE {}", oldest, fits)) : "", my_turn, fits,
      limits::payload_bytes / limits::mib, outbox_options_bytes / limits::mib, converted, oldest));
  const producer::PostgresResult& turn = results.at(0);
  if (turn.rows() == 0) {
    run("INSERT INTO drainq_outbox_relay DEFAULT VALUES ON CONFLICT DO NOTHING");
    return {};
  }
  version_ = number_at(turn, 0, 0);
  View view{.my_turn = number_at(turn, 0, 1) != 0,
            .unsettled = read_claims(turn.bytes(0, 2)),
            .text = std::move(results.at(1))};
  view.rows.reserve(view.text.rows());
  for (int row = 0; row < view.text.rows(); ++row) {
    view.rows.push_back({.id = number_at(view.text, row, 0),
                         .age = std::chrono::milliseconds{number_at(view.text, row, 1)},
                         .queue = view.text.bytes(row, 2),
                         .payload = view.text.bytes(row, 3),
                         .options = view.text.bytes(row, 4),
                         .fault = view.text.bytes(row, 5)});
  }
  return view;
}

// Versions are random, so that none comes twice even if the database loses its latest commits.
std::string OutboxTables::advance(std::span<const Claim> claims, std::chrono::milliseconds hold) {
  const std::int64_t before = std::exchange(version_, static_cast<std::int64_t>(random_id()));
  return fmt::format(
      "UPDATE drainq_outbox_relay SET version = {}, holder = {}, parcels = {}, "
      "held_until = clock_timestamp() + interval '{} ms' WHERE version = {} RETURNING 1",
      version_, relay_, connection_.quote(write_claims(claims)), hold.count(), before);
}

// This commit is synced, and with it the rows, even if their own commits were not.
bool OutboxTables::claim(std::span<const Claim> claims, std::chrono::milliseconds hold) {
  return run(fmt::format("SELECT set_config('synchronous_commit', "
                         "replace(current_setting('synchronous_commit'), 'off', 'on'), true); {}",
                         advance(claims, hold)))
             .back()
             .rows() != 0;
}

// This one need not be: if it is lost, the claim is found again and settled the same way.
bool OutboxTables::settle(const Settlement& settlement, std::chrono::milliseconds hold) {
  const auto reasons = mapped(settlement.refused, [&](const Settlement::Refused& each) {
    return fmt::format("({}, {})", each.row, connection_.quote(each.reason));
  });
  std::string sql = fmt::format(
      "SET LOCAL synchronous_commit = off; WITH mine AS ({}), stored AS (DELETE FROM drainq_outbox "
      "WHERE id = ANY ('{{{}}}') AND EXISTS (SELECT FROM mine))",
      advance({}, hold), fmt::join(settlement.stored, ","));
  if (!reasons.empty()) {
    sql += fmt::format(
        ", refused AS (DELETE FROM drainq_outbox USING (VALUES {}) why (refused_id, reason) "
        "WHERE id = refused_id AND EXISTS (SELECT FROM mine) RETURNING *), "
        "kept AS (INSERT INTO drainq_outbox_refused (created_at, queue, payload, options, reason) "
        "SELECT created_at, queue, payload, options, reason FROM refused ORDER BY id)",
        fmt::join(reasons, ", "));
  }
  return run(sql + " SELECT FROM mine").back().rows() != 0;
}

void OutboxTables::release() {
  run(fmt::format("UPDATE drainq_outbox_relay SET held_until = '-infinity' WHERE holder = {}",
                  relay_));
}

}  // namespace drainq::cli
