#include <cstdint>
#include <limits>

#include "producer/format/job_options.h"
#include "producer/format/quantities.h"
#include "producer/http/route.h"

namespace drainq::producer::http {
namespace {

Task<Response> limit_queue(Backend& backend, Request& request) {
  if (!request.parameter("concurrency") && !request.parameter("rate") &&
      !request.parameter("breaker")) {
    throw UsageError{"give concurrency, rate or breaker; `none` removes a limit"};
  }
  wire::Request question = question_of(request);
  wire::Configure& change = *question.mutable_configure();
  if (const auto most = request.parameter("concurrency")) {
    constexpr auto highest = std::numeric_limits<std::uint32_t>::max();
    change.set_concurrency(static_cast<std::uint32_t>(
        *most == "none" ? 0 : format::parse_whole_number(*most, 1, highest)));
  }
  if (const auto rate = request.parameter("rate")) {
    change.set_rate(*rate == "none" ? 0 : format::parse_rate(*rate));
  }
  if (const auto breaker = request.parameter("breaker")) {
    change.set_breaker(format::number_among({"off", "on"}, "breaker", *breaker) == 1);
  }
  const wire::Reply reply = co_await backend.ask(request, question);
  co_return co_await backend.json(reply.queue());
}

}  // namespace

Routes queues_routes() {
  const Parameter tenant{"tenant", Kind::key, "Only this tenant of the queue", "tenant"};
  return {
      {.address = "POST /v1/queues/{queue}/pause",
       .name = "pauseQueue",
       .summary = "Start no more of the queue's jobs",
       .parameters = {tenant},
       .question = "configure { paused: true }",
       .answer = wire::Queue::descriptor()},
      {.address = "POST /v1/queues/{queue}/resume",
       .name = "resumeQueue",
       .summary = "End a pause",
       .parameters = {tenant},
       .question = "configure { paused: false }",
       .answer = wire::Queue::descriptor()},
      {.address = "POST /v1/queues/{queue}/limit",
       .name = "limitQueue",
       .summary = "Change the limits that are given",
       .parameters = {tenant,
                      {"each_tenant", Kind::flag,
                       "For every tenant that has no such limit of its own", "each_tenant"},
                      {"concurrency", Kind::text, "Jobs at a time, or `none`"},
                      {"rate", Kind::text, "Jobs a second, a rate such as `30/min`, or `none`"},
                      {.name = "breaker",
                       .help = "Whether the queue waits and probes while nearly every job fails",
                       .words = {"on", "off"}}},
       .question = "configure {}",
       .handler = limit_queue,
       .answer = wire::Queue::descriptor()},
  };
}

}  // namespace drainq::producer::http
