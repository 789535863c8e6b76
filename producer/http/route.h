// A row of the table of routes. Each file routes/NAME.cpp has a function NAME_routes() that gives
// its rows. From them the router serves requests, and openapi.cpp describes the API.
#pragma once

#include <drainq/answers.pb.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "producer/format/json_output.h"
#include "producer/http/backend.h"
#include "producer/http/exchange.h"
#include "producer/http/task.h"

namespace drainq::producer::http {

class Authenticator;

enum class Kind : std::uint8_t {
  text,
  key,   // Text that is not empty.
  name,  // Of a queue, a batch and so on.
  name_or_empty,
  flag,  // `true` or `false`, which is as if it were not given.
  number,
  cursor,     // A number that clients take for text.
  page_size,  // From 1 to 1,000.
  duration,
  time,
  moment,  // A time, a date or a duration ago.
  list,    // Items with commas between them.
  object,  // JSON, with strings for values.
};

struct Parameter {
  std::string_view name;
  Kind kind = Kind::text;
  std::string_view help;
  std::string_view field;          // The field of the route's question that it sets, if any.
  std::vector<std::string> words;  // If it is one of these.
  bool required = false;
  std::string_view in = "query";  // Or "header", or "path".
};

using Parameters = std::vector<Parameter>;

inline const Parameter page_cursor{"cursor", Kind::text, "That of the page before"};

Parameters operator+(Parameters first, const Parameters& second);
Parameter required(Parameter parameter);
Parameters job_option_parameters(bool for_schedule);

// It throws Refused, or UsageError for a bad request.
using Handler = Task<Response>(Backend&, Request&);

// Sends the route's question to the core, and answers with the reply.
Handler ask_and_tell;

// A wire::Request, written in protobuf's text format. Throws Error if that cannot be read.
struct Question {
  Question(const char* text = "");
  wire::Request parsed;
};

// "GET /v1/jobs/{id}", split once so that matching it is quick. The braces stand for the request's
// subject.
struct RouteAddress {
  RouteAddress(const char* text);

  std::string_view method;
  std::string_view path;
  std::string_view start;  // Of the path, up to the braces.
  Parameter subject;       // It has no name if the path has no braces.
  std::string_view end;
};

struct Route {
  enum class Access : std::uint8_t {
    by_role,
    any_role,  // It holds no data.
    open,      // It needs no token either.
    always,    // Likewise, and it is answered even during the stop.
  };

  RouteAddress address;
  std::string_view name;  // For generated clients.
  std::string_view summary;
  std::string_view details;
  Parameters parameters;
  std::string_view body;  // What it must be, if the route takes one.
  Question question;      // The subject sets the field that is named as it is.
  Handler* handler = ask_and_tell;
  const google::protobuf::Descriptor* answer = nullptr;  // Null for plain text.
  std::vector<Code> codes;  // Besides those of every route. 200 is one, unless 201 is listed.
  Access access = Access::by_role;
};

using Routes = std::vector<Route>;

// Finds the request's route, checks its access and its parameters' names, and starts its handler.
// Both throw Refused, or UsageError for a bad request.
Task<Response> start_route(Backend& backend, const Authenticator& authenticator, Request& request);

// The OpenAPI 3.1 document of these routes, with the schemas of their answers.
std::string describe_api(const Routes& routes);

// The question of the request's route, with its subject and its parameters. Throws UsageError.
wire::Request question_of(const Request& request);

// The two numbers of a `cursor` such as "17-90", or zeros without one. Throws UsageError.
std::pair<std::uint64_t, std::uint64_t> cursor_of(const Request& request);

// For a small answer. It takes what format::append_json() does.
Response json_response(const auto&... what) {
  Response response;
  format::append_json(response.body, what...);
  response.body += '\n';
  return response;
}

// For a store that is not "ok".
Refused store_refusal(const std::string& store);

}  // namespace drainq::producer::http
