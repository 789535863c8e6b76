// An input that is a duplicate stands for the job that has its key.
#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <string>

#include "tests/unit/lone_producer.h"

namespace drainq::producer {
namespace {

// Job 1 has the key "a", and runs. The batch "both" has a duplicate of it, and then job 3.
class DuplicateScene : public LoneProducer {
 public:
  DuplicateScene()
      : LoneProducer(
            {.consumer_timeout = std::chrono::hours{24}, .keep = std::chrono::seconds{10}}) {
    remote = GENERATE(false, true);
    boot();
    submit("first", "A", "a");
    const auto stored = ask(R"(submit {queue: 'q' batch: 'both' last: true
        parts {payloads: 'again' options {idempotency_key: 'a'}} parts {payloads: 'B'}})");
    REQUIRE(stored.submitted().duplicates() == 1);
  }

  // "index:id:output" for each result, and a full stop if that is all.
  std::string results(const std::string& batch = "both") {
    const wire::ResultsPage page = ask("results {batch: '" + batch + "'}").results();
    std::string text;
    for (const wire::Job& job : page.jobs()) {
      text += fmt::format("{}:{}:{} ", job.index(), job.id(), job.outcome().output());
    }
    return text + (page.complete() ? "." : "");
  }

  void add_reducer() {
    ask(R"(submit {queue: 'q' batch: 'sum' last: true
        parts {payloads: '' options {after_batches: 'both' with_results: true}}})");
  }

  void idle(int seconds) {
    for (; seconds > 0; --seconds) pass(std::chrono::seconds{1});
  }
};

}  // namespace

