#include "producer/http/route.h"

#include <google/protobuf/text_format.h>
#include <spdlog/fmt/fmt.h>

#include <map>
#include <utility>

#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/format/job_options.h"
#include "producer/format/quantities.h"

namespace drainq::producer::http {
namespace {

Kind kind_of_option(JobOption::Kind kind) {
  using Option = JobOption::Kind;
  static const std::map<Option, Kind> kinds{
      {Option::attempts, Kind::number},   {Option::number, Kind::number},
      {Option::duration, Kind::duration}, {Option::time, Kind::time},
      {Option::key, Kind::key},           {Option::yes_no, Kind::flag},
      {Option::jobs, Kind::list},         {Option::batches, Kind::list},
      {Option::headers, Kind::object},
  };
  return kinds.contains(kind) ? kinds.at(kind) : Kind::text;
}

// The field must have a type that suits the parameter's kind.
void set_field(google::protobuf::Message& body, const Parameter& parameter, std::string_view text) {
  const auto& into = *body.GetReflection();
  const auto* const field = body.GetDescriptor()->FindFieldByName(std::string{parameter.field});
  if (field == nullptr) throw Error{fmt::format("{} has no field to set", parameter.name)};
  if (parameter.kind == Kind::flag && !parse_flag(parameter.name, text)) return;
  if (const auto* const choice = field->real_containing_oneof();
      choice != nullptr && into.HasOneof(body, choice)) {
    throw UsageError{fmt::format("give either {} or {}, not both",
                                 into.GetOneofFieldDescriptor(body, choice)->name(),
                                 parameter.name)};
  }
  switch (parameter.kind) {
    case Kind::flag:
      return into.SetBool(&body, field, true);
    case Kind::number:
    case Kind::cursor:
      return into.SetUInt64(&body, field, parse_number(parameter.name, text));
    case Kind::page_size: {
      const auto parse = [&] { return format::parse_whole_number(text, 1, 1000); };
      return into.SetUInt32(&body, field,
                            static_cast<std::uint32_t>(with_prefix(parameter.name, parse)));
    }
    case Kind::duration:
      return into.SetUInt64(&body, field, parse_duration(text).count());
    case Kind::time:
      return into.SetInt64(&body, field, parse_time(text));
    case Kind::moment:
      return into.SetInt64(&body, field, format::parse_moment(text));
    default:
      if (parameter.kind == Kind::key && text.empty()) {
        throw UsageError{fmt::format("{} must not be empty", parameter.name)};
      }
      if (parameter.kind == Kind::name ||
          (parameter.kind == Kind::name_or_empty && !text.empty())) {
        check_name(parameter.name, text);
      }
      return into.SetString(&body, field, std::string{text});
  }
}

}  // namespace

Parameters operator+(Parameters first, const Parameters& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Parameter required(Parameter parameter) {
  parameter.required = true;
  return parameter;
}

Parameters job_option_parameters(bool for_schedule) {
  Parameters all;
  for (const JobOption& option : job_options) {
    if (for_schedule && !option.on_schedule) continue;
    // Unlike a flag, a parameter cannot be repeated.
    const std::string_view help = option.help.substr(0, option.help.find("; repeatable"));
    all.push_back({option.name, kind_of_option(option.kind), help});
    if (option.kind == JobOption::Kind::when) {
      all.back().words = format::words_of<wire::JobOptions::When>();
    }
  }
  return all;
}

RouteAddress::RouteAddress(const char* text) : end(text) {
  method = take_until(end, ' ');
  path = end;
  start = take_until(end, '{');
  const std::string_view word = take_until(end, '}');
  subject = {.name = word,
             .kind = word == "id" ? Kind::number : Kind::name,
             .field = word == "schedule" ? "name" : word,
             .required = true,
             .in = "path"};
}

Question::Question(const char* text) {
  if (!google::protobuf::TextFormat::ParseFromString(text, &parsed)) {
    throw Error{fmt::format("the question '{}' cannot be read", text)};
  }
}

wire::Request question_of(const Request& request) {
  const Route& route = *request.route;
  wire::Request question = route.question.parsed;
  google::protobuf::Message& body = body_of(question);
  if (!route.address.subject.name.empty()) set_field(body, route.address.subject, request.subject);
  for (const Parameter& parameter : route.parameters) {
    const auto text = request.parameter(parameter.name);
    if (text && !parameter.field.empty()) set_field(body, parameter, *text);
  }
  return question;
}

std::pair<std::uint64_t, std::uint64_t> cursor_of(const Request& request) {
  std::string_view cursor = request.parameter("cursor").value_or("0-0");
  return {parse_number("each half of a cursor", take_until(cursor, '-')),
          parse_number("each half of a cursor", cursor)};
}

Task<Response> ask_and_tell(Backend& backend, Request& request) {
  wire::Request question = question_of(request);
  wire::Reply reply;
  if (request.method == "GET") {
    reply = co_await backend.fetch(request, std::move(question));
  } else {
    reply = co_await backend.ask(request, std::move(question));
  }
  co_return co_await backend.json(body_of(reply));
}

Refused store_refusal(const std::string& store) {
  return {Code::unavailable, store == "standby"
                                 ? "this producer is a standby: another one is active"
                                 : "the store is not ready: " + store};
}

}  // namespace drainq::producer::http
