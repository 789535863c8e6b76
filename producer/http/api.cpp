#include "producer/http/api.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "common/ids.h"
#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/format/job_options.h"
#include "producer/format/json_output.h"
#include "producer/http/assets.h"
#include "producer/http/metrics.h"

namespace drainq::producer::http {
namespace {

std::string shown(std::string_view text) { return printable(text, limits::name_bytes); }

// What stands for the "*" of `pattern`, if `route` fits it.
std::optional<std::string_view> match_route(std::string_view route, std::string_view pattern) {
  const std::string_view before = take_until(pattern, '*');
  if (!route.starts_with(before)) return std::nullopt;
  route.remove_prefix(before.size());
  const std::string_view part = route.substr(0, route.find('/'));
  if (route.substr(part.size()) != pattern) return std::nullopt;
  return part;
}

// A misspelt or repeated parameter is an error: ignoring it would silently do something else.
void check_query(const Request& request, std::span<const std::string_view> known) {
  std::set<std::string_view> seen;
  for (const auto& [name, value] : request.query) {
    if (std::ranges::find(known, name) == known.end()) {
      std::string names;
      for (const std::string_view each : known) names.append(names.empty() ? "" : ", ") += each;
      throw UsageError{fmt::format("unknown parameter '{}'; this route takes {}", shown(name),
                                   names.empty() ? "none" : names)};
    }
    if (!seen.insert(name).second) throw UsageError{fmt::format("{} is given twice", name)};
  }
}

void check_query(const Request& request, std::initializer_list<std::string_view> known) {
  check_query(request, std::span{known.begin(), known.size()});
}

std::string_view parameter(const Request& request, std::string_view name,
                           std::string_view otherwise) {
  const auto found = std::ranges::find(request.query, name, &Fields::value_type::first);
  return found == request.query.end() ? otherwise : std::string_view{found->second};
}

bool flag_parameter(const Request& request, std::string_view name) {
  const std::string_view value = parameter(request, name, "false");
  if (value != "true" && value != "false") {
    throw UsageError{fmt::format("{} is true or false, not '{}'", name, shown(value))};
  }
  return value == "true";
}

wire::State state_named(std::string_view name) {
  for (const auto state : {wire::STATE_FAILED, wire::STATE_CANCELLED, wire::STATE_SUCCEEDED}) {
    if (client::name_of(state) == name) return state;
  }
  throw UsageError{fmt::format("state is failed, cancelled or succeeded, not '{}'", shown(name))};
}

wire::JobOptions options_of(const Request& request) {
  check_query(request, client::job_option_names);
  wire::JobOptions options;
  for (const auto& [name, value] : request.query) client::set_job_option(options, name, value);
  if (const auto key = request.header("Idempotency-Key")) {
    if (parameter(request, "idempotency_key", *key) != *key) {
      throw UsageError{"the Idempotency-Key header and the idempotency_key parameter differ"};
    }
    client::set_job_option(options, "idempotency_key", *key);
  }
  return options;
}

void check_payload_size(std::size_t bytes) {
  if (bytes <= limits::payload_bytes) return;
  throw Refused{Code::too_large,
                fmt::format("a payload has {} MiB at most; store the data elsewhere and submit its "
                            "address",
                            limits::payload_bytes / limits::mib)};
}

// Asks for no more of a job than fits a small body.
wire::Show brief_show(std::string_view id) {
  const auto number = parse_number(id);
  if (!number) throw UsageError{fmt::format("a job's id is a number, not '{}'", shown(id))};
  wire::Show show;
  show.set_id(*number);
  show.set_omit_payload(true);
  show.set_max_bytes(small_body_bytes);
  return show;
}

Response asset_response(const Asset& asset) {
  return {.body = std::string{asset.bytes},
          .type = asset.type,
          .headers = {{"Content-Security-Policy",
                       "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                       "connect-src 'self'; base-uri 'none'; form-action 'none'; "
                       "frame-ancestors 'none'; require-trusted-types-for 'script'"}}};
}

}  // namespace

Api::Api(zmq::context_t& context, const HttpOptions& options, std::stop_token stopping,
         const std::stop_token& stopped)
    : guard_(options), core_(context, stopped), stopping_(std::move(stopping)), stopped_(stopped) {}

Response Api::respond(const Request& request, bool late) {
  const std::string route = fmt::format("{} {}", request.method, request.path);
  if (route == "GET /healthz") return health(late);
  if (late) throw Refused{Code::unavailable, "the producer is stopping"};
  if (route == "GET /readyz") return readiness();

  // These hold no data, and the page must load in order to ask for the token.
  const auto asset = std::ranges::find(assets(), request.path, &Asset::path);
  if (request.method == "GET" && asset != assets().end()) return asset_response(*asset);

  guard_.check(request);
  if (const auto queue = match_route(route, "POST /v1/queues/*/jobs"))
    return submit(request, *queue);
  if (const auto id = match_route(route, "GET /v1/jobs/*")) return job(request, *id);
  if (const auto id = match_route(route, "POST /v1/jobs/*/retry")) {
    return change(request, *id, wire::Select::RETRY);
  }
  if (const auto id = match_route(route, "POST /v1/jobs/*/cancel")) {
    return change(request, *id, wire::Select::CANCEL);
  }
  if (route == "GET /v1/status") return status(request);
  if (route == "GET /metrics") return metrics();
  throw Refused{Code::not_found,
                fmt::format("there is no route {}; /openapi.json lists them", shown(route))};
}

// A standby, or a producer whose store fails, is healthy: restarting it would not help.
Response Api::health(bool late) {
  if (!late) ask({}, probe_patience);
  return {.body = "{\"status\":\"ok\"}\n"};
}

Response Api::readiness() {
  const std::string store = ask({}, probe_patience).store();
  if (store == "ok") return {.body = "{\"status\":\"ok\"}\n"};
  throw Refused{Code::unavailable, store == "standby"
                                       ? "this producer is a standby: another one is active"
                                       : "the store is failing: " + store};
}

Response Api::metrics() {
  wire::Status question;
  question.set_metrics(true);
  return {.body = render_metrics(ask(question, core_patience)),
          .type = "text/plain; version=0.0.4; charset=utf-8"};
}

Response Api::status(const Request& request) {
  constexpr std::uint32_t recent = 25;
  check_query(request, {"batch", "details"});
  wire::Status question;
  question.set_batch(std::string{parameter(request, "batch", "")});
  if (flag_parameter(request, "details")) {
    question.set_metrics(true);
    question.set_recent_batches(recent);
    question.set_recent_failures(recent);
  }
  Response response;
  client::append_json(response.body, ask(question, core_patience));
  response.body += '\n';
  return response;
}

Response Api::submit(const Request& request, std::string_view queue) {
  check_name("queue", queue);
  check_payload_size(request.body_bytes.value_or(0));

  const std::uint64_t submitter = random_id();
  const std::string batch = fmt::format("http-{:016x}", submitter);
  Quota::Share memory;
  wire::Request message;
  wire::Submit& submit = *message.mutable_submit();
  submit.set_queue(std::string{queue});
  submit.set_batch(batch);
  submit.set_submitter(submitter);
  submit.set_last(true);
  wire::Submit::Part& part = *submit.add_parts();
  *part.mutable_options() = options_of(request);

  // Memory is reserved only for a client that has shown that it is sending. A chunked body counts
  // as medium until it outgrows that.
  std::string& payload = *part.add_payloads();
  std::size_t room = small_body_bytes;
  request.read_body([&](std::string_view piece) {
    const std::size_t size = payload.size() + piece.size();
    check_payload_size(size);
    if (size > room) {
      room = request.body_bytes.value_or(size <= medium_body_bytes ? medium_body_bytes
                                                                   : limits::payload_bytes);
      memory.reset();
      memory = reserve_memory(room);
      payload.reserve(room);
    }
    payload += piece;
  });

  const wire::Submitted stored = core_.call(std::move(message)).submitted();
  // The address is relative, so that it holds behind a proxy that adds a prefix.
  return {.code = stored.batch() == batch ? Code::created : Code::ok,
          .body = fmt::format("{{\"id\":{},\"batch\":\"{}\"}}\n", stored.id(), stored.batch()),
          .headers = {{"Location", fmt::format("../../jobs/{}", stored.id())}}};
}

Response Api::job(const Request& request, std::string_view id) {
  check_query(request, {"wait", "details", "preview"});
  const std::chrono::milliseconds wait = parse_duration(parameter(request, "wait", "0"));
  const bool details = flag_parameter(request, "details");
  const bool preview = flag_parameter(request, "preview");

  wire::Show show = brief_show(id);
  show.set_omit_payload(!details);
  wire::Job found = await_final(request, show, std::min<std::chrono::milliseconds>(wait, max_wait));

  Response response;
  static_assert(limits::payload_bytes <= limits::output_bytes);
  for (const std::size_t most : {medium_body_bytes, limits::output_bytes}) {
    if (preview || !(found.output_cut() || (details && found.payload_cut()))) break;
    found = wire::Job{};
    response.memory.reset();
    response.memory = reserve_memory(most, details ? 2 : 1);
    show.set_max_bytes(static_cast<std::uint32_t>(most));
    found = ask(show);
  }
  client::append_json(response.body, found, {.payload = details, .details = details});
  response.body += '\n';
  return response;
}

Response Api::change(const Request& request, std::string_view id, wire::Select::Action action) {
  const wire::Show show = brief_show(id);
  wire::Request message;
  wire::Select& select = *message.mutable_select();
  select.set_action(action);
  select.set_job(show.id());
  if (action == wire::Select::RETRY) {
    check_query(request, {"state"});
    select.add_states(state_named(parameter(request, "state", "failed")));
  } else {
    check_query(request, {});
  }
  const std::uint64_t matched = core_.call(std::move(message)).selected().matched();
  return {.body = fmt::format("{{\"id\":{},\"state\":\"{}\",\"matched\":{}}}\n", show.id(),
                              client::name_of(ask(show).state()), matched)};
}

wire::StatusReport Api::ask(const wire::Status& status, std::chrono::milliseconds patience) {
  wire::Request message;
  *message.mutable_status() = status;
  return std::move(*core_.call(std::move(message), patience).mutable_status());
}

wire::Job Api::ask(const wire::Show& show) {
  wire::Request message;
  *message.mutable_show() = show;
  return std::move(*core_.call(std::move(message)).mutable_job());
}

// The core answers as soon as the job is final. It is asked to hold the request only briefly, so
// that nothing is left behind there when the client leaves or the producer stops.
wire::Job Api::await_final(const Request& request, wire::Show show,
                           std::chrono::milliseconds wait) {
  const auto deadline = std::chrono::steady_clock::now() + wait;
  wire::Job found = ask(show);
  Quota::Share place;
  while (!client::is_final(found.state()) && !stopping_.stop_requested()) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    if (left.count() <= 0 || request.client_left()) break;
    if (!place) place = waits_.take(1);
    if (!place) {
      throw Refused{Code::unavailable,
                    fmt::format("{} requests are waiting for jobs already; try again shortly, or "
                                "without `wait`",
                                max_waits)};
    }
    show.set_hold_ms(static_cast<std::uint32_t>(std::min(left, 2 * glance).count()));
    found = ask(show);
  }
  return found;
}

Quota::Share Api::reserve_memory(std::size_t bytes_each, std::size_t bodies) {
  Quota& pool = bytes_each <= medium_body_bytes ? medium_memory_ : large_memory_;
  Quota::Share share = pool.take(bytes_each * bodies, memory_patience, stopped_);
  if (!share) {
    throw Refused{Code::unavailable, "too many large bodies are under way; try again shortly"};
  }
  return share;
}

}  // namespace drainq::producer::http
