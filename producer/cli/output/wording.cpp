#include "producer/cli/output/wording.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/cli/output/console.h"
#include "producer/format/json_output.h"

namespace drainq::cli {
namespace {

// In the shortest unit that makes it a whole number, which is most likely how it was given.
std::string describe_rate(double per_second) {
  for (const auto& [seconds, unit] :
       {std::pair{1, 's'}, std::pair{60, 'm'}, std::pair{3600, 'h'}}) {
    const double jobs = per_second * seconds;
    if (std::abs(jobs - std::round(jobs)) < 1e-9 * jobs)
      return fmt::format("{:.0f}/{}", jobs, unit);
  }
  return per_second < 1 ? fmt::format("{:g}/h", per_second * 3600)
                        : fmt::format("{:g}/s", per_second);
}

template <class Limited>
std::string describe_own_limits(const Limited& limited) {
  std::string text = limited.paused() ? "paused" : "";
  if (limited.snoozed_until() != 0)
    add_clause(text, "snoozed until " + format_time(limited.snoozed_until()));
  if (limited.concurrency() != 0)
    add_clause(text, fmt::format("{} at a time", limited.concurrency()));
  if (limited.rate() != 0) add_clause(text, describe_rate(limited.rate()));
  return text;
}

}  // namespace

std::string describe_counts(const wire::Counts& counts) {
  std::string text = fmt::format("{} succeeded", counts.succeeded());
  const auto add = [&](std::uint64_t count, std::string_view state) {
    if (count != 0) add_clause(text, fmt::format("{} {}", count, state));
  };
  add(counts.failed(), "failed");
  add(counts.cancelled(), "cancelled");
  add(counts.running(), "running");
  add(counts.waiting(), "waiting");
  return text;
}

std::string explain_blocker(wire::Blocker blocker, std::string_view queue) {
  switch (blocker) {
    case wire::BLOCKER_PAUSED:
      return fmt::format("queue {0} is paused; `drainq resume {0}` lets it run", queue);
    case wire::BLOCKER_NO_CONSUMER:
      return fmt::format(
          "no consumer serves queue {0}, or it is drained, or its handler is not ready: see the "
          "consumer's log, or start one with `drainq-consumer {0} -- COMMAND`",
          queue);
    case wire::BLOCKER_RATE:
      return fmt::format("queue {0} is at its rate limit; see `drainq limit {0}`", queue);
    case wire::BLOCKER_CONCURRENCY:
      return fmt::format("queue {0} is at its concurrency limit; see `drainq limit {0}`", queue);
    case wire::BLOCKER_GROUP:
      return fmt::format("jobs in queue {} wait for earlier jobs of their group", queue);
    case wire::BLOCKER_TENANT:
      return fmt::format(
          "jobs in queue {0} wait for their tenant's limit, pause or snooze; see `drainq status "
          "--queue {0}`",
          queue);
    case wire::BLOCKER_DEPENDENCY:
      return fmt::format("jobs in queue {} wait for other jobs to end; `drainq show ID` names them",
                         queue);
    case wire::BLOCKER_SIGNAL:
      return fmt::format("jobs in queue {} wait for a signal; `drainq show ID` names it", queue);
    case wire::BLOCKER_DELAY:
      return fmt::format(
          "jobs in queue {} wait for a delay, a backoff, a sleep or their own snooze to end",
          queue);
    case wire::BLOCKER_SNOOZE:
      return fmt::format("a handler has snoozed queue {0}; `drainq resume {0}` ends that", queue);
    case wire::BLOCKER_BREAKER:
      return fmt::format(
          "nearly every job of queue {0} failed, so its breaker lets only probes through until "
          "they succeed; `drainq limit {0} --breaker off` ends that",
          queue);
    default:
      return {};
  }
}

std::string describe_limits(const wire::Queue& queue) {
  std::string text = describe_own_limits(queue);
  wire::Tenant each;
  each.set_concurrency(queue.tenant_concurrency());
  each.set_rate(queue.tenant_rate());
  if (const auto limits = describe_limits(each); !limits.empty())
    add_clause(text, "each tenant " + limits);
  if (queue.breaker()) add_clause(text, queue.breaker_open() ? "breaker open" : "breaker on");
  return text;
}

std::string describe_limits(const wire::Tenant& tenant) { return describe_own_limits(tenant); }

std::string describe_consumer(std::string_view name, std::string_view release) {
  return release.empty() ? printable(name)
                         : fmt::format("{} ({})", printable(name), printable(release));
}

std::string describe_release(const wire::Release& release) {
  const std::uint64_t control = release.control_failed() + release.control_succeeded();
  return fmt::format("{} is {}{} on queue {}{}: it failed {} of {} first attempts{}{}",
                     release.name().empty() ? "(no label)" : printable(release.name()),
                     release.verdict() == wire::VERDICT_TRIAL ? "on " : "",
                     format::name_of(release.verdict()), release.queue(),
                     release.overruled() ? ", by an operator" : "", release.failed(),
                     release.failed() + release.succeeded(),
                     control == 0 ? ""
                                  : fmt::format(", and proven releases {} of {} during its trial",
                                                release.control_failed(), control),
                     release.verdict() == wire::VERDICT_TRIAL && release.holds() > 0
                         ? "; it holds " + count_of(release.holds(), "job")
                         : "");
}

std::string describe_ms(std::uint64_t milliseconds) {
  return format_duration(std::chrono::milliseconds{milliseconds});
}

std::string describe_ago(std::int64_t unix_ms) {
  return describe_ms(std::max<std::int64_t>(unix_ms_now() - unix_ms, 0)) + " ago";
}

std::string preview(std::string_view payload) {
  constexpr std::size_t shown_bytes = 80;
  return printable(payload, shown_bytes);
}

}  // namespace drainq::cli
