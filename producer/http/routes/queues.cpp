#include <spdlog/fmt/fmt.h>

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

#include "common/text/text.h"
#include "producer/format/job_options.h"
#include "producer/format/json_output.h"
#include "producer/format/quantities.h"
#include "producer/http/routes/routes.h"

namespace drainq::producer::http {
namespace {

Task<Response> configure_queue(Backend& backend, Request& request, wire::Configure change) {
  check_name("queue", request.subject);
  change.set_queue(std::string{request.subject});
  if (request.flag("each_tenant")) change.set_each_tenant(true);
  if (const auto tenant = request.parameter("tenant")) {
    if (tenant->empty() || change.each_tenant()) {
      throw UsageError{"give either a tenant that is not empty, or each_tenant"};
    }
    change.set_tenant(std::string{*tenant});
  }
  if (const auto breaker = request.parameter("breaker")) {
    if (*breaker != "on" && *breaker != "off") {
      throw UsageError{fmt::format("breaker is on or off, not '{}'", shown(*breaker))};
    }
    change.set_breaker(*breaker == "on");
  }
  wire::Request question;
  *question.mutable_configure() = std::move(change);
  const wire::Reply reply = co_await backend.ask(question);
  co_return co_await backend.json(
      reply, [&](std::string& out) { client::append_json(out, reply.queue()); });
}

Task<Response> set_paused(Backend& backend, Request& request, bool paused) {
  wire::Configure change;
  change.set_paused(paused);
  return configure_queue(backend, request, std::move(change));
}

}  // namespace

Task<Response> pause_queue(Backend& backend, Request& request) {
  return set_paused(backend, request, true);
}

Task<Response> resume_queue(Backend& backend, Request& request) {
  return set_paused(backend, request, false);
}

Task<Response> limit_queue(Backend& backend, Request& request) {
  if (!request.parameter("concurrency") && !request.parameter("rate") &&
      !request.parameter("breaker")) {
    throw UsageError{"give concurrency, rate or breaker; `none` removes a limit"};
  }
  wire::Configure change;
  if (const auto most = request.parameter("concurrency")) {
    constexpr auto highest = std::numeric_limits<std::uint32_t>::max();
    change.set_concurrency(static_cast<std::uint32_t>(
        *most == "none" ? 0 : client::parse_whole_number(*most, 1, highest)));
  }
  if (const auto rate = request.parameter("rate")) {
    change.set_rate(*rate == "none" ? 0 : client::parse_rate(*rate));
  }
  return configure_queue(backend, request, std::move(change));
}

}  // namespace drainq::producer::http
