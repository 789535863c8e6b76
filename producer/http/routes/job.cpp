#include <spdlog/fmt/fmt.h>

#include <cstdint>
#include <utility>

#include "common/limits.h"
#include "common/step.h"
#include "producer/client/operations.h"
#include "producer/format/job_options.h"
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
    if (const auto step = request.parameter("from_step")) {
      check_step_name("step", *step);
      select.mutable_from_step()->assign(*step);
    }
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

bool is_cut(const wire::Job& job) {
  return job.output_cut() || job.payload_cut() ||
         std::ranges::any_of(job.steps(),
                             [](const auto& step) { return !step.result_start().empty(); });
}

// A long output is asked for only once there is memory for it: thousands may wait for one job.
Task<Response> tell_job(Backend& backend, Request& request, std::uint64_t id) {
  Wait wait{request};
  const bool details = request.flag("details");
  const bool preview = request.flag("preview");
  const std::uint64_t first_step =
      parse_number("steps_from", request.parameter("steps_from").value_or("0"));
  const auto question = [&](std::size_t most) {
    wire::Request show = show_job(id, details, most);
    show.mutable_show()->set_steps_from(
        static_cast<std::uint32_t>(std::min<std::uint64_t>(first_step, UINT32_MAX)));
    return show;
  };

  wire::Reply reply;
  backend.begin_wait(request, wait, false);
  do {
    reply.Clear();
    reply = co_await backend.fetch(request, question(small_body_bytes), &wait);
  } while (!format::is_final(reply.job().state()) && backend.begin_wait(request, wait, true));
  wait.place.reset();

  static_assert(limits::payload_bytes <= limits::output_bytes);
  for (std::size_t most = medium_body_bytes, had = 0; had < most && !preview && is_cut(reply.job());
       had = std::exchange(most, limits::output_bytes)) {
    reply.Clear();
    const std::size_t bodies = details ? 2 : 1;
    co_await backend.reserve(request, most, bodies);
    reply = co_await backend.ask(request, question(most));
  }
  const format::JobFields fields{.payload = details, .details = details};
  co_return co_await backend.json(reply.job(), fields);
}

Task<Response> signal_job(Backend& backend, Request& request) {
  wire::Request question = question_of(request);
  wire::Signal& signal = *question.mutable_signal();
  check_signal(signal.name(), {});
  const auto once = request.header("Idempotency-Key");
  if (once) format::check_key(*once);
  signal.set_once(once ? std::string{*once} : std::to_string(backend.new_id()));
  std::string value = co_await backend.read_body(request, "a signal's value has 1 MiB at most");
  if (value.size() > limits::step_result_bytes) {
    throw Refused{Code::too_large, "a signal's value has 1 MiB at most"};
  }
  signal.set_value(std::move(value));
  const wire::Reply reply = co_await backend.ask(request, std::move(question));
  co_return json_response(reply.signalled());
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
      {"details", Kind::flag, "Add the payload, the earlier runs and a page of steps"},
      {"steps_from", Kind::number, "With `details`: the number of the first step on that page"},
      {"preview", Kind::flag, "Give only the first 64 KiB of a longer payload or output"}};
  const Parameters signalling{required({"name", Kind::key, "The signal's name", "name"}),
                              {.name = "Idempotency-Key",
                               .kind = Kind::key,
                               .help = "Add nothing if the job has had a signal with this key",
                               .in = "header"}};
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
      {.address = "POST /v1/jobs/{id}/signal",
       .name = "signalJob",
       .summary = "Send a signal to a job that has not ended",
       .parameters = signalling,
       .body = "The signal's value, which may be empty",
       .question = "signal {}",
       .handler = signal_job,
       .answer = wire::Signalled::descriptor(),
       .codes = {Code::not_found, Code::conflict}},
      {.address = "POST /v1/queues/{queue}/signal",
       .name = "signalKeyedJob",
       .summary = "Send a signal to the job that has an idempotency key",
       .parameters = Parameters{required({"key", Kind::key, "The job's idempotency key", "key"})} +
                     signalling,
       .body = "The signal's value, which may be empty",
       .question = "signal {}",
       .handler = signal_job,
       .answer = wire::Signalled::descriptor(),
       .codes = {Code::not_found, Code::conflict}},
      {.address = "POST /v1/jobs/{id}/retry",
       .name = "retryJob",
       .summary = "Give a final job fresh attempts",
       .parameters = {{.name = "state",
                       .help = "Retry the job only if it is in this state [failed]",
                       .words = {"failed", "cancelled", "succeeded"}},
                      {"from_step", Kind::key, "Forget this step and the later ones"}},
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
