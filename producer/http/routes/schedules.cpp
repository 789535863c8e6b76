#include <spdlog/fmt/fmt.h>

#include <string>

#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/client/operations.h"
#include "producer/core/schedules/timetable.h"
#include "producer/format/job_options.h"
#include "producer/format/schedule_fields.h"
#include "producer/http/route.h"

namespace drainq::producer::http {
namespace {

Task<Response> tell_schedule(Backend& backend, Request& request) {
  wire::Request question = question_of(request);
  const wire::Schedules::Action action = question.schedules().action();
  const wire::Reply reply = co_await backend.ask(request, question);
  co_return json_response(reply.schedules().schedules(0),
                          action == wire::Schedules::PAUSE    ? "paused"
                          : action == wire::Schedules::RESUME ? "resumed"
                                                              : "");
}

Task<Response> list_schedules(Backend& backend, Request& request) {
  wire::Request question = question_of(request);
  wire::Schedules& list = *question.mutable_schedules();
  if (const auto cursor = request.parameter("cursor").value_or(""); !cursor.empty()) {
    std::string_view number = cursor;
    if (const auto name = take_until(number, '~'); !name.empty()) check_name("cursor", name);
    if (!number.empty()) parse_number("the end of a cursor", number);
    list.set_cursor(std::string{cursor});
  }
  wire::Reply reply;
  do {
    reply = co_await backend.fetch(request, question);
    list.set_cursor(reply.schedules().cursor());
  } while (reply.schedules().schedules().empty() && !list.cursor().empty() &&
           !request.peer.has_left());

  answer::SchedulesPage told;
  told.mutable_page()->Swap(reply.mutable_schedules());
  told.set_more(!list.cursor().empty());
  co_return co_await backend.json(told);
}

Task<Response> set_schedule(Backend& backend, Request& request) {
  wire::SetSchedules change;
  change.set_dry_run(request.flag("dry_run"));
  wire::ScheduleSpec& spec = *change.add_set();
  spec.set_name(std::string{request.subject});
  for (const auto& [name, value] : request.query) {
    if (name != "dry_run") format::set_schedule_field(spec, name, value);
  }
  const bool whole =
      co_await request.peer.read_body(*spec.mutable_payload(), limits::schedule_payload_bytes);
  if (!whole || spec.payload().size() > limits::schedule_payload_bytes) {
    throw Refused{Code::too_large, "a schedule's payload may have 64 KiB at most"};
  }
  format::check_schedule(spec);
  const wire::Reply reply = co_await backend.ask(request, request_of(std::move(change)));
  const wire::Schedule& schedule = reply.schedules().schedules(0);
  co_return json_response(schedule, format::name_of(schedule.change()));
}

Task<Response> run_schedule(Backend& backend, Request& request) {
  const wire::Schedules run = format::schedule_request(wire::Schedules::RUN, request.subject);
  wire::Reply reply = co_await backend.ask(request, request_of(run));
  const std::uint64_t job = reply.schedules().schedules(0).last_job();
  reply = co_await backend.fetch(request, request_of(client::job_lookup(job, 0)));
  const format::JobFields fields;
  co_return co_await backend.json(reply.job(), fields);
}

Task<Response> remove_schedule(Backend& backend, Request& request) {
  const wire::Reply reply =
      co_await backend.ask(request, request_of(format::schedule_removal(request.subject)));
  if (reply.schedules().schedules().empty()) {
    throw Refused{Code::not_found, fmt::format("there is no schedule named '{}'", request.subject)};
  }
  co_return json_response(reply.schedules().schedules(0), "removed");
}

Task<Response> get_schedule_times(Backend& /*backend*/, Request& request) {
  constexpr std::int64_t most_times = 100;
  wire::ScheduleSpec spec;
  for (const auto& [name, value] : request.query) {
    if (name != "from" && name != "count") format::set_schedule_field(spec, name, value);
  }
  const auto from = request.parameter("from");
  std::int64_t time = from ? parse_time(*from) : unix_ms_now();
  std::int64_t left =
      format::parse_whole_number(request.parameter("count").value_or("5"), 1, most_times);
  const Timetable timetable{spec, time};
  answer::ScheduleTimes told;
  for (time = timetable.require_after(time); left-- > 0 && time != 0;
       time = timetable.after(time)) {
    told.add_times(timetable.text(time));
  }
  co_return json_response(told);
}

}  // namespace

Routes schedules_routes() {
  const auto on_one = [](const char* address, std::string_view name, std::string_view summary,
                         const char* question, Handler* handler = tell_schedule) {
    return Route{.address = address,
                 .name = name,
                 .summary = summary,
                 .question = question,
                 .handler = handler,
                 .answer = wire::Schedule::descriptor(),
                 .codes = {Code::not_found}};
  };
  const Parameters timing{{"cron", Kind::text, "Five fields, as in a crontab"},
                          {"every", Kind::duration, "In place of `cron`"},
                          {"tz", Kind::text, "The IANA time zone of `cron` [UTC]"}};
  const Parameters setting{required({"queue", Kind::name, "Where its jobs go"}),
                           {.name = "missed",
                            .help = "What follows downtime [latest]",
                            .words = format::words_of<wire::ScheduleSpec::Missed>()},
                           {.name = "overlap",
                            .help = "What happens if the last job has not ended [skip]",
                            .words = format::words_of<wire::ScheduleSpec::Overlap>()},
                           {"dry_run", Kind::flag, "Only say what would change"}};
  return {
      {.address = "GET /v1/schedules",
       .name = "listSchedules",
       .summary = "A page of the schedules, by name",
       .parameters = {{"queue", Kind::name, "Only those of this queue", "queue"},
                      {"owner", Kind::name_or_empty,
                       "Only those of this owner, or if it is empty, those with none", "owner"},
                      page_cursor},
       .question = "schedules { action: LIST }",
       .handler = list_schedules,
       .answer = answer::SchedulesPage::descriptor()},
      {.address = "POST /v1/schedules/{schedule}/set",
       .name = "setSchedule",
       .summary = "Create or change a schedule; repeating it changes nothing",
       .parameters = setting + timing + job_option_parameters(true),
       .body = "The payload of its jobs, of 64 KiB at most.",
       .handler = set_schedule,
       .answer = wire::Schedule::descriptor()},
      on_one("GET /v1/schedules/{schedule}", "getSchedule", "One schedule, with its whole payload",
             "schedules { action: SHOW }"),
      on_one("POST /v1/schedules/{schedule}/pause", "pauseSchedule", "Stop making its jobs",
             "schedules { action: PAUSE }"),
      on_one("POST /v1/schedules/{schedule}/resume", "resumeSchedule", "Go on from its next time",
             "schedules { action: RESUME }"),
      on_one("POST /v1/schedules/{schedule}/remove", "removeSchedule",
             "Remove a schedule, and leave its jobs", "", remove_schedule),
      {.address = "POST /v1/schedules/{schedule}/run",
       .name = "runSchedule",
       .summary = "Make one of its jobs now",
       .handler = run_schedule,
       .answer = wire::Job::descriptor(),
       .codes = {Code::not_found}},
      {.address = "GET /v1/schedule-times",
       .name = "getScheduleTimes",
       .summary = "The times that a schedule would have",
       .parameters = timing + Parameters{{"from", Kind::time, "The times after this [now]"},
                                         {"count", Kind::number, "How many, from 1 to 100 [5]"}},
       .handler = get_schedule_times,
       .answer = answer::ScheduleTimes::descriptor(),
       .access = Route::Access::any_role},
  };
}

}  // namespace drainq::producer::http
