#include "producer/core/requests/deeds.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/format/json_output.h"
#include "producer/format/match.h"

namespace drainq::producer {
namespace {

std::string in_quotes(std::string_view text) {
  return fmt::format("'{}'", printable(text, limits::name_bytes));
}

void add_clause(std::string& text, std::string_view clause) {
  text.append(text.empty() ? "" : ", ") += clause;
}

std::string filters_of(const wire::Select& select) {
  std::string text;
  for (const int state : select.states()) {
    add_clause(text, fmt::format("state {}", client::name_of(static_cast<wire::State>(state))));
  }
  const auto add_time = [&](std::string_view name, std::int64_t time) {
    add_clause(text,
               fmt::format("{} {}", name,
                           format_time(std::clamp<std::int64_t>(time, 0, limits::latest_time))));
  };
  if (select.has_since()) add_time("since", select.since());
  if (select.has_until()) add_time("until", select.until());
  const wire::Match& match = select.match();
  if (match.has_cause()) add_clause(text, "cause " + client::cause_id(match.cause()));
  if (match.has_error()) add_clause(text, "error " + in_quotes(match.error()));
  if (match.has_payload()) add_clause(text, "payload " + in_quotes(match.payload()));
  if (match.has_tenant()) add_clause(text, "tenant " + in_quotes(match.tenant()));
  if (match.has_group()) add_clause(text, "group " + in_quotes(match.group()));
  if (match.has_consumer()) add_clause(text, "consumer " + in_quotes(match.consumer()));
  if (match.has_release()) add_clause(text, "release " + in_quotes(match.release()));
  return text.empty() ? text : " (" + text + ")";
}

std::string deed_of_select(const wire::Select& select, std::uint64_t matched) {
  if (select.action() == wire::Select::LIST || select.dry_run() || matched == 0) return {};
  const char* verb = select.action() == wire::Select::RETRY ? "retried" : "cancelled";
  if (select.has_job()) return fmt::format("{} job {}", verb, select.job());
  return fmt::format("{} {} job{} of {}{}", verb, matched, matched == 1 ? "" : "s",
                     select.has_batch()   ? "batch " + select.batch()
                     : select.has_queue() ? "queue " + select.queue()
                                          : "any of its queues",
                     filters_of(select));
}

std::string deed_of_configure(const wire::Configure& change) {
  const std::string whom =
      fmt::format("{}queue {}",
                  change.has_tenant()    ? "tenant " + in_quotes(change.tenant()) + " of "
                  : change.each_tenant() ? "each tenant of "
                                         : "",
                  change.queue());
  std::string text;
  const auto limit = [&](std::string_view what, auto value) {
    add_clause(text, value == 0 ? fmt::format("lifted the limit on the {} of {}", what, whom)
                                : fmt::format("limited the {} of {} to {}", what, whom, value));
  };
  if (change.has_paused()) text = (change.paused() ? "paused " : "resumed ") + whom;
  if (change.has_concurrency()) limit("concurrency", change.concurrency());
  if (change.has_rate()) limit("rate", change.rate());
  if (change.has_breaker()) {
    add_clause(text,
               fmt::format("turned the breaker of {} {}", whom, change.breaker() ? "on" : "off"));
  }
  return text;
}

std::string deed_of_overrule(const wire::Releases& request) {
  if (request.overrule() == wire::VERDICT_UNSPECIFIED) return {};
  return fmt::format(
      "{} release {}{}", request.overrule() == wire::VERDICT_PROVEN ? "accepted" : "rejected",
      in_quotes(request.name()), request.queue().empty() ? "" : " on queue " + request.queue());
}

std::string deed_of_set_schedules(const wire::ScheduleReport& report) {
  std::string text;
  for (const wire::Schedule& each : report.schedules()) {
    if (each.change() == wire::Schedule::UNCHANGED) continue;
    add_clause(text, fmt::format("{} schedule {}",
                                 each.change() == wire::Schedule::CREATED   ? "created"
                                 : each.change() == wire::Schedule::UPDATED ? "changed"
                                                                            : "removed",
                                 each.spec().name()));
  }
  return text;
}

std::string deed_of_schedule(const wire::Schedules& request) {
  const char* verb = request.action() == wire::Schedules::RUN      ? "ran"
                     : request.action() == wire::Schedules::PAUSE  ? "paused"
                     : request.action() == wire::Schedules::RESUME ? "resumed"
                                                                   : nullptr;
  return verb == nullptr ? "" : fmt::format("{} schedule {}", verb, request.name());
}

std::string deed_of_drain(const wire::Drain& drain) {
  if (drain.action() == wire::Drain::AWAIT) return {};
  return fmt::format("{} {}",
                     drain.action() == wire::Drain::DRAIN ? "drained" : "undid the drain of",
                     drain.has_release() ? "release " + in_quotes(drain.release())
                                         : "consumer " + in_quotes(drain.consumer()));
}

std::string deed_of_deletion(const wire::Delete& request) {
  if (request.action() != wire::Delete::BEGIN) return {};
  return request.has_batch() ? "deleted batch " + request.batch()
                             : "deleted queue " + request.queue();
}

}  // namespace

std::string deed_of(const wire::Request& request, const wire::Reply& reply) {
  if (reply.has_refusal()) return {};
  switch (request.body_case()) {
    case wire::Request::kSelect:
      return deed_of_select(request.select(), reply.selected().matched());
    case wire::Request::kConfigure:
      return deed_of_configure(request.configure());
    case wire::Request::kReleases:
      return deed_of_overrule(request.releases());
    case wire::Request::kSetSchedules:
      return request.set_schedules().dry_run() ? "" : deed_of_set_schedules(reply.schedules());
    case wire::Request::kSchedules:
      return deed_of_schedule(request.schedules());
    case wire::Request::kDrain:
      return deed_of_drain(request.drain());
    case wire::Request::kDeletion:
      return deed_of_deletion(request.deletion());
    case wire::Request::kBackup:
      return request.backup().snapshot() == 0 ? "began a backup" : "";
    default:
      return {};
  }
}

}  // namespace drainq::producer
