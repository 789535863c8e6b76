
#include "common/text/text.h"
#include "producer/client/operations.h"
#include "producer/http/route.h"

namespace drainq::producer::http {
namespace {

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

Task<Response> list_batches(Backend& backend, Request& request) {
  wire::Reply reply = co_await backend.fetch(request, question_of(request));
  if (reply.status().store() != "ok" && reply.status().queues().empty()) {
    throw store_refusal(reply.status().store());
  }
  answer::Batches told;
  told.mutable_batches()->Swap(reply.mutable_status()->mutable_batches());
  co_return co_await backend.json(told);
}

Task<Response> get_batch(Backend& backend, Request& request) {
  check_name("batch", request.subject);
  const wire::Request question = request_of(client::batch_lookup(request.subject));
  const auto ended = [](const wire::ResultsPage& page) { return has_ended(page.batch()); };
  const wire::Reply reply = co_await turn_pages(backend, request, question, ended);
  co_return json_response(reply.results().batch());
}

Task<Response> get_results(Backend& backend, Request& request) {
  wire::Request question = question_of(request);
  if (request.flag("unordered")) question.mutable_results()->set_order(wire::Results::FINISHED);
  const auto has_jobs = [](const wire::ResultsPage& page) { return !page.jobs().empty(); };
  const wire::Reply reply = co_await turn_pages(backend, request, question, has_jobs);
  const format::JobFields fields{.payload = question.results().payloads(),
                                 .batch = &reply.results().batch()};
  co_return co_await backend.json(reply.results(), fields);
}

}  // namespace

Routes batches_routes() {
  return {
      {.address = "GET /v1/batches",
       .name = "listBatches",
       .summary = "The newest 100 batches, and up to 100 more that are under way",
       .question = "status { recent_batches: 100 }",
       .handler = list_batches,
       .answer = answer::Batches::descriptor()},
      {.address = "GET /v1/batches/{batch}",
       .name = "getBatch",
       .summary = "Read a batch, or wait until all its jobs are final",
       .parameters = {{"wait", Kind::duration, "How long to wait for that (5m at most)"}},
       .handler = get_batch,
       .answer = wire::Batch::descriptor(),
       .codes = {Code::not_found}},
      {.address = "GET /v1/batches/{batch}/results",
       .name = "getResults",
       .summary = "A page of a batch's final jobs",
       .details = "They come in the order submitted, up to the first that is not final.",
       .parameters = {{"wait", Kind::duration, "With no job to give yet, wait this long for one"},
                      {"unordered", Kind::flag, "In the order in which they finished"},
                      {"failed", Kind::flag, "Only the failed jobs", "only_failed"},
                      {"payloads", Kind::flag, "Add each job's payload", "payloads"},
                      {"cursor", Kind::cursor, page_cursor.help, "cursor"}},
       .question = "results {}",
       .handler = get_results,
       .answer = wire::ResultsPage::descriptor(),
       .codes = {Code::not_found}},
  };
}

}  // namespace drainq::producer::http
