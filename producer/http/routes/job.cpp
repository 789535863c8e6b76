#include <spdlog/fmt/fmt.h>

#include <cstdint>
#include <utility>

#include "common/limits.h"
#include "producer/client/operations.h"
#include "producer/http/route.h"

namespace drainq::producer::http {
namespace {

// Asks for no more of the job than `most` bytes of its output, and of its payload.
wire::Request show_job(std::uint64_t id, bool payload, std::size_t most = small_body_bytes) {
  wire::Show show = client::job_lookup(id, most);
  show.set_omit_payload(!payload);
  return request_of(std::move(show));
}

template <wire::Select::Action action>
Task<Response> change_job(Backend& backend, Request& request) {
  wire::Select select;
  select.set_action(action);
  select.set_job(parse_number("a job's id", request.subject));
  select.set_once(backend.new_id());
  if (action == wire::Select::RETRY) {
    const std::string_view state = request.parameter("state").value_or("failed");
    select.add_states(format::value_named<wire::State>("state", state));
    if (!format::is_final(select.states(0))) {
      throw UsageError{fmt::format("state is failed, cancelled or succeeded, not '{}'", state)};
    }
  }
  const wire::Reply changed = co_await backend.ask(request, request_of(select));
  const wire::Reply now = co_await backend.ask(request, show_job(select.job(), false));
  answer::JobChange told;
  told.set_id(now.job().id());
  told.set_state(now.job().state());
  told.set_matched(changed.selected().matched());
  co_return json_response(told);
}

// A long output is asked for only once there is memory for it: thousands may wait for one job.
Task<Response> tell_job(Backend& backend, Request& request, std::uint64_t id) {
  Wait wait{request};
  const bool details = request.flag("details");
  const bool preview = request.flag("preview");

  wire::Reply reply;
  backend.begin_wait(request, wait, false);
  do {
    reply.Clear();
    reply = co_await backend.fetch(request, show_job(id, details), &wait);
  } while (!format::is_final(reply.job().state()) && backend.begin_wait(request, wait, true));
  wait.place.reset();

  static_assert(limits::payload_bytes <= limits::output_bytes);
  for (std::size_t most = medium_body_bytes, had = 0;
       had < most && !preview &&
       (reply.job().output_cut() || (details && reply.job().payload_cut()));
       had = std::exchange(most, limits::output_bytes)) {
    reply.Clear();
    const std::size_t bodies = details ? 2 : 1;
    co_await backend.reserve(request, most, bodies);
    reply = co_await backend.ask(request, show_job(id, details, most));
  }
  const format::JobFields fields{.payload = details, .details = details};
  co_return co_await backend.json(reply.job(), fields);
}

Task<Response> get_job(Backend& backend, Request& request) {
  return tell_job(backend, request, parse_number("a job's id", request.subject));
}

Task<Response> get_keyed_job(Backend& backend, Request& request) {
  const auto lookup = client::key_lookup(request.subject, request.parameter("key").value_or(""));
  const wire::Reply reply = co_await backend.ask(request, request_of(lookup));
  co_return co_await tell_job(backend, request, reply.job().id());
}

}  // namespace

Routes job_routes() {
  const Parameters reading{
      {"wait", Kind::duration,
       "Answer when the job is final, when this has passed (5m at most) or when the producer "
       "stops"},
      {"details", Kind::flag, "Add the payload and the earlier runs"},
      {"preview", Kind::flag, "Give only the first 64 KiB of a longer payload or output"}};
  return {
      {.address = "GET /v1/jobs/{id}",
       .name = "getJob",
       .summary = "Read a job, or wait until it is final",
       .parameters = reading,
       .handler = get_job,
       .answer = wire::Job::descriptor(),
       .codes = {Code::not_found}},
      {.address = "GET /v1/queues/{queue}/job",
       .name = "getKeyedJob",
       .summary = "Read the job that has an idempotency key, or wait until it is final",
       .parameters = Parameters{required({"key", Kind::key, "The idempotency key"})} + reading,
       .handler = get_keyed_job,
       .answer = wire::Job::descriptor(),
       .codes = {Code::not_found}},
      {.address = "POST /v1/jobs/{id}/retry",
       .name = "retryJob",
       .summary = "Give a final job fresh attempts",
       .parameters = {{.name = "state",
                       .help = "Retry the job only if it is in this state [failed]",
                       .words = {"failed", "cancelled", "succeeded"}}},
       .handler = change_job<wire::Select::RETRY>,
       .answer = answer::JobChange::descriptor(),
       .codes = {Code::not_found, Code::conflict}},
      {.address = "POST /v1/jobs/{id}/cancel",
       .name = "cancelJob",
       .summary = "Cancel a waiting job, or stop a running one",
       .handler = change_job<wire::Select::CANCEL>,
       .answer = answer::JobChange::descriptor(),
       .codes = {Code::not_found}},
  };
}

}  // namespace drainq::producer::http
