#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "producer/core/ledger/ledger.h"
#include "producer/core/ledger/meta.h"

namespace drainq::producer {

struct Schedule {
  std::string name;
  stored::Schedule state;
  wire::ScheduleSpec spec;

  // Its keys in the index, as stored. 0 for none.
  std::int64_t wake_key = 0;
  std::int64_t overdue_key = 0;
};

// The schedules in the store, and an index of when each is next to be looked at. None stays in
// memory, and one that is not due costs nothing.
//
// A row of that index has the names that one turn gave one time. It is left as it is when a
// schedule moves on, and a name whose schedule has another time by then is passed over.
class ScheduleRows {
 public:
  // A spec may be large, so what only follows a job's end does without.
  enum class Part : std::uint8_t { state = 0, whole = 1 };

  struct Page {
    std::vector<Schedule> schedules;
    std::string cursor;  // Empty at the end.
  };

  ScheduleRows(Ledger& ledger, Meta& meta);

  void read_ahead(std::span<const std::string> names, Part part = Part::whole);
  std::optional<Schedule> find(const std::string& name, Part part = Part::whole);
  // The first of `names`, and as many more as one step has room for. They must exist.
  std::vector<Schedule> load(std::span<const std::string> names);
  Page page(const std::string& cursor);

  // Takes one step's worth out of the index, the earliest first. Each is to be put, or put back.
  std::vector<Schedule> take_due(std::int64_t time);
  void put_back(const Schedule& schedule) { wake(schedule.name, schedule.state.wake_at()); }
  [[nodiscard]] bool in_burst() const { return in_burst_; }  // That step was a full one.

  // Jobs that have ended, of which their schedules are yet to be told.
  void defer_endings(const IdSet& jobs);
  std::vector<JobId> take_endings();  // Some of them.
  [[nodiscard]] bool has_endings() const { return has_endings_; }

  std::vector<std::string> longest_overdue(std::size_t count);
  [[nodiscard]] std::int64_t next_wake() const { return next_wake_; }  // None is earlier.

  void define(const Schedule& schedule, bool is_new);  // Writes its spec.
  void put(Schedule& schedule);                        // Writes its state.
  void erase(Schedule& schedule);

  // The header has this in place of the zone files' stamp, until a schedule with a zone is noted.
  static constexpr std::uint64_t no_zone_in_use = 1;
  void note_zone(const Schedule& schedule);

  [[nodiscard]] const stored::Schedules& header() const { return header_; }
  stored::Schedules& edit_header();
  void flush();

 private:
  void wake(const std::string& name, std::int64_t time);
  void write_wakes();
  void put_hashed(std::string name, const std::string& bytes);
  void index_overdue(Schedule& schedule, std::int64_t time);

  Ledger& ledger_;
  Meta& meta_;
  stored::Schedules header_;
  bool dirty_ = false;
  bool in_burst_ = false;
  bool has_endings_ = false;
  std::map<std::int64_t, std::vector<std::string>> unwritten_;
  std::int64_t next_wake_ = highest_number;
};

}  // namespace drainq::producer
