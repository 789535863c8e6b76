#include <spdlog/fmt/fmt.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "common/text/text.h"
#include "producer/format/job_options.h"
#include "producer/format/json_output.h"
#include "producer/format/operating_json.h"
#include "producer/format/quantities.h"
#include "producer/http/routes/routes.h"

namespace drainq::producer::http {
namespace {

Task<Response> delete_all(Backend& backend, Request& request, wire::Delete order) {
  const char* const kind = order.has_batch() ? "batch" : "queue";
  check_name(kind, request.subject);
  const bool dry_run = request.flag("dry_run");
  if (!request.flag("yes") && !dry_run) {
    throw UsageError{fmt::format(
        "this removes {} {} with its jobs and their results: add yes=true, or dry_run=true to "
        "count them",
        kind, request.subject)};
  }
  Wait wait{request};
  if (!request.parameter("wait")) wait.deadline += limits::hold;

  order.set_action(dry_run ? wire::Delete::COUNT : wire::Delete::BEGIN);
  wire::Request question;
  *question.mutable_deletion() = order;
  wire::Reply begun = co_await backend.ask(question);

  *question.mutable_deletion() = order;
  question.mutable_deletion()->set_action(wire::Delete::AWAIT);
  while (!dry_run && !begun.deletion().complete() && backend.begin_wait(request, wait, false)) {
    const wire::Reply now = co_await backend.fetch(request, question, &wait);
    begun.mutable_deletion()->set_complete(now.deletion().complete());
  }
  co_return co_await backend.json(
      begun, [&](std::string& out) { client::append_json(out, order, begun.deletion()); });
}

}  // namespace

Task<Response> get_failures(Backend& backend, Request& request) {
  wire::Request question;
  wire::Failures& failures = *question.mutable_failures();
  if (const auto queue = request.parameter("queue")) {
    check_name("queue", *queue);
    failures.set_queue(std::string{*queue});
  }
  if (const auto since = request.parameter("since")) {
    failures.set_since(client::parse_moment(*since));
  }
  if (const auto limit = request.parameter("limit")) {
    failures.set_limit(static_cast<std::uint32_t>(client::parse_whole_number(*limit, 1, 1000)));
  }
  const wire::Reply reply = co_await backend.fetch(request, std::move(question));
  co_return co_await backend.json(
      reply, [&](std::string& out) { client::append_json(out, reply.failures()); });
}

Task<Response> get_logs(Backend& backend, Request& request) {
  wire::Request question;
  wire::Logs& logs = *question.mutable_logs();
  logs.set_id(parse_number("a job's id", request.subject));
  std::string_view cursor = request.parameter("cursor").value_or("0-0");
  logs.set_run(parse_number("each half of a cursor", take_until(cursor, '-')));
  logs.set_offset(parse_number("each half of a cursor", cursor));

  Wait wait{request};
  wire::Reply reply;
  bool held = backend.begin_wait(request, wait, false);
  do {
    const Wait* const holding = held ? &wait : nullptr;
    reply = co_await backend.fetch(request, question, holding);
    held = reply.logs().pieces().empty() && !client::is_final(reply.logs().state()) &&
           backend.begin_wait(request, wait, true);
  } while (held);
  wait.place.reset();
  co_return co_await backend.json(
      reply, [&](std::string& out) { client::append_json(out, reply.logs()); });
}

Task<Response> drain_consumers(Backend& backend, Request& request) {
  const std::string consumer{request.parameter("consumer").value_or("")};
  const std::string release{request.parameter("release").value_or("")};
  if (consumer.empty() == release.empty()) {
    throw UsageError{"say which consumers, with one of consumer and release"};
  }
  const bool undo = request.flag("undo");
  Wait wait{request};
  wire::Drain drain;
  release.empty() ? drain.set_consumer(consumer) : drain.set_release(release);
  drain.set_action(undo ? wire::Drain::UNDO : wire::Drain::DRAIN);
  wire::Request question;
  *question.mutable_drain() = drain;
  wire::Reply reply = co_await backend.ask(question);

  drain.set_action(wire::Drain::AWAIT);
  *question.mutable_drain() = drain;
  while (!undo && reply.drain().held() != 0 && backend.begin_wait(request, wait, false)) {
    reply = co_await backend.fetch(request, question, &wait);
  }
  co_return co_await backend.json(
      reply, [&](std::string& out) { client::append_json(out, reply.drain()); });
}

Task<Response> delete_queue(Backend& backend, Request& request) {
  wire::Delete order;
  order.set_queue(std::string{request.subject});
  return delete_all(backend, request, std::move(order));
}

Task<Response> delete_batch(Backend& backend, Request& request) {
  wire::Delete order;
  order.set_batch(std::string{request.subject});
  return delete_all(backend, request, std::move(order));
}

}  // namespace drainq::producer::http
