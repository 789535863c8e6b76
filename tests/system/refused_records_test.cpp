#include <string>

#include "common/limits.h"
#include "tests/support/catch.h"
#include "tests/system/keyed_cluster.h"

namespace drainq::test {
namespace {

std::string plain_records(int count) {
  std::string records;
  for (int i = 0; i < count; ++i) records += "{\"payload\":\"a\"}\n";
  return records;
}

std::string record_with(const std::string& options) {
  return R"({"payload":"b",)" + options + "}\n";
}

// Each has options of its own, so that they take several Submits.
std::string records_after_first_job(int count) {
  std::string records;
  for (int i = 0; i < count; ++i) {
    records += record_with(R"("after_jobs":[1],"priority":)" + std::to_string(i));
  }
  return records;
}

std::string refusal_of_file(Cluster& cluster, const std::string& records, const Args& args = {}) {
  cluster.dir.write("jobs.jsonl", records);
  const Finished done = cluster.drainq(join({"submit", "q", "--jsonl", "jobs.jsonl"}, args));
  CHECK(done.exit == 2);
  return done.err;
}

TEST_CASE("nothing is stored of a file with a record that the producer would refuse", "[input]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.submit("other", {"first"});
  const std::string sound = plain_records(17'000) + records_after_first_job(1500);
  const auto refusal = [&](const std::string& options, const Args& args = {}) {
    return refusal_of_file(cluster, sound + record_with(options) + plain_records(5), args);
  };
  CHECK(contains(refusal(R"("after_jobs":[1,999999])"),
                 "jobs.jsonl: line 18501: there is no job 999999"));
  CHECK(contains(refusal(R"("after_batches":["own"])", {"--batch", "own"}),
                 "line 18501: that would close a cycle"));
  CHECK(contains(refusal(R"("max_delay":"1s")"), "line 18501: max_delay goes only with debounce"));
  CHECK(contains(refusal(R"("priority":1)", {"--debounce", "k"}), "line 17001: prerequisites"));
  CHECK(contains(refusal_of_file(cluster, "\n" + record_with(R"("after_batches":["nope"])")),
                 "line 2: there is no batch named 'nope'"));
  CHECK(cluster.queue("q").is_null());

  cluster.submit("q", {"--jsonl", "-"}, records_after_first_job(1500));
  CHECK(cluster.queue("q")["waiting"] == 1500);
}

TEST_CASE("a file's records are judged by the rights of the key", "[input]") {
  KeyedCluster cluster;
  cluster.keygen({"--add", "narrow", "--role", "submitter", "--queues", "q"});
  cluster.serve();
  cluster.submit("q", {"first"});
  cluster.submit("other", {"second"});
  const Args narrow = KeyedCluster::key("narrow");
  const std::string sound = records_after_first_job(1200);
  const std::string refusal =
      refusal_of_file(cluster, sound + record_with(R"("after_jobs":[2])"), narrow);
  CHECK(contains(refusal, "line 1201: "));
  CHECK(contains(refusal, "not for the queue of job 2"));
  cluster.submit("q", join({"--jsonl", "-"}, narrow), sound);
  CHECK(cluster.queue("q")["waiting"] == 1201);
}

TEST_CASE("records that add no job may name prerequisites that have gone", "[input]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.submit("other", {"--batch", "gone", "first"});
  const std::string keyed = record_with(R"("after_jobs":[1],"idempotency_key":"k")");
  const std::string stored = keyed + record_with(R"("after_batches":["gone"])");
  const Args resume{"--batch", "b", "--resume"};
  cluster.submit("q", join({"--jsonl", "-"}, resume), stored);
  REQUIRE(cluster.drainq({"delete", "--batch", "gone", "--yes"}).exit == 0);

  cluster.submit("q", join({"--jsonl", "-"}, resume), stored + plain_records(1));
  cluster.submit("q", {"--jsonl", "-"}, keyed + plain_records(1));
  CHECK(contains(refusal_of_file(cluster, stored + plain_records(17'000) + stored, resume),
                 "line 17004: there is no batch named 'gone'"));
  CHECK(json_lines(cluster.drainq({"list", "--queue", "q", "--json"}).out).size() == 4);
}

TEST_CASE("a pipe's batch ends at a record that the producer refuses", "[input]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.submit("other", {"first"});
  const int sound = GENERATE(2, 1300);
  const std::string rest = GENERATE(records_after_first_job(20), std::string{"not JSON\n"});
  const std::string before = records_after_first_job(sound);
  cluster.dir.write("jobs.jsonl", before + record_with(R"("after_jobs":[999999])") + rest);
  auto& pipe = cluster.start({"sh", "-c", "cat jobs.jsonl | drainq submit q --jsonl - --batch b"});
  CHECK(pipe.wait() == 2);
  CHECK(contains(pipe.err(),
                 "stdin: line " + std::to_string(sound + 1) + ": there is no job 999999"));
  CHECK(contains(pipe.err(), std::to_string(sound) + " jobs were accepted before it, in batch b;"));
  CHECK(cluster.queue("q")["waiting"] == sound);

  cluster.submit("q", {"--jsonl", "-", "--batch", "b", "--resume"}, before + plain_records(3));
  CHECK(cluster.queue("q")["waiting"] == sound + 3);
}

TEST_CASE("run starts nothing of a file with a record that would be refused", "[input]") {
  Cluster cluster;
  cluster.dir.write("jobs.jsonl", plain_records(17'000) + record_with(R"("after_jobs":[999999])"));
  const Finished done = cluster.drainq({"run", "--jsonl", "jobs.jsonl", "--", "touch"});
  CHECK(done.exit == 2);
  CHECK(contains(done.err, "line 17001: there is no job 999999"));
  CHECK(contains(done.err, "0 jobs accepted"));
}

TEST_CASE("too many prerequisites are refused with the cure", "[input]") {
  std::string ids = "1";
  for (std::size_t i = 1; i < limits::prerequisites; ++i) ids += ",1";
  const std::string most = R"("after_jobs":[)" + ids + "]";
  Cluster cluster;
  const std::string too_many = record_with(most + R"(,"after_batches":["b"])");
  CHECK(contains(refusal_of_file(cluster, too_many), "line 1: a job may name 20000"));
  CHECK(contains(cluster.drainq({"submit", "q", "x", "--after-job", ids + ",1"}).err,
                 "wait for the batch"));

  cluster.start_producer();
  cluster.submit("q", {"first"});
  cluster.submit("q", {"--jsonl", "-"}, record_with(most));
  CHECK(cluster.queue("q")["waiting"] == 2);
}

}  // namespace
}  // namespace drainq::test
