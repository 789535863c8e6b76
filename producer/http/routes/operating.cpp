#include <spdlog/fmt/fmt.h>

#include <string_view>

#include "producer/http/route.h"

namespace drainq::producer::http {
namespace {

Task<Response> delete_all(Backend& backend, Request& request) {
  wire::Delete order = question_of(request).deletion();
  const bool dry_run = request.flag("dry_run");
  if (!request.flag("yes") && !dry_run) {
    throw UsageError{fmt::format(
        "this removes {} {} with its jobs and their results: add yes=true, or dry_run=true to "
        "count them",
        request.route->address.subject.name, request.subject)};
  }
  Wait wait{request};
  if (!request.parameter("wait")) wait.deadline += limits::hold;

  order.set_action(dry_run ? wire::Delete::COUNT : wire::Delete::BEGIN);
  wire::Request question = request_of(order);
  wire::Reply begun = co_await backend.ask(request, question);
  question.mutable_deletion()->set_action(wire::Delete::AWAIT);
  while (!dry_run && !begun.deletion().complete() && backend.begin_wait(request, wait, false)) {
    const wire::Reply now = co_await backend.fetch(request, question, &wait);
    begun.mutable_deletion()->set_complete(now.deletion().complete());
  }
  co_return json_response(order, begun.deletion());
}

Task<Response> get_logs(Backend& backend, Request& request) {
  wire::Request question = question_of(request);
  wire::Logs& logs = *question.mutable_logs();
  const auto [run, offset] = cursor_of(request);
  logs.set_run(run);
  logs.set_offset(offset);

  Wait wait{request};
  wire::Reply reply;
  backend.begin_wait(request, wait, false);
  do {
    reply = co_await backend.fetch(request, question, &wait);
  } while (reply.logs().pieces().empty() && !format::is_final(reply.logs().state()) &&
           backend.begin_wait(request, wait, true));
  wait.place.reset();
  answer::Logs told;
  told.mutable_page()->Swap(reply.mutable_logs());
  told.set_cursor(fmt::format("{}-{}", told.page().run(), told.page().offset()));
  told.set_more(!format::is_final(told.page().state()));
  co_return co_await backend.json(told);
}

Task<Response> drain_consumers(Backend& backend, Request& request) {
  wire::Request question = question_of(request);
  wire::Drain& drain = *question.mutable_drain();
  if (drain.whom_case() == wire::Drain::WHOM_NOT_SET) {
    throw UsageError{"say which consumers, with one of consumer and release"};
  }
  const bool undo = request.flag("undo");
  Wait wait{request};
  if (undo) drain.set_action(wire::Drain::UNDO);
  wire::Reply reply = co_await backend.ask(request, question);

  drain.set_action(wire::Drain::AWAIT);
  while (!undo && reply.drain().held() != 0 && backend.begin_wait(request, wait, false)) {
    reply = co_await backend.fetch(request, question, &wait);
  }
  co_return co_await backend.json(reply.drain());
}

}  // namespace

Routes operating_routes() {
  const Parameters deleting{{"yes", Kind::flag, "Needed, unless `dry_run` is given"},
                            {"dry_run", Kind::flag, "Only count"},
                            {"wait", Kind::duration, "How long to wait for its end [30s]"}};
  const std::string_view how_deleted =
      "It cancels the jobs, waits for running ones to stop, and removes them all, in steps. The "
      "producer carries it through by itself, and refuses submits to it meanwhile. Ask again to "
      "wait on; 404 then means that it is done.";
  return {
      {.address = "GET /v1/failures",
       .name = "listFailures",
       .summary = "The failed jobs, grouped by cause",
       .parameters = {{"queue", Kind::name, "Only the jobs of this queue", "queue"},
                      {"since", Kind::moment, "Only those that failed from then on", "since"},
                      {"limit", Kind::page_size, "How many groups [100]", "limit"}},
       .question = "failures {}",
       .answer = wire::FailureReport::descriptor()},
      {.address = "GET /v1/jobs/{id}/logs",
       .name = "getLogs",
       .summary = "A job's stderr, even while it runs",
       .details = "To follow a job, ask again with `cursor` and `wait` while `more` is true.",
       .parameters = {page_cursor,
                      {"wait", Kind::duration,
                       "With nothing new, wait this long for it or for the job to end"}},
       .question = "logs {}",
       .handler = get_logs,
       .answer = answer::Logs::descriptor(),
       .codes = {Code::not_found}},
      {.address = "POST /v1/drain",
       .name = "drainConsumers",
       .summary = "Take consumers out of service, or let them back",
       .details = "It needs one of `consumer` and `release`. They finish their jobs and get no "
                  "more, until `undo` or their restart.",
       .parameters = {{"consumer", Kind::key, "The consumers of this name", "consumer"},
                      {"release", Kind::key, "Those of this release", "release"},
                      {"undo", Kind::flag, "Let them take jobs again"},
                      {"wait", Kind::duration, "How long to wait for their jobs to end"}},
       .question = "drain { action: DRAIN }",
       .handler = drain_consumers,
       .answer = wire::DrainReport::descriptor(),
       .codes = {Code::not_found}},
      {.address = "POST /v1/queues/{queue}/delete",
       .name = "deleteQueue",
       .summary = "Remove a queue with its jobs and settings",
       .details = how_deleted,
       .parameters = deleting,
       .question = "deletion {}",
       .handler = delete_all,
       .answer = answer::Deletion::descriptor(),
       .codes = {Code::not_found, Code::conflict}},
      {.address = "POST /v1/batches/{batch}/delete",
       .name = "deleteBatch",
       .summary = "Remove a batch with its jobs",
       .details = how_deleted,
       .parameters = deleting,
       .question = "deletion {}",
       .handler = delete_all,
       .answer = answer::Deletion::descriptor(),
       .codes = {Code::not_found}},
  };
}

}  // namespace drainq::producer::http
