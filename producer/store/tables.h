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

// Each table's name, and whether it is `named`. The journal stores their places, so new tables go
// at the end and none is removed. Those that records.proto does not describe are empty once the
// store is converted.
#define DRAINQ_TABLES(TABLE)    \
  TABLE(meta, false)            \
  TABLE(segments, false)        \
  TABLE(payloads, false)        \
  TABLE(outcomes, false)        \
  TABLE(histories, false)       \
  TABLE(checkpoints, false)     \
  TABLE(leases, false)          \
  TABLE(batches, false)         \
  TABLE(failures, false)        \
  TABLE(sweeps, false)          \
  TABLE(queues, true)           \
  TABLE(batch_names, true)      \
  TABLE(batch_segments, true)   \
  TABLE(batch_log, true)        \
  TABLE(ready, true)            \
  TABLE(suspects, true)         \
  TABLE(delayed, true)          \
  TABLE(job_groups, true)       \
  TABLE(idempotency_keys, true) \
  TABLE(expiry, true)           \
  TABLE(states, false)          \
  TABLE(lists, true)            \
  TABLE(list_pages, true)       \
  TABLE(timers, true)           \
  TABLE(names, true)            \
  TABLE(name_log, false)        \
  TABLE(cancels, false)         \
  TABLE(receipts, false)        \
  TABLE(tenants, true)          \
  TABLE(rings, true)            \
  TABLE(new_payloads, false)    \
  TABLE(releases, true)         \
  TABLE(edges, true)            \
  TABLE(schedules, true)        \
  TABLE(schedule_times, true)   \
  TABLE(causes, false)          \
  TABLE(drains, false)          \
  TABLE(deletions, false)       \
  TABLE(outputs, false)         \
  TABLE(steps, false)           \
  TABLE(step_index, true)

#define DRAINQ_TABLE(name, named) name,
enum class Table : std::uint8_t { DRAINQ_TABLES(DRAINQ_TABLE) };
#undef DRAINQ_TABLE

struct TableInfo {
  Table table;
  std::string_view name;
  bool named;  // Keys have a name, and values are small. Otherwise it is empty, and they may be
               // huge.
};

#define DRAINQ_TABLE(name, named) TableInfo{Table::name, #name, named},
inline constexpr std::array tables{DRAINQ_TABLES(DRAINQ_TABLE)};
#undef DRAINQ_TABLE

constexpr std::size_t index_of(Table table) { return static_cast<std::size_t>(table); }

// Whether a store of `format` is damaged without `table`. Any later table is created at opening, so
// adding one takes no new format.
constexpr bool required_in(std::int64_t format, Table table) {
  return table <= (format == 1 ? Table::expiry : format == 2 ? Table::receipts : Table::outputs);
}

}  // namespace drainq::producer
