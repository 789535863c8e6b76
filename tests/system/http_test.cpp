// What the routes do, and who may use them.
#include <ctime>
#include <string>
#include <utility>
#include <vector>

#include "common/limits.h"
#include "tests/http/client.h"
#include "tests/support/catch.h"

namespace drainq::test {

TEST_CASE("A job posted over HTTP survives a kill, and a waiting request gets its result",
          "[http]") {
  HttpCluster cluster;
  const HttpReply posted = cluster.http("POST /v1/queues/q/jobs", "hello");
  REQUIRE(posted.status == 201);
  const std::string job = "/v1/jobs/" + posted.json()["id"].dump();
  CHECK(contains(posted.head, "Location: ../../jobs/" + posted.json()["id"].dump() + "\r\n"));

  cluster.restart_producer(SIGKILL);
  CHECK(cluster.http("GET " + job + "?wait=50ms").json()["state"] == "waiting");

  HttpSocket waiter = cluster.connect();
  waiter.request("GET " + job + "?wait=5m");
  cluster.start_consumer({"q", "--echo"});
  Json result = waiter.reply().json();
  for (const char* lacking_in_results : {"submitted_at", "options"}) {
    CHECK(result.erase(lacking_in_results) == 1);
  }
  CHECK(result["output"] == "hello");
  CHECK(result == cluster.results(posted.json()["batch"]).at(0));
}

TEST_CASE("The body is the payload byte for byte, whatever its type or framing", "[http]") {
  HttpCluster cluster;
  const auto stored = [&](const HttpReply& reply) {
    REQUIRE(reply.status == 201);
    return cluster.http("GET /v1/jobs/" + reply.json()["id"].dump() + "?details=true").json();
  };
  const std::string route = "POST /v1/queues/q/jobs";
  const std::string form = "attempts=1&a=%41+b\r\n" + std::string(20'000, 'x');
  for (const std::string type :
       {"application/x-www-form-urlencoded", "multipart/form-data; boundary=x"}) {
    CHECK(stored(cluster.http(route, form, {"Content-Type: " + type}))["payload"] == form);
  }
  CHECK(stored(cluster.http(route, {"\0\xff", 2}))["payload_base64"] == "AP8=");

  // One connection: no body, a chunked one right behind it, and one that awaits an invitation.
  HttpSocket socket = cluster.connect();
  socket.send(HttpSocket::head(route) + HttpSocket::head(route, {"Transfer-Encoding: chunked"}) +
              "2\r\nab\r\n1\r\nc\r\n0\r\n\r\n");
  CHECK(stored(socket.reply()).at("payload").get<std::string>().empty());
  CHECK(stored(socket.reply())["payload"] == "abc");
  socket.request(route, "", {"Content-Length: 2", "Expect: 100-continue"});
  REQUIRE(socket.reply().status == 100);
  socket.send("de");
  CHECK(stored(socket.reply())["payload"] == "de");
}

TEST_CASE("Newer batches do not push those under way out of the status", "[http]") {
  HttpCluster cluster;
  Gate gate;
  const std::string running = cluster.submit("served", {"a", "b"});
  cluster.start_shell_consumer("served", gate.pass(), {"-j", "2"});
  gate.wait_for_arrivals(2);
  const std::string heading = cluster.submit("q", {"a", "b"});
  cluster.submit("q", {"behind", "it"});
  // Each of these heads a queue too.
  for (int i = 0; i < 60; ++i) cluster.http("POST /v1/queues/q" + std::to_string(i) + "/jobs");

  const Json batches = cluster.http("GET /v1/status?details=true").json().at("batches");
  REQUIRE(batches.size() == 27);
  CHECK(batches[0]["queue"] == "q59");
  CHECK(batches[25]["name"] == heading);
  CHECK(batches[26]["name"] == running);
  gate.open();
}

TEST_CASE("Job options come from the query, and an idempotency key adds one job", "[http]") {
  HttpCluster cluster;
  const std::string job = cluster.post_job("a", "?attempts=3&priority=-2&delay=1h&group=YQ==%20b");
  CHECK(cluster.http("GET " + job + "?details=true").json()["options"] ==
        Json{{"attempts", 3}, {"priority", -2}, {"delay", 3600}, {"group", "YQ== b"}});

  const std::string route = "POST /v1/queues/q/jobs";
  const HttpReply first = cluster.http(route, "b", {"Idempotency-Key: 100%41"});
  const HttpReply again = cluster.http(route, "c", {"idempotency-key: 100%41"});
  CHECK(first.status == 201);
  CHECK(again.status == 200);
  CHECK(first.json()["duplicate"] == false);
  CHECK(again.json()["duplicate"] == true);
  CHECK(again.json()["id"] == first.json()["id"]);
  CHECK(cluster.http(route + "?idempotency_key=100%2541", "d").body == again.body);
  cluster.http("POST /v1/jobs/" + first.json()["id"].dump() + "/cancel");
  CHECK(again.json()["state"] == "waiting");
  CHECK(cluster.http(route + "?idempotency_key=100%2541").json()["state"] == "cancelled");
  CHECK(cluster.http(route, "e", {"Idempotency-Key: 100A"}).status == 201);
  CHECK(cluster.waiting() == 2);
}

TEST_CASE("HTTP retries a failed job and cancels a running one", "[http]") {
  HttpCluster cluster;
  Gate gate;
  cluster.start_shell_consumer("q", "test -e tried || { touch tried; exit 65; };" + gate.pass());
  const std::string job = cluster.post_job("a");
  const auto final_state = [&] { return cluster.http("GET " + job + "?wait=1m").json()["state"]; };
  REQUIRE(final_state() == "failed");
  CHECK(cluster.http("POST " + job + "/cancel").json()["matched"] == 0);

  CHECK(cluster.http("POST " + job + "/retry").json()["matched"] == 1);
  gate.wait_for_arrivals(1);
  CHECK(cluster.http("POST " + job + "/cancel", "{}").json()["matched"] == 1);
  REQUIRE(final_state() == "cancelled");

  gate.open();
  CHECK(cluster.http("POST " + job + "/retry").json()["matched"] == 0);
  CHECK(cluster.http("POST " + job + "/retry?state=cancelled").json()["matched"] == 1);
  CHECK(final_state() == "succeeded");
  const auto timeless = [](Json status) {
    CHECK(status["consumers"][0].erase("uptime_seconds") == 1);
    return status;
  };
  CHECK(timeless(cluster.http("GET /v1/status").json()) == timeless(cluster.status()));
}

TEST_CASE("A bad HTTP request gets an error that names the cause, and stores nothing", "[http]") {
  HttpCluster cluster;
  const auto head = HttpSocket::head;
  const std::string post = "POST /v1/queues/q/jobs";
  const std::string chunked = head(post, {"Transfer-Encoding: chunked"});
  const std::string too_long = "Content-Length: " + std::to_string(limits::payload_bytes + 1);
  struct Case {
    std::string request;
    int status;
    std::string cause;
  };
  const std::vector<Case> cases{
      {head("POST /v1/queues/a%20b/jobs", {}), 400, "a b"},
      {head(post + "?atempts=1", {}), 400, "atempts"},
      {head(post + "?attempts=0", {}), 400, "attempts"},
      {head(post + "?delay=1&delay=2", {}), 400, "twice"},
      {head(post + "?idempotency_key=a", {"Idempotency-Key: b"}), 400, "differ"},
      {head(post, {"Idempotency-Key: " + std::string(limits::key_bytes + 1, 'k')}), 400, "1024"},
      {head(post, {"Content-Length: -1"}), 400, "Content-Length"},
      {head(post, {"Content-Length:"}) + "ab", 400, "Content-Length"},
      {head(post, {"Content-Length : 2"}) + "ab", 400, "well-formed"},
      {head(post, {"Transfer-Encoding : chunked"}) + "0\r\n\r\n", 400, "well-formed"},
      {head(post, {"Content-Length: 1", "Content-Length: 2"}) + "ab", 400, "Content-Length"},
      {head(post, {"Transfer-Encoding: gzip"}) + "ab", 400, "Content-Length"},
      {head(post, {"Transfer-Encoding:"}) + "ab", 400, "Content-Length"},
      {head(post, {"Host: localhost", "Host: other"}), 400, "twice"},
      {post + " HTTP/1.1\r\n\r\n", 400, "needs a Host"},
      {head(post, {"Host: localhost/x"}), 400, "Host is a name"},
      {head(post, {"Host: user@localhost"}), 400, "Host is a name"},
      {head("POST v1/queues/q/jobs", {}), 400, "URL"},
      {head("POST http://rebound.example/v1/queues/q/jobs", {"Host: localhost"}), 400, "rebound"},
      {head(post, {"Content-Length: 1", "Transfer-Encoding: chunked"}), 400, "Content-Length"},
      {head(post, {"Content-Length: 1", "Content-Encoding: gzip"}) + "x", 400, "Content-Encoding"},
      {head(post, {"Content-Length: 9"}) + "short", 400, "cut short"},
      {chunked + "2\r\nab\r\n", 400, "cut short"},
      {chunked + "2\r\nab", 400, "cut short"},
      {chunked + "2\r\nabc\r\n0\r\n\r\n", 400, "malformed"},
      {chunked + std::string(100'000, '0') + "1\r\na\r\n0\r\n\r\n", 400, "malformed"},
      {head(post, {too_long, "Expect: 100-continue"}), 413, "16 MiB"},
      {head(post, {too_long}) + std::string(limits::payload_bytes + 1, 'x'), 413, "16 MiB"},
      {chunked + "1000001\r\n" + std::string(limits::payload_bytes + 1, 'x') + "\r\n", 413,
       "16 MiB"},
      {head(post, Args(5000, "A: b")), 413, "headers"},
      {head(post, {"A: " + std::string(9000, 'b')}), 413, "a header is over 8192"},
      {"GET /" + std::string(limits::mib, 'a'), 413, "URL"},
      {"\x16\x03\x01 hello\r\n\r\n", 400, "HTTP"},
      {head("GET /v1/jobs/x", {}), 400, "number"},
      {head("GET /v1/jobs/1?wait=soon", {}), 400, "soon"},
      {head("GET /v1/jobs/77?wait=1m", {}), 404, "77"},
      {head("POST /v1/jobs/77/retry", {}), 404, "77"},
      {head("GET /v1/jobs/77/cancel", {}), 405, "POST"},
      {head("GET /v1/jobs/77/undo", {}), 404, "route"},
  };
  for (const Case& bad : cases) {
    INFO(bad.request.substr(0, 120));
    HttpSocket socket = cluster.connect();
    socket.send(bad.request);
    socket.end_sending();
    const HttpReply reply = socket.reply();
    REQUIRE(reply.status == bad.status);
    INFO(reply.body);
    CHECK(contains(reply.error(), bad.cause));
  }
  CHECK(cluster.waiting() == 0);
}

TEST_CASE("Requests are read as the RFCs say, and as clients really send them", "[http]") {
  HttpCluster cluster;
  const std::string post = "POST /v1/queues/q/jobs";
  const auto stored = [&](const HttpReply& reply) {
    REQUIRE(reply.status == 201);
    return cluster.http("GET /v1/jobs/" + reply.json()["id"].dump() + "?details=true").json();
  };
  const std::string in_group = post + "?&group=";
  for (const std::string group : {"a?b", "a/b:c@d", "a|[b]{c}", "100%", "grüße"}) {
    CHECK(stored(cluster.http(in_group + group))["options"]["group"] == group);
  }
  CHECK(stored(cluster.http(post + "?group=a+b%2B"))["options"]["group"] == "a b+");
  CHECK(stored(cluster.http("POST http://[::1]:80/v1/queues/%71/jobs?group=|"))["queue"] == "q");

  HttpSocket socket = cluster.connect();
  const std::string chunked = "\r\n" + HttpSocket::head(post, {"Transfer-Encoding: Chunked"}) +
                              "2;note=x\r\nab\r\n0\r\nChecksum: 1\r\n\r\n";
  // A request on another connection has the producer read each byte by itself.
  HttpSocket other = cluster.connect();
  for (const char byte : chunked) {
    socket.send({&byte, 1});
    other.request("GET /healthz");
    REQUIRE(other.reply().status == 200);
  }
  CHECK(stored(socket.reply())["payload"] == "ab");

  socket.request("DELETE /v1/jobs/1");
  CHECK(contains(socket.reply().head, "Allow: GET, HEAD\r\n"));
  socket.request("HEAD /healthz");
  CHECK(contains(socket.take_through("\r\n\r\n"), "Content-Length: 16\r\n"));
  socket.request("GET /healthz", "", {"Connection: Close"});
  CHECK(socket.reply().head.starts_with("HTTP/1.1 200"));
  socket.request("GET /healthz");
  CHECK(socket.reply().status == 0);

  other.send("GET /healthz HTTP/1.0\r\n\r\n");
  CHECK(contains(other.reply().head, "Connection: close"));
}

TEST_CASE("Every answer has the date", "[http]") {
  HttpCluster cluster;
  for (const std::string route : {"GET /healthz", "GET /", "GET /metrics", "GET /nowhere"}) {
    const std::time_t before = std::time(nullptr);
    const std::string head = cluster.http(route).head;
    INFO(head);
    REQUIRE(contains(head, "\r\nDate: "));
    std::tm sent{};
    REQUIRE(strptime(&head[head.find("Date: ")], "Date: %a, %d %b %Y %T GMT", &sent) != nullptr);
    CHECK(timegm(&sent) >= before);
    CHECK(timegm(&sent) <= std::time(nullptr));
  }
}

TEST_CASE("Chunks in HTTP/1.0 end the connection", "[http]") {
  HttpCluster cluster;
  HttpSocket socket = cluster.connect();
  socket.send(
      "POST /v1/queues/q/jobs HTTP/1.0\r\nConnection: keep-alive\r\nTransfer-Encoding: chunked\r\n"
      "\r\n1\r\na\r\n0\r\n\r\n" +
      HttpSocket::head("POST /v1/queues/q/jobs"));
  CHECK(socket.reply().status == 400);
  CHECK(socket.reply().status == 0);
  CHECK(cluster.waiting() == 0);
}

TEST_CASE("The body of a refused request is never taken for another request", "[http]") {
  HttpCluster cluster;
  HttpSocket socket = cluster.connect();
  socket.request("POST /v1/queues/q/jobs", HttpSocket::head("POST /v1/queues/q/jobs"),
                 {"Origin: http://other.example"});
  CHECK(socket.reply().status == 400);
  CHECK(socket.reply().status == 0);
  CHECK(cluster.waiting() == 0);
}

TEST_CASE("With a token, only the probes and the page itself are open", "[http]") {
  const TempDir dir;
  const std::string token = "s3cret%41";
  HttpCluster cluster{{"--log-level", "trace", "--http-token-file",
                       dir.write("token", "\xEF\xBB\xBF" + token + "\r\n\r\n")}};
  for (const std::string path : {"/healthz", "/readyz", "/", "/app.js"}) {
    CHECK(cluster.http("GET " + path).status == 200);
  }
  for (const std::string route :
       {"POST /v1/queues/q/jobs", "GET /v1/jobs/1", "GET /v1/status", "POST /v1/jobs/1/retry",
        "POST /v1/jobs/1/cancel", "GET /metrics", "GET /v1/jobs", "POST /v1/queues/q/pause"}) {
    INFO(route);
    CHECK(cluster.http(route).status == 401);
    for (const std::string& wrong :
         Args{"Bearer s3cretA", "Bearer " + token + "x", "Bearer", token}) {
      CHECK(cluster.http(route, "", {"Authorization: " + wrong}).status == 401);
    }
    const Args right{"Authorization: Bearer " + token, "Host: queue.example"};
    CHECK(cluster.http(route, "", right).status / 100 == 2);
  }
  CHECK(cluster.producer().stop() == 0);
  CHECK_FALSE(contains(cluster.producer().err(), "s3cret"));
}

TEST_CASE("HTTP cancels the named jobs of a group without letting one start", "[http]") {
  HttpCluster cluster;
  Gate gate;
  cluster.start_shell_consumer("q", gate.pass());
  cluster.wait_for_consumers(1);
  cluster.submit("q", {"first", "--group", "g", "--delay", "1h"});
  const std::string second = cluster.submit("q", {"second", "--group", "g"});
  CHECK(cluster.http("POST /v1/cancel?job=1,2,2&dry_run=true").json()["matched"] == 2);
  CHECK(cluster.http("POST /v1/cancel?job=1,2").json()["matched"] == 2);
  const Json job = cluster.wait_for_results(second).at(0);
  CHECK(job["state"] == "cancelled");
  CHECK_FALSE(job.contains("consumer"));

  cluster.submit("idle", {"third"});
  cluster.submit("idle", {"fourth"});
  const HttpReply partly = cluster.http("POST /v1/cancel?job=3,999,4");
  CHECK(partly.status == 404);
  CHECK(contains(partly.error(), "999; jobs changed: 2"));
}

TEST_CASE("Without a token, another site's page can neither submit nor cancel", "[http]") {
  const bool insecure = GENERATE(false, true);
  HttpCluster cluster{insecure ? Args{"--insecure"} : Args{}};
  const std::string job = cluster.post_job("a");
  for (const Args& foreign : {Args{"Host: localhost:80", "Origin: http://other.example"},
                              Args{"Host: localhost:80", "Origin: http://localhost:81"},
                              Args{"Host: localhost:80", "Origin: null"},
                              Args{"Host: rebound.example", "Origin: http://rebound.example"}}) {
    INFO(foreign.back());
    CHECK(cluster.http("POST /v1/queues/q/jobs", "b", foreign).status == 400);
    CHECK(cluster.http("POST " + job + "/cancel", "", foreign).status == 400);
  }
  CHECK(cluster.waiting() == 1);
  CHECK(cluster.http("GET " + job, "", {"Host: producer:80"}).status == (insecure ? 200 : 400));
  CHECK(cluster.http("POST " + job + "/cancel", "", {"Host: [::1]:80", "Origin: http://[::1]:80"})
            .status == 200);
}

TEST_CASE("serve refuses an HTTP set-up that is unsafe or cannot work", "[http]") {
  Cluster cluster;
  const std::string spare = cluster.ports.spare().text();
  const Descriptor taken = listen_on(cluster.ports.spare());
  const auto with_token = [&](const std::string& name, const std::string& content) {
    return Args{spare, "--http-token-file", cluster.dir.write(name, content)};
  };
  const std::vector<std::pair<Args, std::string>> cases{
      {{"0.0.0.0:" + std::to_string(cluster.ports.spare().port)}, "--http-token-file"},
      {{spare}, "in use"},
      {{spare, "--http-token-file", "missing"}, "missing"},
      {with_token("a", "\r\n"), "empty"},
      {with_token("b", "one\ntwo\n"), "several lines"},
      {with_token("c", {"\xFF\xFEx\0", 4}), "UTF-16"},
  };
  for (const auto& [args, cause] : cases) {
    const Finished serve =
        cluster.drainq(join({"serve", "--listen", cluster.ports.address().text(), "--http"}, args));
    INFO(serve.err);
    CHECK(serve.exit == 2);
    CHECK(contains(serve.err, cause));
  }
}

TEST_CASE("Metrics count what happened, and promtool accepts them and the alerts", "[http]") {
  HttpCluster cluster;
  cluster.start_shell_consumer("q", "exit $1", {"-j", "3", "--release", "v1"});
  for (const std::string status : {"0", "0", "1"}) {
    cluster.http("GET " + cluster.post_job(status, "?attempts=2&backoff=1ms") + "?wait=1m");
  }
  cluster.http("POST /v1/queues/unserved/jobs");
  cluster.drainq({"schedule", "set", "overdue", "--queue", "timed", "--every", "1000d"});
  cluster.drainq({"schedule", "run", "overdue"});
  REQUIRE(cluster.drainq({"cancel", "--queue", "timed", "--yes"}).exit == 0);

  const std::string metrics = cluster.http("GET /metrics").body;
  INFO(metrics);
  for (const std::string sample : {
           R"(drainq_jobs{queue="q",state="succeeded"} 2)",
           R"(drainq_jobs{queue="unserved",state="waiting"} 1)",
           R"(drainq_jobs_submitted_total{queue="q"} 3)",
           R"(drainq_jobs_finished_total{queue="q",state="failed"} 1)",
           R"(drainq_retries_total{queue="q"} 1)",
           R"(drainq_job_wait_seconds_count{queue="q"} 4)",
           R"(drainq_job_run_seconds_bucket{queue="q",le="+Inf"} 4)",
           R"(drainq_queue_blocked{queue="unserved",reason="no_consumer"} 1)",
           R"(drainq_consumers{state="active"} 1)",
           R"(drainq_queue_slots{queue="q"} 3)",
           R"(drainq_release_consumers{queue="q",release="v1",verdict="proven"} 1)",
           R"(drainq_verdicts_total{verdict="proven"} 1)",
           "drainq_store_failing 0",
       }) {
    INFO(sample);
    CHECK(contains(metrics, "\n" + sample + "\n"));
  }

  const Finished lint = run({"promtool", "check", "metrics"}, {.input = metrics});
  const Finished alerts =
      run({"promtool", "test", "rules", source_dir() / "tests/http/alerts_test.yml"});
  INFO(lint.err << alerts.out << alerts.err);
  CHECK(lint.exit == 0);
  CHECK(alerts.exit == 0);

  const Finished named =
      run({"grep", "-o", "drainq_[a-z_]*", source_dir() / "examples/prometheus/alerts.yml"});
  REQUIRE(named.exit == 0);
  for (const std::string& name : split_lines(named.out)) {
    INFO(name);
    CHECK(contains(metrics, "\n" + name));
  }
}

}  // namespace drainq::test
