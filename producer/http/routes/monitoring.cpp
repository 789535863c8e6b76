#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

#include "common/text/time_text.h"
#include "producer/http/route.h"

namespace drainq::producer::http {
namespace {

// The store's state after the last turn. Throws Refused if the present one seems stuck.
std::string store_state(const Backend& backend) {
  Mailbox::Health health = backend.health();
  if (health.in_turn <= probe_timeout) return std::move(health.store);
  throw Refused{
      Code::unavailable,
      fmt::format("the producer's loop has not answered for {}: it may be waiting for its store",
                  format_duration(std::chrono::floor<std::chrono::milliseconds>(health.in_turn)))};
}

Response all_is_well() { return {.body = "{\"status\":\"ok\"}\n"}; }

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
  wire::Request question = question_of(request);
  wire::Status& status = *question.mutable_status();
  if (!status.batch().empty() && !status.queue().empty())
    throw UsageError{"give batch or queue, not both"};
  status.set_tenants(!status.queue().empty() || request.flag("details"));
  if (request.flag("details")) {
    status.set_metrics(true);
    status.set_recent_batches(recent);
    status.set_recent_failures(recent);
  }
  wire::Reply reply = co_await backend.fetch(request, question);
  answer::Status told;
  told.mutable_report()->Swap(reply.mutable_status());
  if (request.flag("details") && request.sender) {
    told.set_role(std::string{request.sender->rights.role_name()});
  }
  co_return co_await backend.json(told);
}

}  // namespace

Routes monitoring_routes() {
  return {
      {.address = "GET /v1/status",
       .name = "getStatus",
       .summary = "Queues and consumers",
       .parameters =
           {{"batch", Kind::name_or_empty, "Only this batch, its queue and that queue's consumers",
             "batch"},
            {"queue", Kind::name_or_empty,
             "Only this queue, with its busiest tenants, and its consumers", "queue"},
            {"details", Kind::flag,
             "Add each queue's totals and busiest tenants, the newest 25 batches and up to 25 more "
             "that are under way, and the 25 failed jobs with the highest ids"}},
       .question = "status {}",
       .handler = get_status,
       .answer = answer::Status::descriptor(),
       .codes = {Code::not_found}},
      {.address = "GET /readyz",
       .name = "getReadiness",
       .summary = "Whether the producer can store jobs",
       .handler = get_readiness,
       .answer = answer::Ok::descriptor(),
       .access = Route::Access::open},
      {.address = "GET /healthz",
       .name = "getHealth",
       .summary = "Whether the producer's loop is turning",
       .handler = get_health,
       .answer = answer::Ok::descriptor(),
       .access = Route::Access::always},
  };
}

}  // namespace drainq::producer::http
