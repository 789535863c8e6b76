#include <csignal>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "tests/support/postgres.h"
#include "tests/system/scenario.h"

namespace drainq::test {
namespace {

const std::string print_results = R"(cat "$DRAINQ_RESULTS")";

Finished paste_dependencies_recipe(Cluster& cluster, const std::string& part) {
  const std::string script = recipe("docs/dependencies.md", part);
  return cluster.start({"bash", "-ec", "trap 'jobs -p | xargs -r kill; wait' EXIT\n" + script})
      .finish();
}

}  // namespace

TEST_CASE(
    "a batch's failure cancels one dependent and starts another, and a retry revives the first",
    "[dependencies]") {
  Cluster cluster;
  std::optional<Postgres> postgres;
  if (GENERATE(false, true)) postgres.emplace();
  cluster.start_producer(postgres ? Args{"--store", postgres->url()} : Args{});
  cluster.dir.write("photos.txt", "good\nbad\n");
  REQUIRE(paste_dependencies_recipe(cluster, "photos.txt").exit == 0);
  cluster.start_shell_consumer("album", print_results);
  cluster.start_shell_consumer("alert", "echo alerted");
  cluster.wait_for_consumers(2);

  const Json album = cluster.show(3);
  CHECK(album["blocked_by"] == "dependency");
  CHECK(album["awaiting"][0]["batch"] == "photos");
  CHECK(cluster.queue("album")["blocked_by"] == "dependency");
  CHECK(cluster.show(1)["dependents"].size() == 2);
  CHECK(contains(cluster.drainq({"show", "3"}).out, "batch photos of queue resize: waiting"));

  cluster.restart_producer(SIGKILL);
  cluster.start_shell_consumer("resize", "test $1 = good -o -e mended || exit 65; echo small $1");
  CHECK(cluster.wait_for_results(cluster.show(4)["batch"]).at(0)["output"] == "alerted\n");
  CHECK(cluster.show(3)["error"] ==
        "cancelled: it waited for the batch 'photos', which did not succeed");

  cluster.dir.write("mended", "");
  REQUIRE(cluster.drainq({"retry", "--job", "2"}).exit == 0);
  const Json made = cluster.wait_for_results(album["batch"]).at(0);
  CHECK(made["output"] == cluster.drainq({"results", "photos", "--json"}).out);
  CHECK(cluster.show(4)["attempts"] == 1);
}

TEST_CASE("results reach a handler whole and in order, however large, and are then removed",
          "[dependencies][handlers]") {
  Cluster cluster;
  cluster.start_producer();
  // Escaped, the second is larger than any message.
  const std::string zeros = sanitized ? "1500000" : "4000000";
  cluster.start_shell_consumer("in", "head -c $1 /dev/zero", {"-j", "2"});
  cluster.submit("in", {"--batch", "big", "1", zeros, "2"});
  cluster.submit("in", {"--batch", "none"});
  cluster.submit("in", {"--batch", "one", "3"});
  const std::string batch =
      cluster.submit("out", {"--after-batch", "big", "--after-batch", "none", "--after-job", "4",
                             "--after-job", "1", "--with-results", "x"});

  const std::string handler = cluster.dir.write("handler.py", R"(#!/usr/bin/env python3
import json, sys
print('{"ready":true}', flush=True)
for line in sys.stdin:
    job = json.loads(line)
    sizes = [(each["id"], len(each["output"])) for each in map(json.loads, open(job["results_file"]))]
    print(json.dumps({"id": job["id"], "output": f"{sizes}\n{job['results_file']}"}), flush=True)
)");
  cluster.start_consumer({"out", "--persistent", "-j", "1", "--", handler});
  const auto lines =
      split_lines(cluster.wait_for_results(batch).at(0).at("output").get<std::string>());
  CHECK(lines.at(0) == "[(4, 3), (1, 1), (1, 1), (2, " + zeros + "), (3, 2)]");
  CHECK(!std::filesystem::exists(lines.at(1)));
  // No folder was made for its slot.
  const auto folder = std::filesystem::path{lines.at(1)}.parent_path();
  CHECK(folder.filename().native().starts_with("drainq-consumer-"));
}

TEST_CASE("a job gets whole results after a kill or a drain that came while they were fetched",
          "[dependencies][large]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer("in", "head -c 300000 /dev/zero");
  cluster.submit("in", {"--batch", "in"}, "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n");
  cluster.dir.write("expected", cluster.drainq({"results", "in", "--wait", "--json"}).out);
  std::filesystem::create_directory(cluster.dir / "tmp");
  cluster.env["TMPDIR"] = cluster.dir / "tmp";
  const auto has_file = [&] {
    return !cluster.start({"find", "tmp", "-name", "drainq-results-*"}).finish().out.empty();
  };
  // The file lasts until the handler may end, so even a fetch that is over at once is seen.
  const std::string script =
      R"(until [ -e go ]; do sleep 0.02; done; cmp expected "$DRAINQ_RESULTS")";
  auto& first = cluster.start_shell_consumer("out", script);
  const std::string batch =
      cluster.submit("out", {"--after-batch", "in", "--with-results", "--attempts", "1", "x"});
  REQUIRE(eventually(has_file));

  if (GENERATE(true, false)) {
    cluster.restart_producer(SIGKILL);
  } else {
    first.signal(SIGTERM);
    cluster.start_shell_consumer("out", script);
  }
  cluster.dir.write("go", "");
  CHECK(cluster.wait_for_results(batch).at(0)["state"] == "succeeded");
  CHECK(!has_file());
}

TEST_CASE("a bad line does not pass a part of a batch off as the whole", "[dependencies]") {
  Cluster cluster;
  cluster.start_producer();
  const std::string good = "{\"payload\":\"a\"}\n";
  auto& open = cluster.start({"drainq", "submit", "q", "--batch", "parts", "--jsonl", "-"},
                             {.input_pipe = true});
  open.write(good);
  REQUIRE(eventually([&] { return cluster.drainq({"show", "1"}).exit == 0; }));
  const std::string sum = cluster.submit("sum", {"--after-batch", "parts", "--with-results", "x"});
  open.write(good + "bad\n");
  CHECK(open.wait() == 2);
  CHECK(contains(open.err(), "2 jobs were accepted before it, in batch parts, which stays open"));
  CHECK(contains(cluster.drainq({"show", "2"}).out, "its input has not ended"));

  cluster.start_consumer({"q", "--echo"});
  cluster.start_shell_consumer("sum", R"(wc -l <"$DRAINQ_RESULTS")");
  cluster.submit("q", {"--batch", "parts", "--resume", "--jsonl", "-"}, good + good + good);
  CHECK(cluster.wait_for_results(sum).at(0)["output"] == "3\n");
}

TEST_CASE("the map and reduce example adds nothing twice when its first job runs again",
          "[dependencies]") {
  Cluster cluster;
  cluster.start_producer();
  std::filesystem::create_directory_symlink(source_dir() / "examples", cluster.dir / "examples");
  std::filesystem::create_directory(cluster.dir / "docs");
  cluster.dir.write("docs/a b", "one two three\n");
  cluster.dir.write("docs/c", "four five\n");
  CHECK(paste_dependencies_recipe(cluster, "word_total").out == "5\n");

  cluster.start_consumer({"split,count,sum", "--", "examples/word_total.sh", "{}"});
  REQUIRE(cluster.drainq({"retry", "--job", "1", "--state", "succeeded"}).exit == 0);
  const Json again = cluster.wait_for_results(cluster.show(1)["batch"]).at(0);
  CHECK(again["output"] == "total-1\n");
  CHECK(cluster.show(1)["runs"].size() == 1);
  CHECK(json_lines(cluster.drainq({"list", "--json"}).out).size() == 4);
}

TEST_CASE("prerequisites that cannot be met are refused, and records name them in arrays",
          "[dependencies]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.submit("q", {"--batch", "first", "a", "b"});
  auto& open = cluster.start({"drainq", "submit", "q", "--batch", "open", "--jsonl", "-"},
                             {.input_pipe = true});
  open.write(
      R"({"payload":"c","after_jobs":[1,2.0],"after_batches":["first"],"when":"ended","with_results":true})"
      "\n");
  REQUIRE(eventually([&] { return cluster.drainq({"show", "3"}).exit == 0; }));
  CHECK(cluster.show(3)["options"] == Json::parse(R"({"attempts":10,"priority":0,"after_jobs":[1,2],
      "after_batches":["first"],"when":"ended","with_results":true})"));

  const auto refusal = [&](const Args& args) {
    const Finished submitted = cluster.drainq(join({"submit", "q", "x"}, args));
    CHECK(submitted.exit == 2);
    return submitted.err;
  };
  CHECK(contains(refusal({"--after-job", "99"}), "there is no job 99 to wait for"));
  CHECK(contains(refusal({"--after-batch", "nope"}), "there is no batch named 'nope'"));
  CHECK(contains(refusal({"--after-batch", "own", "--batch", "own"}), "its own batch"));
  CHECK(contains(refusal({"--after-job", "1", "--debounce", "k"}), "debounce"));
  CHECK(contains(refusal({"--after-job", "1", "--when", "done"}), "none of succeeded"));
  CHECK(contains(refusal({"--with-results"}), "only with a job or a batch"));

  cluster.submit("q", {"--after-batch", "open", "d"});
  CHECK(contains(cluster.drainq({"show", "4"}).out, "its input has not ended"));
  open.write(R"({"payload":"e","after_jobs":[4]})"
             "\n");
  CHECK(open.wait() == 2);
  CHECK(contains(open.err(), "would close a cycle"));
  CHECK(cluster.queue("q")["waiting"] == 4);

  REQUIRE(cluster.drainq({"delete", "--batch", "open", "--yes"}).exit == 0);
  CHECK(eventually([&] { return cluster.show(4)["state"] == "cancelled"; }));
}

}  // namespace drainq::test
