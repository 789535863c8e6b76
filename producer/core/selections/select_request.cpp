#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <memory>
#include <string>

#include "common/text/time_text.h"
#include "producer/core/features.h"
#include "producer/core/selections/selections.h"
#include "producer/format/json_output.h"
#include "producer/format/match.h"

namespace drainq::producer {
namespace {

std::string filters_of(const wire::Select& select) {
  std::string text;
  for (const int state : select.states()) {
    add_clause(text, fmt::format("state {}", format::name_of(static_cast<wire::State>(state))));
  }
  const auto add_time = [&](std::string_view name, std::int64_t time) {
    add_clause(text,
               fmt::format("{} {}", name,
                           format_time(std::clamp<std::int64_t>(time, 0, limits::latest_time))));
  };
  if (select.has_since()) add_time("since", select.since());
  if (select.has_until()) add_time("until", select.until());
  if (!select.from_step().empty()) add_clause(text, "from " + in_quotes(select.from_step()));
  const wire::Match& match = select.match();
  if (match.has_cause()) add_clause(text, "cause " + format::cause_id(match.cause()));
  if (match.has_error()) add_clause(text, "error " + in_quotes(match.error()));
  if (match.has_payload()) add_clause(text, "payload " + in_quotes(match.payload()));
  if (match.has_tenant()) add_clause(text, "tenant " + in_quotes(match.tenant()));
  if (match.has_group()) add_clause(text, "group " + in_quotes(match.group()));
  if (match.has_consumer()) add_clause(text, "consumer " + in_quotes(match.consumer()));
  if (match.has_release()) add_clause(text, "release " + in_quotes(match.release()));
  return text.empty() ? text : " (" + text + ")";
}

std::string audit_select(const wire::Select& select, const wire::Selected& answer) {
  const std::uint64_t matched = answer.matched();
  if (matched == 0) return {};
  const char* verb = select.action() == wire::Select::RETRY ? "retried" : "cancelled";
  if (select.has_job()) {
    return fmt::format("{} job {}{}", verb, select.job(),
                       select.from_step().empty() ? "" : " from " + in_quotes(select.from_step()));
  }
  return fmt::format("{} {} of {}{}", verb, count_of(matched, "job"),
                     select.has_batch()   ? "batch " + select.batch()
                     : select.has_queue() ? "queue " + select.queue()
                                          : "any of its queues",
                     filters_of(select));
}

Intent intent_of_select(const wire::Select& request) {
  const Purpose purpose = !changes_jobs(request)                     ? Purpose::survey
                          : request.action() == wire::Select::CANCEL ? Purpose::free_space
                                                                     : Purpose::change;
  return {purpose, request.queue(), request.batch(), request.job()};
}

}  // namespace

void serve_select(Parts& parts, StepEndings& endings) {
  parts.kinds.add<wire::Select, wire::Selected>(
      {.intent = intent_of_select,
       .answer = std::bind_front(&Selections::answer, std::make_shared<Selections>(parts, endings)),
       .audit = audit_select});
}

}  // namespace drainq::producer
