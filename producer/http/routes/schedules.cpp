#include <spdlog/fmt/fmt.h>

#include <string>

#include "common/text/json.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/core/schedules/timetable.h"
#include "producer/format/job_options.h"
#include "producer/format/json_output.h"
#include "producer/format/schedule_fields.h"
#include "producer/http/routes/routes.h"

namespace drainq::producer::http {
namespace {

Task<Response> tell_schedule(Backend& backend, wire::Request question, std::string_view change) {
  const std::string name = question.has_schedules() ? "" : question.set_schedules().remove(0);
  const wire::Reply reply = co_await backend.ask(question);
  if (reply.schedules().schedules().empty()) {
    throw Refused{Code::not_found, fmt::format("there is no schedule named '{}'", name)};
  }
  co_return co_await backend.json(reply, [&](std::string& out) {
    client::append_json(out, reply.schedules().schedules(0), change);
  });
}

}  // namespace

Task<Response> list_schedules(Backend& backend, Request& request) {
  wire::Request question;
  wire::Schedules& list = *question.mutable_schedules();
  if (const auto queue = request.parameter("queue")) {
    check_name("queue", *queue);
    list.set_queue(std::string{*queue});
  }
  if (const auto owner = request.parameter("owner")) {
    if (!owner->empty()) check_name("owner", *owner);
    list.set_owner(std::string{*owner});
  }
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

  co_return co_await backend.json(reply, [&](std::string& out) {
    append_json_array(out += "{\"schedules\":", reply.schedules().schedules(),
                      [&](const wire::Schedule& schedule) { client::append_json(out, schedule); });
    out += fmt::format(R"(,"cursor":"{}","more":{}}})", list.cursor(), !list.cursor().empty());
  });
}

Task<Response> get_schedule(Backend& backend, Request& request) {
  return tell_schedule(backend, client::schedule_request(wire::Schedules::SHOW, request.subject),
                       {});
}

Task<Response> set_schedule(Backend& backend, Request& request) {
  wire::Request question;
  question.mutable_set_schedules()->set_dry_run(request.flag("dry_run"));
  wire::ScheduleSpec& spec = *question.mutable_set_schedules()->add_set();
  spec.set_name(std::string{request.subject});
  for (const auto& [name, value] : request.query) {
    if (name != "dry_run") client::set_schedule_field(spec, name, value);
  }
  const bool whole =
      co_await request.peer.read_body(*spec.mutable_payload(), limits::schedule_payload_bytes);
  if (!whole || spec.payload().size() > limits::schedule_payload_bytes) {
    throw Refused{Code::too_large, "a schedule's payload may have 64 KiB at most"};
  }
  client::check_schedule(spec);
  const wire::Reply reply = co_await backend.ask(question);
  co_return co_await backend.json(reply, [&](std::string& out) {
    const wire::Schedule& schedule = reply.schedules().schedules(0);
    client::append_json(out, schedule, client::name_of(schedule.change()));
  });
}

Task<Response> run_schedule(Backend& backend, Request& request) {
  wire::Request question = client::schedule_request(wire::Schedules::RUN, request.subject);
  wire::Reply reply = co_await backend.ask(question);
  question.mutable_show()->set_id(reply.schedules().schedules(0).last_job());
  question.mutable_show()->set_omit_payload(true);
  reply = co_await backend.fetch(request, question);
  co_return co_await backend.json(reply,
                                  [&](std::string& out) { client::append_json(out, reply.job()); });
}

Task<Response> pause_schedule(Backend& backend, Request& request) {
  return tell_schedule(backend, client::schedule_request(wire::Schedules::PAUSE, request.subject),
                       "paused");
}

Task<Response> resume_schedule(Backend& backend, Request& request) {
  return tell_schedule(backend, client::schedule_request(wire::Schedules::RESUME, request.subject),
                       "resumed");
}

Task<Response> remove_schedule(Backend& backend, Request& request) {
  check_name("schedule", request.subject);
  wire::Request question;
  question.mutable_set_schedules()->add_remove(std::string{request.subject});
  return tell_schedule(backend, std::move(question), "removed");
}

Task<Response> get_schedule_times(Backend& /*backend*/, Request& request) {
  constexpr std::int64_t most_times = 100;
  wire::ScheduleSpec spec;
  for (const auto& [name, value] : request.query) {
    if (name != "from" && name != "count") client::set_schedule_field(spec, name, value);
  }
  const auto from = request.parameter("from");
  std::int64_t time = from ? parse_time(*from) : unix_ms_now();
  std::int64_t left =
      client::parse_whole_number(request.parameter("count").value_or("5"), 1, most_times);
  const Timetable timetable{spec, time};
  Response response{.body = R"({"times":[)"};
  for (time = timetable.require_after(time); left-- > 0 && time != 0;
       time = timetable.after(time)) {
    if (response.body.back() != '[') response.body += ',';
    append_json_string(response.body, timetable.text(time));
  }
  response.body += "]}\n";
  co_return response;
}

}  // namespace drainq::producer::http
