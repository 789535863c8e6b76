#include <spdlog/fmt/fmt.h>

#include <cstdint>
#include <string>

#include "common/text/text.h"
#include "producer/format/json_output.h"
#include "producer/http/routes/routes.h"

namespace drainq::producer::http {
namespace {

wire::Request results_of(const Request& request) {
  check_name("batch", request.subject);
  wire::Request question;
  question.mutable_results()->set_batch(std::string{request.subject});
  return question;
}

bool has_ended(const wire::Batch& batch) {
  return batch.sealed() && batch.counts().waiting() + batch.counts().running() == 0;
}

// Turns pages until one is `enough`, or there is no more to read and no more time to wait.
Task<wire::Reply> turn_pages(Backend& backend, Request& request, wire::Request question,
                             bool (*enough)(const wire::ResultsPage&)) {
  Wait wait{request};
  for (bool held = false;;) {
    const Wait* const holding = held ? &wait : nullptr;
    wire::Reply reply = co_await backend.fetch(request, question, holding);
    const wire::ResultsPage& page = reply.results();
    if (page.complete() || enough(page)) co_return reply;
    held = !page.more() && backend.begin_wait(request, wait, true);
    if (!held && (!page.more() || request.peer.has_left())) co_return reply;
    question.mutable_results()->set_cursor(page.cursor());
  }
}

}  // namespace

Task<Response> list_batches(Backend& backend, Request& request) {
  constexpr std::uint32_t newest = 100;
  wire::Request question;
  question.mutable_status()->set_recent_batches(newest);
  const wire::Reply reply = co_await backend.fetch(request, question);
  if (reply.status().store() != "ok" && reply.status().queues().empty()) {
    throw store_refusal(reply.status().store());
  }
  co_return co_await backend.json(reply, [&](std::string& out) {
    append_json_array(out += "{\"batches\":", reply.status().batches(),
                      [&](const wire::Batch& batch) { client::append_json(out, batch); });
    out += '}';
  });
}

// From a cursor past every job there is nothing to read, and no news until the batch ends.
Task<Response> get_batch(Backend& backend, Request& request) {
  wire::Request question = results_of(request);
  question.mutable_results()->set_order(wire::Results::SUBMITTED_SKIPPING);
  question.mutable_results()->set_cursor(std::uint64_t{1} << 61U);
  const auto ended = [](const wire::ResultsPage& page) { return has_ended(page.batch()); };
  const wire::Reply reply = co_await turn_pages(backend, request, question, ended);
  co_return co_await backend.json(
      reply, [&](std::string& out) { client::append_json(out, reply.results().batch()); });
}

Task<Response> get_results(Backend& backend, Request& request) {
  wire::Request question = results_of(request);
  wire::Results& results = *question.mutable_results();
  if (request.flag("unordered")) results.set_order(wire::Results::FINISHED);
  results.set_cursor(request.number("cursor"));
  results.set_only_failed(request.flag("failed"));
  results.set_payloads(request.flag("payloads"));
  const auto has_jobs = [](const wire::ResultsPage& page) { return !page.jobs().empty(); };
  const wire::Reply reply = co_await turn_pages(backend, request, question, has_jobs);

  co_return co_await backend.json(reply, [&](std::string& out) {
    const wire::ResultsPage& page = reply.results();
    client::append_json(out += "{\"batch\":", page.batch());
    append_json_array(out += ",\"jobs\":", page.jobs(), [&](const wire::Job& job) {
      client::append_json(out, job, {.payload = results.payloads(), .batch = &page.batch()});
    });
    out += fmt::format(R"(,"cursor":"{}","more":{},"complete":{}}})", page.cursor(), page.more(),
                       page.complete());
  });
}

}  // namespace drainq::producer::http
