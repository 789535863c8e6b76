#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace drainq::producer {

// SQLite takes the first bad frame of its write-ahead log for the end of an interrupted write, and
// silently drops all that follows. A survey tells that from damage: a frame that follows a commit
// was written after that commit had been synced.
struct LogSurvey {
  std::int64_t committed_bytes = 0;  // What SQLite's recovery keeps.
  bool damaged = false;              // It would drop commits that were synced.
};

// Fills the string from an offset of the log, or returns false if the log ends before that.
using LogReader = std::function<bool(std::int64_t offset, std::string& bytes)>;

// The log may have no frames left from an earlier interrupted write: cut them off at each start.
LogSurvey survey_log(const LogReader& read, std::size_t page_bytes);

}  // namespace drainq::producer
