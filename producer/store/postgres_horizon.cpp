#include "producer/store/postgres_horizon.h"

#include <spdlog/fmt/fmt.h>

#include <utility>

#include "common/text/text.h"

namespace drainq::producer {
namespace {

constexpr std::chrono::seconds horizon_look_interval{1};
constexpr std::chrono::minutes horizon_refused_interval{10};  // The server logs each refusal.

// By default any role may read these columns. A reader counts only in its own database, but a
// writer or a replica in all of them, and a vacuum in none. Fewer than 1,000 transactions leave too
// little behind to matter.
constexpr const char* oldest_transaction =
    "SELECT oldest::text::bigint, holder FROM ("
    " SELECT oldest, format('an open transaction (process %s, user %s, application \"%s\")',"
    "  pid, usename, application_name), coalesce(oldest = backend_xid, false)"
    " FROM pg_stat_activity, unnest(ARRAY[backend_xid,"
    "  CASE WHEN datname IS NULL OR datname = current_database() THEN backend_xmin END]) oldest"
    " WHERE usename IS NOT NULL AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)"
    " UNION ALL SELECT transaction, format('the prepared transaction \"%s\"', gid), true"
    " FROM pg_prepared_xacts"
    " UNION ALL SELECT xmin, format('the replication slot \"%s\"', slot_name), false"
    " FROM pg_replication_slots"
    ") holders (oldest, holder, writer) WHERE age(oldest) >= 1000 "
    // Every snapshot reaches back to the oldest writer, which is the one to name.
    "ORDER BY age(oldest) DESC, writer DESC LIMIT 1";

}  // namespace

void PostgresHorizon::look(PostgresConnection& connection) {
  const auto now = Clock::now();
  if (now < next_look_) return;
  const auto found = connection.try_query(oldest_transaction);
  next_look_ = now + (found ? horizon_look_interval : horizon_refused_interval);
  const std::int64_t oldest = found && found->rows() > 0 ? found->number(0, 0) : 0;
  if (std::exchange(transaction_, oldest) != oldest || oldest == 0) first_seen_ = now;
  held_for_ = now - first_seen_;
  if (found && held()) holder_ = found->bytes(0, 1);
}

std::string PostgresHorizon::warning() const {
  if (held_for_ < warn_after_) return {};
  return fmt::format(
      "for at least {} s, {} has kept PostgreSQL from removing old rows; the store grows and "
      "slows until that ends",
      std::chrono::duration_cast<std::chrono::seconds>(held_for_).count(), printable(holder_));
}

}  // namespace drainq::producer