TEST_CASE("a batch's reader and its reducer wait for a duplicate's job, and get its result",
          "[duplicates]") {
  DuplicateScene scene;
  scene.add_reducer();
  scene.end_job(3);
  CHECK(scene.results().empty());
  CHECK(scene.show(4).blocked_by() == wire::BLOCKER_DEPENDENCY);

  const std::string more(GENERATE(0, 30'000), 'x');
  scene.end_job(1, wire::Run::SUCCEEDED, more);
  CHECK(scene.results() == "0:1:did A" + more + " 1:3:did B .");
  wire::FetchResults fetch;
  fetch.set_job(4);
  fetch.set_lease(scene.held.at(0).token());
  const std::string lines = scene.fetch_results(fetch).lines();
  CHECK(lines.starts_with(R"({"id":1,)"));
  CHECK(lines.find("did A" + more) < lines.find("did B"));

  CHECK(scene.queue().counts().succeeded() == 2);
  CHECK(scene.ask("select {batch: 'both'}").selected().jobs_size() == 1);
  CHECK(scene.show(2).id() == 0);
  CHECK(scene.show(1).dependents().first().empty());
}

TEST_CASE("a duplicate fails with its job, and comes back when either is retried", "[duplicates]") {
  DuplicateScene scene;
  scene.add_reducer();
  scene.end_job(3);
  scene.end_job(1, wire::Run::FAILED_FOR_GOOD);
  CHECK(scene.ask("status {batch: 'both'}").status().batches(0).counts().failed() == 1);
  CHECK(scene.queue().counts().failed() == 1);
  REQUIRE(scene.show(4).state() == wire::STATE_CANCELLED);

  const std::string scope = GENERATE("job: 1", "batch: 'both'");
  CHECK(scene.ask("select {action: RETRY " + scope + "}").selected().matched() == 1);
  CHECK(scene.results().empty());
  scene.end_job(1);
  CHECK(scene.results() == "0:1:did A 1:3:did B .");
  CHECK(scene.show(4).state() == wire::STATE_RUNNING);
}

TEST_CASE("cancelling or deleting a batch leaves a duplicate's job alone", "[duplicates]") {
  DuplicateScene scene;
  scene.end_job(3);
  if (GENERATE(false, true)) {
    scene.ask("deletion {batch: 'both'}");
    scene.settle();
    CHECK(scene.ask("results {batch: 'both'}").refusal().reason() == wire::Refusal::NOT_FOUND);
  } else {
    scene.ask("select {action: CANCEL batch: 'both'}");
    CHECK(scene.results() == "0:1: 1:3:did B .");
  }
  scene.end_job(1, wire::Run::FAILED);
  CHECK(scene.show(1).state() == wire::STATE_WAITING);
}

TEST_CASE("a duplicate keeps its job for as long as its batch, and no longer", "[duplicates]") {
  DuplicateScene scene;
  scene.end_job(1);
  scene.idle(40);
  scene.end_job(3);
  scene.idle(9);
  CHECK(scene.show(1).state() == wire::STATE_SUCCEEDED);
  scene.idle(15);
  CHECK(scene.show(1).id() == 0);
  CHECK(scene.queue().counts().ByteSizeLong() == 0);
}

TEST_CASE("scattered duplicates of finished jobs share their round trips", "[duplicates]") {
  LoneProducer producer{{.sizes = {.row_jobs = 10, .cached_chunk_bytes = 0}}};
  producer.remote = true;
  producer.boot();
  const auto keyed = [](const std::string& name, int jobs, int stride) {
    return LoneProducer::batch(name, "q", jobs, [stride](int index, wire::JobOptions& options) {
      options.set_idempotency_key(std::to_string(index * stride));
    });
  };
  producer.ask(keyed("first", 3000, 1));
  while (!producer.held.empty()) producer.report_held_jobs();
  producer.lose_power(1);
  producer.boot();

  producer.round_trips = 0;
  REQUIRE(producer.ask(keyed("again", 300, 10)).submitted().duplicates() == 300);
  producer.settle();
  CHECK(producer.round_trips < 40);
  CHECK(producer.ask("status {batch: 'again'}").status().batches(0).counts().succeeded() == 300);
}

TEST_CASE("duplicates in more chunks than a turn can load are read in their order",
          "[duplicates][large]") {
  LoneProducer producer{{.sizes = {.cached_chunk_bytes = 0}}};
  producer.remote = true;
  producer.boot();
  constexpr int chunks = 300;
  constexpr int chunk_jobs = 60;
  const auto keyed = [](const std::string& name, int jobs, const auto& number_of) {
    return LoneProducer::batch(name, "unserved", jobs, [&](int index, wire::JobOptions& options) {
      options.set_idempotency_key(std::string(1000, 'k') + std::to_string(number_of(index)));
    });
  };
  for (int chunk = 0; chunk < chunks; ++chunk) {
    producer.ask(keyed("b" + std::to_string(chunk), chunk_jobs,
                       [&](int index) { return (chunk * chunk_jobs) + index; }));
  }

  producer.round_trips = 0;
  const auto again =
      keyed("again", chunks, [](int index) { return index * 7 % chunks * chunk_jobs; });
  REQUIRE(producer.ask(again).submitted().duplicates() == chunks);
  CHECK(producer.round_trips < 30);
}

TEST_CASE("one retry runs a job once, however many of its steps have a duplicate of it",
          "[duplicates]") {
  LoneProducer producer{{.sizes = {.row_jobs = 1, .step_jobs = 1}}};
  producer.boot();
  producer.submit("first", "A", "a");
  producer.report_held_jobs(wire::Run::FAILED_FOR_GOOD);
  producer.ask(LoneProducer::batch(
      "again", "q", 3, [](int, wire::JobOptions& options) { options.set_idempotency_key("a"); }));
  wire::Request retry = LoneProducer::parse("select {action: RETRY batch: 'again' once: 7}");
  for (bool complete = false; !complete;) {
    producer.settle();
    const wire::Selected step = producer.ask(retry).selected();
    producer.settle();
    producer.report_held_jobs(wire::Run::FAILED_FOR_GOOD);
    retry.mutable_select()->set_cursor(step.cursor());
    complete = step.complete();
  }
  CHECK(producer.pushed.size() == 2);
}

TEST_CASE("duplicates share one copy of a large output, which outlasts its job", "[duplicates]") {
  LoneProducer producer;
  producer.remote = GENERATE(false, true);
  producer.boot();
  producer.submit("first", "A", "a");
  producer.ask(LoneProducer::batch(
      "again", "q", 100, [](int, wire::JobOptions& options) { options.set_idempotency_key("a"); }));
  const std::string more(100'000, 'x');
  producer.end_job(1, wire::Run::SUCCEEDED, more);
  producer.settle();
  producer.ask("deletion {batch: 'first'}");
  producer.settle();
  const auto stored_bytes = [&] {
    std::size_t bytes = 0;
    const Changes rows = producer.stored_rows();
    for (const auto& [key, value] : rows.at(index_of(Table::outputs))) {
      bytes += value.value_or("").size();
    }
    return bytes;
  };
  CHECK(stored_bytes() < 2 * more.size());
  CHECK(producer.ask("results {batch: 'again'}").results().jobs(0).outcome().output() ==
        "did A" + more);
  producer.ask("deletion {batch: 'again'}");
  producer.settle();
  CHECK(stored_bytes() == 0);
}

TEST_CASE("a duplicate's failure counts towards its batch's max_failures", "[duplicates]") {
  LoneProducer producer;
  producer.boot();
  producer.submit("first", "A", "a");
  producer.report_held_jobs(wire::Run::FAILED_FOR_GOOD);
  producer.ask(R"(submit {queue: 'q' batch: 'both' last: true max_failures: 1
      parts {payloads: 'A' options {idempotency_key: 'a'}} parts {payloads: 'B'}})");
  producer.settle();
  CHECK(producer.show(3).state() == wire::STATE_CANCELLED);

  const std::string scope = GENERATE("job: 1", "batch: 'both'");
  producer.ask("select {action: RETRY " + scope + "}");
  producer.settle();
  producer.end_job(1);
  producer.settle();
  CHECK(producer.ask("status {batch: 'both'}").status().batches(0).counts().succeeded() == 1);
}

TEST_CASE("retrying a cancelled duplicate retries its job, if that has failed since",
          "[duplicates]") {
  DuplicateScene scene;
  scene.end_job(3);
  scene.ask("select {action: CANCEL batch: 'both'}");
  scene.end_job(1, wire::Run::FAILED_FOR_GOOD);
  CHECK(scene.ask("select {action: RETRY batch: 'both' states: STATE_CANCELLED}")
            .selected()
            .matched() == 1);
  scene.settle();
  scene.end_job(1);
  scene.settle();
  CHECK(scene.ask("status {batch: 'both'}").status().batches(0).counts().succeeded() == 2);
}

TEST_CASE("duplicates with large outputs are ended, read and purged in few round trips",
          "[duplicates]") {
  LoneProducer producer;
  producer.remote = true;
  producer.boot();
  const auto keyed = [](const std::string& name) {
    auto request = LoneProducer::batch(name, "q", 200, [](int index, wire::JobOptions& options) {
      options.set_idempotency_key(std::to_string(index));
    });
    for (auto& part : *request.mutable_submit()->mutable_parts()) {
      if (name == "first") part.set_payloads(0, std::string(17'000, 'x'));
    }
    return request;
  };
  const auto restart = [&] {
    producer.lose_power(1);
    producer.boot();
    producer.round_trips = 0;
  };
  producer.ask(keyed("first"));
  while (!producer.held.empty()) producer.report_held_jobs();
  restart();
  producer.ask(keyed("again"));
  producer.settle();
  CHECK(producer.round_trips < 60);

  restart();
  const int read = producer.ask("results {batch: 'again' order: SUBMITTED}").results().jobs_size();
  CHECK(read > 20);
  CHECK(producer.round_trips < 10);

  restart();
  producer.ask("deletion {batch: 'again'}");
  producer.settle();
  CHECK(producer.round_trips < 60);
}

TEST_CASE("a lone duplicate makes the batch that it names", "[duplicates]") {
  DuplicateScene scene;
  const wire::Submitted stored = scene.submit("D", "again", "a").submitted();
  CHECK(stored.batch() == "D");
  CHECK(stored.id() == 1);
  CHECK(stored.state() == wire::STATE_RUNNING);
  scene.end_job(1);
  CHECK(scene.results("D") == "0:1:did A .");
}

TEST_CASE("a key is free once its job is being deleted, and its duplicates end", "[duplicates]") {
  DuplicateScene scene;
  scene.ask("deletion {batch: 'first'}");
  CHECK(scene.submit("anew", "A", "a").submitted().duplicates() == 0);
  scene.end_job(1, wire::Run::INTERRUPTED);
  scene.settle();
  CHECK(scene.ask("status {batch: 'both'}").status().batches(0).counts().cancelled() == 1);
}

TEST_CASE("a duplicate of a job that waits for its batch is refused", "[duplicates]") {
  LoneProducer producer;
  producer.boot();
  producer.ask("submit {queue: 'q' batch: 'open' parts {payloads: ''}}");
  producer.ask(R"(submit {queue: 'q' batch: 'sum' last: true
      parts {payloads: '' options {after_batches: 'open' idempotency_key: 'sum'}}})");
  const wire::Reply reply = producer.ask(R"(submit {queue: 'q' batch: 'open' first_index: 1
      parts {payloads: '' options {idempotency_key: 'sum'}}})");
  CHECK(reply.refusal().message().starts_with("that would close a cycle"));
}

}  // namespace drainq::producer
