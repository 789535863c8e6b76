#include "producer/core/lifecycle/policy.h"

#include <algorithm>
#include <cmath>

#include "common/limits.h"
#include "producer/core/jobs/histories.h"

namespace drainq::producer {

LastChance last_chance(const stored::History& history) {
  if (history.crashes() + 1 < crashes_to_fail) return {};
  constexpr std::int64_t shortest_ms = 1000;
  constexpr std::int64_t longest_ms = 60'000;  // The consumer's other slots are idle meanwhile.
  std::int64_t needed = shortest_ms;
  for (const wire::Run& run : history.runs()) {
    if (run.end() != wire::Run::LOST) continue;
    const double lasted =
        static_cast<double>(run.finished_at()) - static_cast<double>(run.started_at());
    needed =
        std::max(needed, static_cast<std::int64_t>(2 * std::clamp<double>(lasted, 0, longest_ms)));
  }
  return {std::min(needed, longest_ms), needed <= longest_ms};
}

std::int64_t backoff_ms(const wire::JobOptions& options, std::uint32_t attempt,
                        std::uint64_t chance) {
  const auto first = static_cast<double>(
      options.has_backoff_ms() ? options.backoff_ms() : limits::default_backoff.count());
  const auto most = options.has_max_backoff_ms()
                        ? static_cast<double>(options.max_backoff_ms())
                        : std::max(first, double{limits::default_max_backoff.count()});
  // Up to a quarter more, so that jobs that failed together do not come back together.
  const double jitter = 1 + (static_cast<double>(chance % 256) / 1024);
  const double doubled = std::ldexp(first, static_cast<int>(std::min(attempt - 1, 64U)));
  return static_cast<std::int64_t>(std::min(doubled * jitter, most));
}

void bound_reported(wire::Run& run) {
  if (run.end() < wire::Run::SUCCEEDED || run.end() > wire::Run::SUSPENDED ||
      run.end() == wire::Run::CANCELLED) {
    run.set_end(wire::Run::FAILED);
    run.set_error("the consumer's report does not say how the job ended");
  }
  if (run.output().size() > limits::output_bytes) {
    run.set_end(wire::Run::FAILED_FOR_GOOD);
    run.set_error("the output is larger than the limit of 16 MiB");
    run.clear_output();
  }
  if (run.error().size() > limits::error_bytes) run.mutable_error()->resize(limits::error_bytes);
  keep_stderr_tail(run, limits::stderr_bytes);
  run.set_snooze_ms(std::min<std::uint64_t>(run.snooze_ms(), limits::duration.count()));
  if (run.has_suspension() && (run.end() != wire::Run::SUSPENDED ||
                               run.suspension().ByteSizeLong() > 2 * limits::error_bytes)) {
    run.clear_suspension();
  }
  run.clear_consumer();
  run.clear_release();
}

}  // namespace drainq::producer
