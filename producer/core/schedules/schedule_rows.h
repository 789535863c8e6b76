#pragma once

#include <cstdint>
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
class ScheduleRows {
 public:
  // A spec may be large, so what only follows a job's end does without.
  enum class Part : std::uint8_t { state = 0, whole = 1 };

  struct Page {
    std::vector<Schedule> schedules;
    std::string cursor;  // Empty at the end.
  };

  ScheduleRows(Ledger& ledger, Meta& meta);

  void foresee(std::span<const std::string> names, Part part = Part::whole);
  std::optional<Schedule> find(const std::string& name, Part part = Part::whole);
  // The first of `names`, and as many more as one step has room for. They must exist.
  std::vector<Schedule> load(std::span<const std::string> names);
  Page page(const std::string& cursor);

  std::vector<std::string> due(std::int64_t time);  // One step's worth, the earliest first.
  std::vector<std::string> longest_overdue(std::size_t count);
  [[nodiscard]] std::int64_t next_wake() const { return next_wake_; }  // None is earlier.

  void define(const Schedule& schedule, bool is_new);  // Writes its spec.
  void put(Schedule& schedule);                        // Writes its state.
  void erase(Schedule& schedule);

  [[nodiscard]] const stored::Schedules& header() const { return header_; }
  stored::Schedules& edit_header();
  void flush();

 private:
  void index(char kind, const std::string& name, std::int64_t& key, std::int64_t time);

  Ledger& ledger_;
  Meta& meta_;
  stored::Schedules header_;
  bool dirty_ = false;
  std::int64_t next_wake_ = lowest_number;
};

}  // namespace drainq::producer
