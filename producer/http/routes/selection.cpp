#include <spdlog/fmt/fmt.h>

#include <cstdint>
#include <string_view>
#include <vector>

#include "common/text/text.h"
#include "producer/format/match.h"
#include "producer/http/route.h"

namespace drainq::producer::http {
namespace {

// An empty value is most often an unset variable: it is an item, and so an error, not "all".
std::vector<std::string_view> items_of(const Request& request, std::string_view name) {
  std::vector<std::string_view> items;
  if (auto rest = request.parameter(name)) {
    do {
      items.push_back(take_until(*rest, ','));
    } while (!rest->empty());
  }
  return items;
}

wire::Select selection_of(const Request& request) {
  wire::Select select = question_of(request).select();
  for (const format::MatchField& field : format::match_fields) {
    if (const auto text = request.parameter(field.name))
      format::set_match(select, field.name, *text);
  }
  for (const auto name : items_of(request, "state")) {
    select.add_states(format::value_named<wire::State>("state", name));
  }
  return select;
}

void check_change(const Request& request, const wire::Select& select) {
  const bool has_scope = select.scope_case() != wire::Select::SCOPE_NOT_SET;
  if (request.parameter("job") ? has_scope : !has_scope && !select.has_match()) {
    throw UsageError{
        "say which jobs, with one of job, batch and queue, or with a filter such as cause"};
  }
  format::check_change(select, request.flag("yes") || request.parameter("job"),
                       "yes=true, or dry_run=true");
}

// Adds to `total` with each step, so that an error can tell how far it came.
Task<> run_steps(Backend& backend, const Request& request, wire::Select select,
                 answer::Matched& total) {
  select.set_once(backend.new_id());
  for (bool complete = false; !complete;) {
    const wire::Reply reply = co_await backend.ask(request, request_of(select));
    total.set_matched(total.matched() + reply.selected().matched());
    if (select.action() == wire::Select::RETRY) {
      total.set_outdated(total.outdated() + reply.selected().outdated());
      total.set_in_cycle(total.in_cycle() + reply.selected().in_cycle());
      total.set_for_steps(total.for_steps() + reply.selected().for_steps());
    }
    complete = reply.selected().complete();
    format::pass_step(select, reply.selected());
  }
}

Task<Response> change_jobs(Backend& backend, Request& request) {
  wire::Select select = selection_of(request);
  check_change(request, select);
  std::vector<std::uint64_t> jobs;
  for (const auto id : items_of(request, "job")) jobs.push_back(parse_number("a job's id", id));
  format::put_in_order(jobs, select);

  answer::Matched total;
  total.set_dry_run(select.dry_run());
  try {
    if (jobs.empty()) co_await run_steps(backend, request, select, total);
    std::exception_ptr unknown;  // As on the command line, such an id holds up no other.
    for (const std::uint64_t job : jobs) {
      select.set_job(job);
      try {
        co_await run_steps(backend, request, select, total);
      } catch (const Refused& refusal) {
        if (refusal.code() != Code::not_found) throw;
        unknown = std::current_exception();
      }
    }
    if (unknown) std::rethrow_exception(unknown);
  } catch (const Refused& refusal) {
    if (total.matched() == 0 || select.dry_run()) throw;
    throw Refused{refusal.code(),
                  fmt::format("{}; jobs changed: {}", refusal.what(), total.matched())};
  }
  co_return json_response(total);
}

// The cursor holds the last job to be listed too, so that paging ends however fast jobs arrive.
Task<Response> list_jobs(Backend& backend, Request& request) {
  wire::Select select = selection_of(request);
  const auto [cursor, last_job] = cursor_of(request);
  select.set_cursor(cursor);
  select.set_last_job(last_job);

  wire::Reply reply;
  do {
    reply = co_await backend.fetch(request, request_of(select));
    format::pass_step(select, reply.selected());
  } while (reply.selected().jobs().empty() && !reply.selected().complete() &&
           !request.peer.has_left());

  answer::JobsPage told;
  told.mutable_jobs()->Swap(reply.mutable_selected()->mutable_jobs());
  told.set_cursor(fmt::format("{}-{}", select.cursor(), select.last_job()));
  told.set_more(!reply.selected().complete());
  co_return co_await backend.json(told);
}

}  // namespace

Routes selection_routes() {
  Parameters filters{
      {"queue", Kind::name, "The jobs of this queue", "queue"},
      {"batch", Kind::name, "The jobs of this batch", "batch"},
      {"state", Kind::list, "Only jobs in these states"},
      {"since", Kind::moment, "Submitted at or after this time or date, or this long ago", "since"},
      {"until", Kind::moment, "Submitted before this time or date, or this long ago", "until"}};
  for (const format::MatchField& match : format::match_fields) {
    filters.push_back({match.name, Kind::key, match.help});
  }
  const Parameters paging{
      {"payloads", Kind::flag, "Whole payloads, not only their start", "whole_payloads"},
      {"newest_first", Kind::flag, "Begin with the highest id", "newest_first"},
      {"limit", Kind::page_size,
       "The most jobs on the page. It may have fewer although there are more", "limit"},
      page_cursor};
  const Parameters changing{{"job", Kind::list, "The jobs with these ids"},
                            {"dry_run", Kind::flag, "Only count", "dry_run"}};
  const Parameter yes{"yes", Kind::flag, "Needed without `job` and `batch`"};
  const std::string_view needs =
      "It needs one of `job`, `batch` and `queue`, or a filter such as `cause`.";
  return {
      {.address = "GET /v1/jobs",
       .name = "listJobs",
       .summary = "A page of jobs, in the order of their ids",
       .parameters = filters + paging,
       .question = "select { action: LIST }",
       .handler = list_jobs,
       .answer = answer::JobsPage::descriptor(),
       .codes = {Code::not_found}},
      {.address = "POST /v1/retry",
       .name = "retryJobs",
       .summary = "Give final jobs fresh attempts: the failed ones, unless `state` says otherwise",
       .details = needs,
       .parameters =
           filters + changing +
           Parameters{{"from_step", Kind::key, "Forget this step and the later ones", "from_step"}},
       .question = "select { action: RETRY }",
       .handler = change_jobs,
       .answer = answer::Matched::descriptor(),
       .codes = {Code::not_found}},
      {.address = "POST /v1/cancel",
       .name = "cancelJobs",
       .summary = "Cancel waiting jobs, and stop running ones",
       .details = needs,
       .parameters = filters + changing + Parameters{yes},
       .question = "select { action: CANCEL }",
       .handler = change_jobs,
       .answer = answer::Matched::descriptor(),
       .codes = {Code::not_found}},
  };
}

}  // namespace drainq::producer::http
