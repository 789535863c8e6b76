#include <string>
#include <vector>

#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {
namespace {

// Runs each payload as shell commands, with the job's line in $line and its id in $id.
constexpr const char* obedient_handler = R"sh(
say() { printf '{"id":%s,%s}\n' "$id" "$1"; }
echo $$ >> starts
echo '{"ready":true}'
while read -r line; do
  id=${line#*:}; id=${id%%,*}
  step=${line#*'"payload":"'}; step=${step%%'"'*}
  . "./$step"
done
echo bye > ended
)sh";

struct PersistentCluster : Cluster {
  PersistentCluster() {
    start_producer();
    dir.write("fine", R"(say '"output":"ok"')");
  }

  Process& start_handler(const std::string& prelude = {}, const Args& options = {}) {
    dir.write("handler", prelude + obedient_handler);
    return start_consumer(join(join({"q", "--persistent"}, options), {"--", "sh", "handler"}));
  }

  Json obey(const std::string& script, const Args& options = {"--attempts", "1"}) {
    dir.write("step", script);
    return wait_for_results(submit("q", join({"step"}, options))).at(0);
  }

  Json plain_job() { return wait_for_results(submit("q", {"fine", "--attempts", "1"})).at(0); }
};

TEST_CASE("one persistent process answers job after job, and exits at the end of its input",
          "[handlers]") {
  PersistentCluster cluster;
  auto& consumer = cluster.start_handler("echo banner");
  CHECK(cluster.obey(R"(say '"output":{"n":12345678901234567890123}')")["output"] ==
        R"({"n":12345678901234567890123})");
  CHECK(cluster.obey(R"(say '"output_base64":"/wA=","error":null')")["output_base64"] == "/wA=");

  const Json refused =
      cluster.obey(R"(echo why >&2; say '"error":"bad","retry":false')", {"--attempts", "5"});
  CHECK(refused["error"] == "bad");
  CHECK(refused["stderr"] == "why\n");
  CHECK(refused["attempts"] == 1);

  CHECK(cluster.obey(R"(printf 'stray \033[0m\n{"level":1}\n'; . ./fine)")["output"] == "ok");
  CHECK(cluster.obey(R"(echo "$line"; echo "got $line"; echo '{"level":1,"error":"logged"}'
                        say '"progress":null'; . ./fine)")["output"] == "ok");
  CHECK(contains(consumer.err(), "banner"));
  CHECK(contains(consumer.err(), "not an answer: stray"));
  CHECK_FALSE(contains(consumer.err(), "\033"));

  CHECK(consumer.stop() == 0);
  CHECK(cluster.dir.lines("starts").size() == 1);
  CHECK(cluster.dir.read("ended") == "bye\n");
}

TEST_CASE("a member that has no effect is named once, and a job's log lines have its id",
          "[handlers]") {
  PersistentCluster cluster;
  auto& consumer = cluster.start_handler();
  for (int round = 0; round < 2; ++round) {
    const Json job =
        cluster.obey(R"(echo hello >&2; say '"error":"x","retry":0,"retry_after":60')");
    CHECK(job["error"] == "x");
    consumer.wait_for_log("job " + job["id"].dump() + " of q: hello");
  }
  for (const std::string member : {R"("retry_after")", R"("retry")"}) {
    const std::string log = consumer.err();
    REQUIRE(contains(log, member));
    CHECK(log.find(member) == log.rfind(member));
  }
}

TEST_CASE("a handler is told its job's batch, group and last attempt", "[handlers]") {
  PersistentCluster cluster;
  cluster.start_handler();
  cluster.obey(R"(printf %s "$line" > line; . ./fine)", {"--batch", "one", "--attempts", "3"});
  const Json line = Json::parse(cluster.dir.read("line"));
  CHECK(line.at("batch") == "one");
  CHECK(line.at("group").is_null());
  CHECK(line.at("max_attempts") == 3);

  cluster.start_shell_consumer("commands", "echo $DRAINQ_BATCH/$DRAINQ_GROUP/$DRAINQ_MAX_ATTEMPTS");
  cluster.submit("commands", {"x", "--batch", "two", "--group", "g h"});
  CHECK(cluster.wait_for_results("two").at(0)["output"] == "two/g h/10\n");
}

TEST_CASE("stray prints and reads do not reach a persistent handler's channel", "[handlers]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.dir.write("handler.py", R"(
import json, os, socket, subprocess
channel = socket.socket(fileno=int(os.environ["DRAINQ_FD"])).makefile("rw")
print('{"ready":true}', file=channel, flush=True)
for line in channel:
    job = json.loads(line)
    print("working", end="", flush=True)
    stolen = subprocess.check_output("cat")
    print(json.dumps({"id": job["id"], "output": [len(job["payload"]), len(stolen)]}), file=channel, flush=True)
open("ended", "w").write("bye")
)");
  auto& consumer =
      cluster.start_consumer({"q", "--persistent", "--channel", "--", "python3", "handler.py"});
  const auto jobs = cluster.wait_for_results(
      cluster.submit("q", {"--attempts", "1"}, "a\n" + std::string(1'000'000, 'b') + "\n"));
  REQUIRE(jobs.size() == 2);
  CHECK(jobs[0]["output"] == "[1,0]");
  CHECK(jobs[1]["output"] == "[1000000,0]");
  CHECK(consumer.stop() == 0);
  CHECK(contains(consumer.err(), "job 1 of q: working"));
  CHECK(cluster.dir.read("ended") == "bye");
}

TEST_CASE("a persistent process that misbehaves fails one attempt and is replaced", "[handlers]") {
  PersistentCluster cluster;
  cluster.start_handler();
  const std::vector<std::vector<std::string>> faults{
      {"echo oops >&2; exit 7", "died: exit status 7: oops", "1h"},
      {R"(id=987654; say '"output":""')", "wrong id: 987654", "1h"},
      {R"(say '"output":[-Infinity,NaN]')", R"(its "output" has NaN)", "1h"},
      {"printf working...; . ./fine", "on a line of its own", "1h"},
      {R"(echo "{'id': $id, 'output': 1}")", "cannot be read", "1h"},
      {R"(say '"result":1')", R"(neither "output" nor "error")", "1h"},
      {R"(echo '{"output":1}')", R"(lacks the job's "id")", "1h"},
      {"cat /dev/zero", "line that is over the limit", "1h"},
      {R"sh(say "\"checkpoint\":\"$(head -c 1048577 /dev/zero | tr '\0' x)\"")sh",
       "checkpoint is over", "1h"},
      {"exec sleep 600", "timed out", "200ms"}};
  for (const auto& fault : faults) {
    const Json job = cluster.obey(fault[0], {"--attempts", "1", "--job-timeout", fault[2]});
    INFO(job.dump());
    CHECK(contains(job.value("error", ""), fault[1]));
    CHECK(cluster.plain_job()["output"] == "ok");
  }
  CHECK(cluster.dir.lines("starts").size() == faults.size() + 1);
}

TEST_CASE("a persistent handler that is slow to start or keeps crashing costs no attempt",
          "[handlers]") {
  PersistentCluster cluster;
  const auto batch = cluster.submit("q", {"fine", "--attempts", "1"});
  SECTION("slow") {
    cluster.start_handler("[ -e mended ] || exec sleep 600", {"--start-timeout", "1s"})
        .wait_for_log("--start-timeout");
    CHECK(contains(cluster.drainq({"status"}).out, "or its handler is not ready"));
  }
  SECTION("before it is ready") {
    cluster.start_handler("[ -e mended ] || { echo no model >&2; exit 1; }")
        .wait_for_log("exit status 1: no model; starting it again in 400ms");
  }
  SECTION("after it is ready") {
    cluster.start_handler(R"([ -e mended ] || { echo '{"ready":true}'; sleep 0.1; exit 1; })")
        .wait_for_log("exit status 1; starting it again in 400ms");
  }
  CHECK(cluster.results(batch).empty());
  cluster.dir.write("mended", "");
  const Json job = cluster.wait_for_results(batch).at(0);
  CHECK(job["output"] == "ok");
  CHECK(job["attempts"] == 1);
}

TEST_CASE("a persistent handler's progress is shown, and its checkpoint crosses a deploy",
          "[handlers]") {
  PersistentCluster cluster;
  auto& first = cluster.start_handler("", {"--grace", "0"});
  cluster.dir.write("step", R"(case $line in
    *'"checkpoint":"half"'*) say '"output":"resumed"';;
    *) say '"checkpoint":"half"'; say '"progress":"50%"'; exec sleep 600;;
  esac)");
  const auto batch = cluster.submit("q", {"step"});
  REQUIRE(eventually([&] { return cluster.show(1).value("progress", Json{}) == "50%"; }));
  CHECK(first.stop() == 4);

  cluster.start_handler();
  const Json job = cluster.wait_for_results(batch).at(0);
  CHECK(job["output"] == "resumed");
  CHECK(job["attempts"] == 1);
}

}  // namespace
}  // namespace drainq::test
