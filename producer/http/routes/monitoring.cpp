#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "common/text/time_text.h"
#include "producer/format/json_output.h"
#include "producer/http/metrics.h"
#include "producer/http/routes/routes.h"

namespace drainq::producer::http {
namespace {

// The store's state after the last turn. Throws Refused if the present one seems stuck.
std::string store_state(const Backend& backend) {
  Mailbox::Health health = backend.health();
  if (health.in_turn <= probe_patience) return std::move(health.store);
  throw Refused{
      Code::unavailable,
      fmt::format("the producer's loop has not answered for {}: it may be waiting for its store",
                  format_duration(std::chrono::floor<std::chrono::milliseconds>(health.in_turn)))};
}

Response all_is_well() { return {.body = "{\"status\":\"ok\"}\n"}; }

}  // namespace

Refused store_refusal(const std::string& store) {
  return {Code::unavailable, store == "standby"
                                 ? "this producer is a standby: another one is active"
                                 : "the store is failing: " + store};
}

// A standby, or a producer whose store fails, is healthy: restarting it would not help.
Task<Response> get_health(Backend& backend, Request& request) {
  if (!request.late) store_state(backend);
  co_return all_is_well();
}

Task<Response> get_readiness(Backend& backend, Request& /*request*/) {
  if (const std::string store = store_state(backend); store != "ok") throw store_refusal(store);
  co_return all_is_well();
}

Task<Response> get_status(Backend& backend, Request& request) {
  constexpr std::uint32_t recent = 25;
  wire::Request question;
  wire::Status& status = *question.mutable_status();
  status.set_batch(std::string{request.parameter("batch").value_or("")});
  status.set_queue(std::string{request.parameter("queue").value_or("")});
  if (!status.batch().empty() && !status.queue().empty())
    throw UsageError{"give batch or queue, not both"};
  status.set_tenants(!status.queue().empty() || request.flag("details"));
  if (request.flag("details")) {
    status.set_metrics(true);
    status.set_recent_batches(recent);
    status.set_recent_failures(recent);
  }
  const wire::Reply reply = co_await backend.fetch(request, question);
  const bool with_role = request.flag("details") && backend.sender();
  co_return co_await backend.json(reply, [&](std::string& out) {
    client::append_json(out, reply.status());
    if (!with_role) return;
    out.back() = ',';
    out += fmt::format(R"("role":"{}"}})", backend.sender()->rights.role_name());
  });
}

Task<Response> get_metrics(Backend& backend, Request& request) {
  wire::Request question;
  question.mutable_status()->set_metrics(true);
  wire::Reply reply = co_await backend.fetch(request, question);
  const auto text = std::make_shared<MetricsText>(std::move(*reply.mutable_status()));

  Response response{.type = "text/plain; version=0.0.4; charset=utf-8"};
  if (text->append_part(response.body)) {
    response.more = [text](std::string& out) { return text->append_part(out); };
  }
  co_return response;
}

}  // namespace drainq::producer::http
