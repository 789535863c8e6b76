#include <cstdint>
#include <filesystem>
#include <string>

#include "common/limits.h"
#include "tests/system/scenario.h"

namespace drainq::test {
namespace {

// A sanitizer makes everything several times slower, and memory cannot be judged under one.
const int backlog_jobs = sanitized ? 50'000 : 1'000'000;

void check_bounded_memory(Process& producer) {
  if (!sanitized) CHECK(producer.peak_memory() < 48 * limits::mib);
}

// In several batches: on a busy machine a single one would take so long as to look hung.
template <class RecordOf>
void submit_backlog(Cluster& cluster, RecordOf record_of, const std::string& queue = "q") {
  constexpr int batches = 10;
  std::string records;
  for (int job = 0; job < backlog_jobs; ++job) {
    records += record_of(job) + '\n';
    if ((job + 1) % (backlog_jobs / batches) != 0) continue;
    cluster.submit(queue, {"--jsonl", "-"}, records);
    records.clear();
  }
}

std::uintmax_t bytes_in_folder(const std::filesystem::path& folder) {
  std::uintmax_t bytes = 0;
  for (const auto& file : std::filesystem::directory_iterator{folder}) bytes += file.file_size();
  return bytes;
}

bool holds_no_jobs(const Json& queue) {
  return queue.is_null() ||
         (queue.at("waiting") == 0 && queue.at("running") == 0 && queue.at("succeeded") == 0);
}

}  // namespace

TEST_CASE("a million delayed jobs take little memory and do not hold up an urgent one",
          "[backlog][large]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_consumer({"q", "--echo"});
  // Each has a time of its own, so that they cannot be kept as one range.
  submit_backlog(cluster, [](int job) {
    return R"({"payload":"later","delay":")" + std::to_string(3600 + job) + "s\"}";
  });

  for (const bool restarted : {false, true}) {
    if (restarted) cluster.restart_producer(SIGKILL);
    CHECK(cluster.drainq({"submit", "q", "urgent", "--wait"}).out == "urgent");
    CHECK(cluster.queue("q").at("waiting") == backlog_jobs);
    check_bounded_memory(cluster.producer());
  }
}

TEST_CASE("a million groups take little memory", "[backlog][large]") {
  Cluster cluster;
  cluster.start_producer();
  submit_backlog(cluster, [](int job) {
    return R"({"payload":"first","group":"g)" + std::to_string(job) + "\"}";
  });
  CHECK(cluster.queue("q").at("waiting") == backlog_jobs);
  check_bounded_memory(cluster.producer());

  cluster.restart_producer(SIGKILL);
  const auto follower = cluster.submit("q", {"second", "--group", "g1000", "--priority", "1"});
  cluster.start_consumer({"q", "--echo"});
  CHECK(cluster.wait_for_results(follower).at(0).at("output") == "second");
  CHECK(cluster.queue("q").at("succeeded") > 1000);
  check_bounded_memory(cluster.producer());
}

TEST_CASE("purging a million old jobs under load takes no consumer for dead", "[backlog][large]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  auto& old_consumer = cluster.start_consumer({"old", "--echo"});
  // Keys and groups cost the most to purge, so one stretch of jobs in four has both.
  const auto record_of = [](int job) -> std::string {
    if (job / 5000 % 4 != 0) return R"({"payload":"plain"})";
    const auto name = std::to_string(job);
    return R"({"payload":"rich","idempotency_key":"k)" + name + R"(","group":"g)" + name + "\"}";
  };
  submit_backlog(cluster, record_of, "old");
  REQUIRE(eventually([&] { return cluster.queue("old").at("succeeded") == backlog_jobs; }));
  // Batches are purged in the order they ended, so when this one has gone the million have too.
  REQUIRE(cluster.drainq({"submit", "old", "last", "--wait"}).exit == 0);
  CHECK(old_consumer.stop() == 0);
  check_bounded_memory(cluster.producer());

  cluster.start_shell_consumer("q", note_start + gate.pass() + answer_twice);
  cluster.start_consumer({"load", "--echo"});
  auto& load = cluster.start({"drainq", "submit", "load"}, {.input_pipe = true});
  cluster.submit("q", {"1", "--batch", "held"});
  gate.wait_for_arrivals(1);
  start_bystander(cluster);

  cluster.producer().stop();
  cluster.start_producer(join(with_brief_timeout, {"--keep", "1ms"}));
  REQUIRE(eventually([&] {
    load.write(numbered_lines(1, 1000));
    return holds_no_jobs(cluster.queue("old"));
  }));
  // Finished jobs are purged at once, so they cannot be counted or shown.
  load.close_input();
  CHECK(load.wait() == 0);
  REQUIRE(eventually([&] { return holds_no_jobs(cluster.queue("load")); }));

  const auto running = json_lines(cluster.drainq({"list", "--batch", "held", "--json"}).out);
  CHECK(cluster.show(running.at(0).at("id")).at("crashes") == 0);
  gate.open();
  REQUIRE(eventually([&] { return holds_no_jobs(cluster.queue("q")); }));
  CHECK(cluster.dir.lines("starts").size() == 1);
}

TEST_CASE("disk use levels off while a million jobs expire around one that is kept",
          "[backlog][large]") {
  constexpr int rounds = 10;
  Cluster cluster;
  cluster.start_producer({"--keep", "1ms"});
  cluster.start_consumer({"kept", "--", "false"});
  cluster.start_consumer({"q", "--echo"});
  // The job that waits keeps its batch, and with it the failed one.
  const auto kept = cluster.submit("kept", {"--jsonl", "-", "--attempts", "1"},
                                   "{\"payload\":1}\n{\"payload\":2,\"delay\":\"1d\"}\n");
  REQUIRE(eventually([&] { return cluster.queue("kept").at("failed") == 1; }));

  std::string input;
  for (int job = 0; job < backlog_jobs / rounds; ++job) input += std::string(49, 'x') + '\n';
  std::uintmax_t early = 0;
  for (int round = 1; round <= rounds; ++round) {
    cluster.submit("q", {}, input);
    REQUIRE(eventually([&] { return holds_no_jobs(cluster.queue("q")); }));
    if (round == 3) early = bytes_in_folder(cluster.dir / "data");
  }
  CHECK(bytes_in_folder(cluster.dir / "data") < early * 2);
  CHECK(cluster.results(kept).at(0).at("state") == "failed");
}

}  // namespace drainq::test
