#include <spdlog/fmt/fmt.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/text/text.h"
#include "producer/format/job_options.h"
#include "producer/format/json_output.h"
#include "producer/format/match.h"
#include "producer/format/quantities.h"
#include "producer/http/routes/routes.h"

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

wire::Select selection_of(const Request& request, wire::Select::Action action) {
  wire::Select select;
  select.set_action(action);
  int scopes = request.parameter("job") ? 1 : 0;
  if (const auto queue = request.parameter("queue")) {
    check_name("queue", *queue);
    select.set_queue(std::string{*queue});
    ++scopes;
  }
  if (const auto batch = request.parameter("batch")) {
    check_name("batch", *batch);
    select.set_batch(std::string{*batch});
    ++scopes;
  }
  for (const client::MatchField& field : client::match_fields) {
    if (const auto text = request.parameter(field.name))
      client::set_match(select, field.name, *text);
  }
  const bool list = action == wire::Select::LIST;
  if (scopes > 1 || (scopes == 0 && !list && !select.has_match())) {
    throw UsageError{list ? "give either batch or queue, not both"
                          : "say which jobs, with one of job, batch and queue, or with a filter "
                            "such as cause"};
  }
  for (const auto name : items_of(request, "state")) select.add_states(state_named(name));
  if (const auto since = request.parameter("since")) select.set_since(client::parse_moment(*since));
  if (const auto until = request.parameter("until")) select.set_until(client::parse_moment(*until));
  return select;
}

void check_change(const Request& request, const wire::Select& select) {
  const bool retry = select.action() == wire::Select::RETRY;
  for (const int state : select.states()) {
    if (client::is_final(static_cast<wire::State>(state)) == retry) continue;
    throw UsageError{retry ? "only failed, cancelled and succeeded jobs can be retried"
                           : "only waiting and running jobs can be cancelled"};
  }
  if (!request.flag("yes") && !retry && !select.has_batch() && !request.parameter("job") &&
      !select.dry_run()) {
    throw UsageError{fmt::format(
        "this cancels jobs of every batch in {}: add yes=true, or dry_run=true to count them",
        select.has_queue() ? "queue " + select.queue() : "every queue")};
  }
}

// Adds to `total` with each step, so that an error can tell how far it came.
Task<> run_steps(Backend& backend, wire::Select select, wire::Selected& total) {
  select.set_once(backend.new_id());
  for (bool complete = false; !complete;) {
    wire::Request question;
    *question.mutable_select() = select;
    const wire::Reply reply = co_await backend.ask(question);
    total.set_matched(total.matched() + reply.selected().matched());
    total.set_outdated(total.outdated() + reply.selected().outdated());
    total.set_in_cycle(total.in_cycle() + reply.selected().in_cycle());
    complete = reply.selected().complete();
    select.set_cursor(reply.selected().cursor());
    select.set_last_job(reply.selected().last_job());
  }
}

Task<Response> change_jobs(Backend& backend, Request& request, wire::Select::Action action) {
  wire::Select select = selection_of(request, action);
  select.set_dry_run(request.flag("dry_run"));
  check_change(request, select);
  std::vector<std::uint64_t> jobs;
  for (const auto id : items_of(request, "job")) jobs.push_back(parse_number("a job's id", id));

  wire::Selected total;
  try {
    if (jobs.empty()) co_await run_steps(backend, select, total);
    for (const std::uint64_t job : jobs) {
      select.set_job(job);
      co_await run_steps(backend, select, total);
    }
  } catch (const Refused& refusal) {
    if (total.matched() == 0 || select.dry_run()) throw;
    throw Refused{refusal.code(),
                  fmt::format("{}; jobs changed before that: {}", refusal.what(), total.matched())};
  }
  Response response;
  response.body = fmt::format(R"({{"matched":{},"dry_run":{})", total.matched(), select.dry_run());
  if (action == wire::Select::RETRY) {
    response.body +=
        fmt::format(R"(,"outdated":{},"in_cycle":{})", total.outdated(), total.in_cycle());
  }
  response.body += "}\n";
  co_return response;
}

}  // namespace

wire::State state_named(std::string_view name) {
  for (const auto state : {wire::STATE_WAITING, wire::STATE_RUNNING, wire::STATE_SUCCEEDED,
                           wire::STATE_FAILED, wire::STATE_CANCELLED}) {
    if (client::name_of(state) == name) return state;
  }
  throw UsageError{
      fmt::format("'{}' is not a state: they are waiting, running, succeeded, failed and cancelled",
                  shown(name))};
}

// The cursor holds the last job to be listed too, so that paging ends however fast jobs arrive.
Task<Response> list_jobs(Backend& backend, Request& request) {
  wire::Request question;
  wire::Select& select = *question.mutable_select() = selection_of(request, wire::Select::LIST);
  select.set_whole_payloads(request.flag("payloads"));
  select.set_newest_first(request.flag("newest_first"));
  if (const auto limit = request.parameter("limit")) {
    select.set_limit(static_cast<std::uint32_t>(client::parse_whole_number(*limit, 1, 1000)));
  }
  std::string_view cursor = request.parameter("cursor").value_or("0-0");
  select.set_cursor(parse_number("each half of a cursor", take_until(cursor, '-')));
  select.set_last_job(parse_number("each half of a cursor", cursor));

  wire::Reply reply;
  do {
    reply = co_await backend.fetch(request, question);
    select.set_cursor(reply.selected().cursor());
    select.set_last_job(reply.selected().last_job());
  } while (reply.selected().jobs().empty() && !reply.selected().complete() &&
           !request.peer.has_left());

  co_return co_await backend.json(reply, [&](std::string& out) {
    append_json_array(out += "{\"jobs\":", reply.selected().jobs(), [&](const wire::Job& job) {
      client::append_json(out, job, {.output = false, .payload = true});
    });
    out += fmt::format(R"(,"cursor":"{}-{}","more":{}}})", select.cursor(), select.last_job(),
                       !reply.selected().complete());
  });
}

Task<Response> retry_jobs(Backend& backend, Request& request) {
  return change_jobs(backend, request, wire::Select::RETRY);
}

Task<Response> cancel_jobs(Backend& backend, Request& request) {
  return change_jobs(backend, request, wire::Select::CANCEL);
}

}  // namespace drainq::producer::http
