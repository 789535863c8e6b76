#include <spdlog/fmt/fmt.h>

#include <cstdint>
#include <string>
#include <utility>

#include "common/limits.h"
#include "producer/client/operations.h"
#include "producer/format/json_output.h"
#include "producer/http/routes/routes.h"

namespace drainq::producer::http {
namespace {

// Asks for no more of the job than `most` bytes of its output, and of its payload.
wire::Request show_job(std::uint64_t id, bool payload, std::size_t most = small_body_bytes) {
  wire::Request question;
  wire::Show& show = *question.mutable_show();
  show.set_id(id);
  show.set_omit_payload(!payload);
  show.set_max_bytes(static_cast<std::uint32_t>(most));
  return question;
}

Task<Response> change_job(Backend& backend, Request& request, wire::Select::Action action) {
  wire::Request show = show_job(parse_number("a job's id", request.subject), false);
  wire::Request question;
  wire::Select& select = *question.mutable_select();
  select.set_action(action);
  select.set_job(show.show().id());
  select.set_once(backend.new_id());
  if (action == wire::Select::RETRY) {
    const std::string_view state = request.parameter("state").value_or("failed");
    select.add_states(state_named(state));
    if (!client::is_final(select.states(0))) {
      throw UsageError{fmt::format("state is failed, cancelled or succeeded, not '{}'", state)};
    }
  }
  const wire::Reply changed = co_await backend.ask(question);
  const wire::Reply now = co_await backend.ask(show);
  Response response;
  response.body = fmt::format("{{\"id\":{},\"state\":\"{}\",\"matched\":{}}}\n", now.job().id(),
                              client::name_of(now.job().state()), changed.selected().matched());
  co_return response;
}

// A long output is asked for only once there is memory for it: thousands may wait for one job.
Task<Response> tell_job(Backend& backend, Request& request, std::uint64_t id) {
  Wait wait{request};
  const bool details = request.flag("details");
  const bool preview = request.flag("preview");

  wire::Reply reply;
  bool held = backend.begin_wait(request, wait, false);
  do {
    const Wait* const holding = held ? &wait : nullptr;
    reply = co_await backend.fetch(request, show_job(id, details), holding);
    held = !client::is_final(reply.job().state()) && backend.begin_wait(request, wait, true);
    if (held) reply.Clear();
  } while (held);
  wait.place.reset();

  static_assert(limits::payload_bytes <= limits::output_bytes);
  for (std::size_t most = medium_body_bytes, had = 0;
       had < most && !preview &&
       (reply.job().output_cut() || (details && reply.job().payload_cut()));
       had = std::exchange(most, limits::output_bytes)) {
    reply.Clear();
    const std::size_t bodies = details ? 2 : 1;
    co_await backend.reserve(request, most, bodies);
    wire::Request question = show_job(id, details, most);
    reply = co_await backend.ask(question);
  }
  co_return co_await backend.json(reply, [&](std::string& out) {
    client::append_json(out, reply.job(), {.payload = details, .details = details});
  });
}

}  // namespace

Task<Response> get_job(Backend& backend, Request& request) {
  return tell_job(backend, request, parse_number("a job's id", request.subject));
}

Task<Response> get_keyed_job(Backend& backend, Request& request) {
  wire::Request lookup = client::key_lookup(request.subject, request.parameter("key").value_or(""));
  const wire::Reply reply = co_await backend.ask(lookup);
  co_return co_await tell_job(backend, request, reply.job().id());
}

Task<Response> retry_job(Backend& backend, Request& request) {
  return change_job(backend, request, wire::Select::RETRY);
}

Task<Response> cancel_job(Backend& backend, Request& request) {
  return change_job(backend, request, wire::Select::CANCEL);
}

}  // namespace drainq::producer::http
