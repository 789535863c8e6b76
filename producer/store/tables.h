#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace drainq::producer {

// Covers the tables, their keys and their records. Opening a store of an earlier format adds the
// tables that it lacks and raises its format; its rows are left to producer/conversion.
inline constexpr std::uint32_t store_format = 3;

constexpr bool known_format(std::int64_t format) { return format >= 1 && format <= store_format; }

// Why a store of another version is refused, to follow its name.
inline std::string unknown_format(std::int64_t format) {
  return "has format " + std::to_string(format) + ", and this drainq knows formats up to " +
         std::to_string(store_format) + "; run the release that wrote it, or a newer one";
}

// The journal stores these numbers, so new tables go at the end and none is removed. Those that
// records.proto does not describe are empty once the store is converted.
enum class Table : std::uint8_t {
  meta,
  segments,
  payloads,
  outcomes,
  histories,
  checkpoints,
  leases,
  batches,
  failures,
  sweeps,
  queues,
  batch_names,
  batch_segments,
  batch_log,
  ready,
  suspects,
  delayed,
  groups,
  idempotency_keys,
  expiry,
  states,
  lists,
  list_pages,
  timers,
  names,
  name_log,
  cancels,
  receipts,
  tenants,
  rings,
  new_payloads,
  releases,
  edges,
  schedules,
  schedule_times,
  causes,
  drains,
  deletions,
  outputs,
};

struct TableInfo {
  Table table;
  std::string_view name;
  bool named;  // Keys have a name, and values are small. Otherwise it is empty, and they may be
               // huge.
};

inline constexpr std::array tables{
    TableInfo{Table::meta, "meta", false},
    TableInfo{Table::segments, "segments", false},
    TableInfo{Table::payloads, "payloads", false},
    TableInfo{Table::outcomes, "outcomes", false},
    TableInfo{Table::histories, "histories", false},
    TableInfo{Table::checkpoints, "checkpoints", false},
    TableInfo{Table::leases, "leases", false},
    TableInfo{Table::batches, "batches", false},
    TableInfo{Table::failures, "failures", false},
    TableInfo{Table::sweeps, "sweeps", false},
    TableInfo{Table::queues, "queues", true},
    TableInfo{Table::batch_names, "batch_names", true},
    TableInfo{Table::batch_segments, "batch_segments", true},
    TableInfo{Table::batch_log, "batch_log", true},
    TableInfo{Table::ready, "ready", true},
    TableInfo{Table::suspects, "suspects", true},
    TableInfo{Table::delayed, "delayed", true},
    TableInfo{Table::groups, "job_groups", true},
    TableInfo{Table::idempotency_keys, "idempotency_keys", true},
    TableInfo{Table::expiry, "expiry", true},
    TableInfo{Table::states, "states", false},
    TableInfo{Table::lists, "lists", true},
    TableInfo{Table::list_pages, "list_pages", true},
    TableInfo{Table::timers, "timers", true},
    TableInfo{Table::names, "names", true},
    TableInfo{Table::name_log, "name_log", false},
    TableInfo{Table::cancels, "cancels", false},
    TableInfo{Table::receipts, "receipts", false},
    TableInfo{Table::tenants, "tenants", true},
    TableInfo{Table::rings, "rings", true},
    TableInfo{Table::new_payloads, "new_payloads", false},
    TableInfo{Table::releases, "releases", true},
    TableInfo{Table::edges, "edges", true},
    TableInfo{Table::schedules, "schedules", true},
    TableInfo{Table::schedule_times, "schedule_times", true},
    TableInfo{Table::causes, "causes", false},
    TableInfo{Table::drains, "drains", false},
    TableInfo{Table::deletions, "deletions", false},
    TableInfo{Table::outputs, "outputs", false},
};

constexpr std::size_t index_of(Table table) { return static_cast<std::size_t>(table); }

// Whether a store of `format` is damaged without `table`. Any later table is created at opening, so
// adding one takes no new format.
constexpr bool required_in(std::int64_t format, Table table) {
  return table <= (format == 1 ? Table::expiry : format == 2 ? Table::receipts : Table::outputs);
}

}  // namespace drainq::producer
