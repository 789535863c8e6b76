// The routes for many jobs at once: batches, their results, selections and queues.
#include <string>
#include <vector>

#include "common/limits.h"
#include "tests/http/client.h"
#include "tests/support/catch.h"

namespace drainq::test {
namespace {

constexpr const char* bulk_route = "POST /v1/queues/q/batches";

std::string numbered_records(std::size_t count) {
  std::string records;
  for (std::size_t i = 0; i < count; ++i) records += Json{{"payload", i}}.dump() + '\n';
  return records;
}

// Follows the cursor for as long as `member` of a page is `value`.
std::vector<Json> all_pages(HttpCluster& cluster, const std::string& route,
                            const std::string& member, bool value) {
  std::vector<Json> jobs;
  for (std::string cursor;;) {
    const Json page = cluster.http(route + cursor).json();
    jobs.insert(jobs.end(), page.at("jobs").begin(), page.at("jobs").end());
    if (page.at(member) != value) return jobs;
    cursor = "&cursor=" + page.at("cursor").get<std::string>();
  }
}

}  // namespace

TEST_CASE("JSON lines become a batch, with the query's options under their own", "[http]") {
  HttpCluster cluster;
  const HttpReply stored =
      cluster.http(std::string{bulk_route} + "?attempts=3&priority=1",
                   "\xEF\xBB\xBF{\"payload\":\"a\",\"priority\":5,\"idempotency_key\":\"k\"}\r\n\n"
                   R"({"payload":"b","priority":5,"idempotency_key":"k"})"
                   "\n"
                   R"({"payload_base64":"/w=="})");
  REQUIRE(stored.status == 201);
  const std::string batch = stored.json()["batch"];
  CHECK(stored.json() == Json{{"batch", batch}, {"accepted", 2}, {"duplicates", 1}});
  CHECK(contains(stored.head, "Location: ../../batches/" + batch + "\r\n"));

  cluster.restart_producer(SIGKILL);
  const Json jobs = cluster.http("GET /v1/jobs?batch=" + batch).json()["jobs"];
  REQUIRE(jobs.size() == 2);
  CHECK(cluster.show(jobs[0]["id"])["options"] ==
        Json{{"attempts", 3}, {"priority", 5}, {"idempotency_key", "k"}});
  CHECK(cluster.show(jobs[1]["id"])["options"] == Json{{"attempts", 3}, {"priority", 1}});
  CHECK(jobs[1]["payload_base64"] == "/w==");
  CHECK(cluster.http("GET /v1/batches").json()["batches"][0] ==
        cluster.http("GET /v1/batches/" + batch + "?wait=20ms").json());
}

TEST_CASE("A named batch is stored once, whole or not at all, and its results come in pages",
          "[http]") {
  constexpr std::size_t count = limits::message_items + 100;
  HttpCluster cluster;
  const std::string route = std::string{bulk_route} + "?batch=b";
  const std::string records = numbered_records(count);
  CHECK(
      contains(cluster.http(route, records + "{\n").error(), "line " + std::to_string(count + 1)));
  CHECK(cluster.waiting() == 0);
  for (int i = 0; i < 2; ++i) CHECK(cluster.http(route, records).json()["accepted"] == count);
  CHECK(cluster.http(route, numbered_records(1)).status == 409);
  CHECK(cluster.waiting() == count);

  HttpSocket waiter = cluster.connect();
  waiter.request("GET /v1/batches/b?wait=5m");
  cluster.start_consumer({"q", "--echo"});
  const auto results = all_pages(cluster, "GET /v1/batches/b/results?wait=1m", "complete", false);
  REQUIRE(results.size() == count);
  CHECK(results.back()["output"] == std::to_string(count - 1));
  CHECK((results == cluster.results("b")));
  CHECK(waiter.reply().json()["succeeded"] == count);
  CHECK(all_pages(cluster, "GET /v1/jobs?queue=q", "more", true).size() == count);
}

TEST_CASE("The commands in the HTTP manual give what it shows", "[http]") {
  HttpCluster cluster;
  cluster.start_consumer({"upper", "--", "tr", "a-z", "A-Z"});
  const Finished pasted = cluster
                              .start({"sh", "-ec", R"(
    sed -n "s/localhost:8080/$1/; s/^\$ \(curl\|printf\)/\1/p" "$0" | sh -e)",
                                      source_dir() / "docs/http.md", cluster.ports.spare().text()})
                              .finish();
  const auto answers = json_lines(pasted.out);
  REQUIRE(answers.size() == 5);
  CHECK(answers[1]["output"] == "HELLO");
  CHECK(answers[2] == Json{{"batch", "letters"}, {"accepted", 2}, {"duplicates", 0}});
  CHECK(answers[3]["succeeded"] == 2);
  CHECK(answers[4]["jobs"][1]["output"] == "B");
  CHECK(answers[4]["complete"] == true);
}

TEST_CASE("HTTP cancels and retries the jobs that are selected, and no others", "[http]") {
  HttpCluster cluster;
  cluster.http(std::string{bulk_route} + "?batch=a", numbered_records(3));
  cluster.http(std::string{bulk_route} + "?batch=b", numbered_records(4));
  const auto matched = [&](const std::string& path) {
    return cluster.http("POST /v1/" + path).json().at("matched");
  };
  for (const std::string path :
       {"cancel", "cancel?queue=q", "cancel?batch=", "cancel?job=", "cancel?batch=a&queue=q",
        "cancel?batch=a&state=", "cancel?batch=a&state=failed", "cancel?job=1,x",
        "retry?batch=a&state=waiting", "queues/q/limit", "queues/q/limit?rate=0",
        "queues/q/batches?idempotency_key=k"}) {
    INFO(path);
    CHECK(cluster.http("POST /v1/" + path).status == 400);
  }
  CHECK(matched("cancel?queue=q&dry_run=true") == 7);
  CHECK(matched("cancel?batch=a&until=1h") == 0);
  CHECK(matched("cancel?batch=a&until=1h30m%20ago") == 0);
  CHECK(matched("cancel?batch=a&since=2020-12-01&dry_run=true") == 3);
  CHECK(cluster.waiting() == 7);

  CHECK(matched("cancel?batch=a&since=1h") == 3);
  CHECK(matched("retry?batch=a") == 0);
  CHECK(matched("retry?job=1,3,4&state=failed,cancelled") == 2);
  CHECK(cluster.http("GET /v1/jobs?state=cancelled").json()["jobs"].at(0)["id"] == 2);
  CHECK(matched("cancel?queue=q&yes=true") == 6);
}

TEST_CASE("HTTP pauses, limits and resumes a queue", "[http]") {
  HttpCluster cluster;
  const auto change = [&](const std::string& what) {
    const Json queue = cluster.http("POST /v1/queues/q/" + what).json();
    return Json{queue.at("paused"), queue.at("concurrency"), queue.at("rate")};
  };
  CHECK(change("pause") == Json{true, nullptr, nullptr});
  CHECK(change("limit?concurrency=2&rate=0.5") == Json{true, 2, 0.5});
  CHECK(change("limit?rate=15/min") == Json{true, 2, 0.25});
  CHECK(change("limit?rate=none") == Json{true, 2, nullptr});

  const std::string job = cluster.post_job("a");
  cluster.start_consumer({"q", "--echo"});
  cluster.wait_for_consumers(1);
  CHECK(cluster.http("GET " + job + "?details=true").json()["blocked_by"] == "paused");
  CHECK(change("resume") == Json{false, 2, nullptr});
  CHECK(cluster.http("GET " + job + "?wait=1m").json()["state"] == "succeeded");
}

}  // namespace drainq::test
