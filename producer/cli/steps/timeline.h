#pragma once

#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <string>

#include "common/step.h"
#include "common/text/time_text.h"
#include "producer/cli/output/table.h"
#include "producer/cli/output/wording.h"
#include "producer/format/json_output.h"

// A job's steps, as `drainq show` prints them.

namespace drainq::cli {

inline std::string describe_children(const wire::Step& step) {
  return step.job() != 0 ? fmt::format("job {}", step.job()) : "batch " + step.batch();
}

inline std::string describe_wait(const wire::Step& step) {
  const std::string until = step.due_at() != 0 ? "until " + format_time(step.due_at()) : "";
  if (step.kind() == wire::Step::SLEEP) return "a sleep " + until;
  return (step.kind() == wire::Step::SIGNAL
              ? fmt::format("the signal {}", fmt::join(step.signals(), " or "))
              : describe_children(step)) +
         (until.empty() ? "" : ", " + until);
}

inline std::string describe_outcome(const wire::Step& step) {
  if (step.status() == wire::Step::FAILED) return preview(step.error());
  if (!step.signal().empty()) return step.signal() + ' ' + preview(step.result());
  if (is_wait(step)) return describe_wait(step);
  if (step.kind() == wire::Step::SUBMIT) return describe_children(step);
  const std::string result = preview(trim(step.result()));
  return step.undo_job() == 0 ? result : fmt::format("{} (undo: job {})", result, step.undo_job());
}

// A wait that was never ended is drawn up to the job's end.
inline void print_timeline(std::string& out, const wire::Job& job) {
  if (job.steps().empty()) return;
  const std::int64_t now = job.has_outcome() ? job.outcome().finished_at() : unix_ms_now();
  const auto end_of = [&](const wire::Step& step) {
    return std::max(step.finished_at() != 0 ? step.finished_at() : now, step.started_at());
  };
  const std::int64_t first =
      std::ranges::min(job.steps(), {}, &wire::Step::started_at).started_at();
  const std::int64_t last = end_of(std::ranges::max(job.steps(), {}, end_of));
  constexpr std::int64_t width = 20;
  const auto column = [&](std::int64_t time) {
    return (time - first) * width / (last - first + 1);
  };

  Table table{{"STEP", "STATUS", "STARTED", "TOOK", "TIMELINE", "RESULT"}};
  for (const wire::Step& step : job.steps()) {
    std::string bar(width, '.');
    std::fill(bar.begin() + column(step.started_at()), bar.begin() + column(end_of(step)) + 1,
              is_wait(step) ? '-' : '#');
    table.add(step.name(), format::name_of(step.status()), format_time(step.started_at()),
              describe_ms(end_of(step) - step.started_at()), bar, describe_outcome(step));
  }
  table.print(out += '\n');
}

}  // namespace drainq::cli
