// HTTP under clients that are many, slow or large, and while the producer stops or fails.
#include <algorithm>
#include <atomic>
#include <filesystem>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "common/limits.h"
#include "producer/http/limits.h"
#include "tests/http/client.h"
#include "tests/support/catch.h"

namespace drainq::test {
namespace {

namespace http = producer::http;

constexpr const char* submit_route = "POST /v1/queues/q/jobs";

// The limits of a producer that may open 440 files.
constexpr std::size_t few_connections = 330;
constexpr std::size_t few_waits = 300;

ProcessOptions with_files(int count = 440) {
  return {.wrapper = {"prlimit", "--nofile=" + std::to_string(count)}};
}

std::vector<HttpSocket> connect_and_send(const HttpCluster& cluster, std::size_t count,
                                         const std::string& bytes) {
  std::vector<HttpSocket> sockets;
  while (sockets.size() < count) sockets.emplace_back(cluster.connect()).send(bytes);
  return sockets;
}

std::size_t count_answered(const std::vector<HttpSocket>& sockets) {
  return std::ranges::count_if(sockets, [](const HttpSocket& each) { return each.has_news(); });
}

std::multiset<std::string> states_of(std::vector<HttpSocket>& waiters) {
  std::multiset<std::string> states;
  for (HttpSocket& waiter : waiters) states.insert(waiter.reply().json().value("state", "error"));
  return states;
}

// The producer has begun on this submission, and lacks its one byte of body.
HttpSocket begin_submission(const HttpCluster& cluster) {
  HttpSocket socket = cluster.connect();
  socket.request(submit_route, "", {"Content-Length: 1", "Expect: 100-continue"});
  REQUIRE(socket.reply().status == 100);
  return socket;
}

}  // namespace

TEST_CASE("Submissions on many connections share commits", "[http]") {
  constexpr std::size_t connections = 50;
  constexpr std::size_t each = 20;
  HttpCluster cluster;
  std::string requests;
  for (std::size_t i = 0; i < each; ++i) requests += HttpSocket::head(submit_route);

  cluster.producer().signal(SIGSTOP);
  auto sockets = connect_and_send(cluster, connections, requests);
  cluster.producer().signal(SIGCONT);
  std::set<std::uint64_t> ids;
  for (HttpSocket& socket : sockets) {
    for (std::size_t i = 0; i < each; ++i)
      ids.insert(socket.reply().json().at("id").get<std::uint64_t>());
  }
  CHECK(ids.size() == connections * each);
  CHECK(cluster.waiting() == ids.size());

  const std::string metrics = cluster.http("GET /metrics").body;
  const std::string commits = "drainq_commit_seconds_count ";
  CHECK(std::stoul(metrics.substr(metrics.find(commits) + commits.size())) < ids.size());
}

TEST_CASE("Waiting requests are bounded, and leave room for the others", "[http]") {
  constexpr std::size_t excess = 10;
  HttpCluster cluster{{}, with_files()};
  CHECK(contains(cluster.producer().err(), "HTTP takes 330 connections"));
  const std::string job = cluster.post_job("a");
  const std::string wait = HttpSocket::head("GET " + job + "?wait=5m");
  auto waiters = connect_and_send(cluster, few_waits + excess, wait);
  REQUIRE(eventually([&] { return count_answered(waiters) >= excess; }));
  CHECK(cluster.http(submit_route).status == 201);
  CHECK(cluster.http("GET " + job).status == 200);
  CHECK(cluster.http("GET /healthz").status == 200);

  SECTION("they all get the result") {
    cluster.http("POST " + job + "/cancel");
    const auto answers = states_of(waiters);
    CHECK(answers.count("cancelled") == few_waits);
    CHECK(answers.count("error") == excess);
  }
  SECTION("those who leave give up their places") {
    waiters.clear();
    CHECK(eventually([&] { return cluster.http("GET " + job + "?wait=100ms").status == 200; }));
  }
}

TEST_CASE("Thousands of waiting requests take little memory, and all are woken", "[http]") {
  constexpr std::size_t count = 5000;
  raise_descriptor_limit();
  HttpCluster cluster;
  const std::string job = cluster.post_job("a");
  const std::size_t before = cluster.producer().peak_memory();
  auto waiters = connect_and_send(cluster, count, HttpSocket::head("GET " + job + "?wait=5m"));
  CHECK(cluster.http("GET " + job + "?wait=100ms").json()["state"] == "waiting");
  CHECK(count_answered(waiters) == 0);
  if (!sanitized) CHECK(cluster.producer().peak_memory() - before < 30 * limits::mib);
  CHECK(cluster.http("POST " + job + "/cancel").json()["matched"] == 1);
  CHECK(states_of(waiters).count("cancelled") == count);
}

// A sanitizer's runtime needs descriptors too.
TEST_CASE("A producer with few descriptors makes room, and with none tells new clients so",
          "[http][unsanitized]") {
  HttpCluster cluster{{}, with_files(64)};
  const auto idle = connect_and_send(cluster, 100, "");
  CHECK(cluster.http(submit_route).status == 201);

  HttpCluster full{{}, with_files()};
  const auto limit_files = [&](rlim_t count) {
    const rlimit limit{count, 440};
    REQUIRE(prlimit(full.producer().pid(), RLIMIT_NOFILE, &limit, nullptr) == 0);
  };
  rlim_t first_free = 0;
  const std::filesystem::path open = "/proc/" + std::to_string(full.producer().pid()) + "/fd";
  while (is_symlink(open / std::to_string(first_free))) ++first_free;
  limit_files(first_free);
  const HttpReply refused = full.http(submit_route);
  CHECK(refused.status == 503);
  CHECK(contains(refused.error(), "Too many open files"));
  full.producer().wait_for_log("no room for another HTTP connection");
  limit_files(440);
  CHECK(eventually([&] { return full.http(submit_route).status == 201; }));
}

TEST_CASE("Metrics for many queues come in parts, each family in one piece", "[http]") {
  constexpr std::size_t queues = 500;
  HttpCluster cluster;
  std::vector<HttpSocket> sockets;
  while (sockets.size() < queues) {
    const std::string route = "POST /v1/queues/q" + std::to_string(sockets.size()) + "/jobs";
    sockets.emplace_back(cluster.connect()).request(route);
  }
  for (HttpSocket& socket : sockets) REQUIRE(socket.reply().status == 201);

  sockets[0].request("GET /metrics");
  const HttpReply metrics = sockets[0].reply();
  CHECK(contains(metrics.head, "chunked"));
  CHECK(run({"promtool", "check", "metrics"}, {.input = metrics.body}).exit == 0);
  CHECK(std::cmp_equal(std::ranges::count_if(split_lines(metrics.body),
                                             [](const std::string& line) {
                                               return line.starts_with("drainq_hand_backs_total{");
                                             }),
                       queues));
  sockets[0].request("GET /v1/status");
  CHECK(sockets[0].reply().json()["queues"].size() == queues);
}

TEST_CASE("SIGHUP does not stop the producer, even if it came while it was stopped", "[http]") {
  HttpCluster cluster;
  for (const int signal : {SIGSTOP, SIGHUP, SIGCONT}) cluster.producer().signal(signal);
  cluster.producer().wait_for_log("SIGHUP");

  // A signal must not fail a call of the loop's, whichever it interrupts.
  HttpSocket socket = cluster.connect();
  for (int i = 0; i < 100; ++i) {
    socket.request(submit_route);
    for (const int signal : {SIGSTOP, SIGHUP, SIGCONT}) cluster.producer().signal(signal);
    REQUIRE(socket.reply().status == 201);
  }
  CHECK(cluster.producer().stop() == 0);
}

TEST_CASE("Slow clients that take every connection make way for others", "[http]") {
  const std::string start = GENERATE(
      std::string{}, std::string{"GET /healthz HTTP/1.1\r\nA: "},
      HttpSocket::head(submit_route, {"Content-Length: " + std::to_string(limits::payload_bytes)}));
  HttpCluster cluster{{}, with_files()};
  const auto slow = connect_and_send(cluster, few_connections + 20, start);
  CHECK(cluster.http(submit_route, std::string(limits::mib, 'x')).status == 201);
  CHECK(cluster.http("GET /readyz").status == 200);
  // They were not simply outwaited.
  CHECK(count_answered(slow) < slow.size() / 2);
  CHECK(cluster.producer().stop() == 0);
}

TEST_CASE("A client that drips its request is dropped", "[http]") {
  HttpCluster cluster;
  auto drippers = connect_and_send(cluster, 1, "GET /healthz HTTP/1.1\r\nA: ");
  drippers.emplace_back(cluster.connect()).request(submit_route, "", {"Content-Length: 100000"});
  CHECK(eventually([&] {
    for (HttpSocket& dripper : drippers) dripper.send("a");
    return count_answered(drippers) == drippers.size();
  }));
  CHECK(cluster.waiting() == 0);
}

TEST_CASE("Many large bodies at once, either way, take bounded memory", "[http]") {
  const std::size_t clients = sanitized ? 6 : 32;  // Six still outgrow the memory that they share.
  HttpCluster cluster;
  const std::string payload(limits::payload_bytes, 'x');
  const std::string job = cluster.post_job(payload);
  cluster.start_consumer({"q", "--echo"});
  REQUIRE(cluster.http("GET " + job + "?wait=1m").json().at("output").get<std::string>().size() ==
          payload.size());

  // The key spares the disk: the bodies travel all the way to the core, and one is stored.
  const std::string upload =
      HttpSocket::head("POST /v1/queues/large/jobs?idempotency_key=k",
                       {"Content-Length: " + std::to_string(payload.size())}) +
      payload;
  std::atomic<std::size_t> stored = 0;
  {
    std::vector<std::jthread> threads(clients);
    for (std::jthread& thread : threads) {
      thread = std::jthread{[&] {
        stored += eventually([&] {
          HttpSocket socket = cluster.connect();
          return socket.send(upload) && socket.reply().status / 100 == 2;
        });
      }};
    }
  }
  CHECK(stored == clients);

  const auto deaf = connect_and_send(cluster, clients, HttpSocket::head("GET " + job));
  REQUIRE(eventually([&] { return count_answered(deaf) >= 4; }));
  CHECK(cluster.http("GET " + job + "?preview=true").json().at("output_start") ==
        payload.substr(0, http::small_body_bytes));
  CHECK(cluster.http(submit_route, "small").status == 201);
  if (!sanitized) CHECK(cluster.producer().peak_memory() < clients * payload.size() * 3 / 4);
}

TEST_CASE("Small answers for thousands of waiters take bounded memory, and all arrive", "[http]") {
  const std::string route = GENERATE("/v1/jobs/1", "/v1/batches/b/results");
  const std::size_t clients = sanitized ? 400 : 3000;
  raise_descriptor_limit();
  HttpCluster cluster;
  const std::string payload(60'000, 'x');
  cluster.submit("q", {payload, "--batch", "b"});
  auto waiters = connect_and_send(cluster, clients, HttpSocket::head("GET " + route + "?wait=5m"));
  REQUIRE(cluster.waiting() == 1);
  const std::size_t before = cluster.producer().peak_memory();

  cluster.start_consumer({"q", "--echo"});
  std::size_t whole = 0;
  for (; !waiters.empty(); waiters.pop_back())
    whole += contains(waiters.back().reply().body, payload);
  CHECK(whole == clients);
  if (!sanitized) CHECK(cluster.producer().peak_memory() - before < clients * payload.size() / 2);
}

TEST_CASE("Small uploads that stall take bounded memory", "[http]") {
  const std::size_t clients = sanitized ? 600 : 3000;
  raise_descriptor_limit();
  HttpCluster cluster;
  const std::string all_but_a_byte =
      HttpSocket::head("POST /v1/queues/q/jobs?idempotency_key=k", {"Content-Length: 60000"}) +
      std::string(59'999, 'x');
  const std::size_t before = cluster.producer().peak_memory();
  auto uploads = connect_and_send(cluster, clients, all_but_a_byte);
  CHECK(cluster.http(submit_route, "tiny").status == 201);
  if (!sanitized) CHECK(cluster.producer().peak_memory() - before < clients * 60'000);

  for (HttpSocket& upload : uploads) upload.send("x");
  CHECK(std::ranges::all_of(uploads, [](auto& each) { return each.reply().status / 100 == 2; }));
}

TEST_CASE("Slow large uploads hold up only other large bodies, and only so many", "[http]") {
  HttpCluster cluster;
  const auto upload = [](std::size_t declared, std::size_t sent) {
    return HttpSocket::head("POST /v1/queues/large/jobs?idempotency_key=k",
                            {"Content-Length: " + std::to_string(declared)}) +
           std::string(sent, 'x');
  };
  // More than the sockets can buffer, so the producer has reserved all of its large memory.
  auto slow = connect_and_send(cluster, http::large_bodies_bytes / limits::payload_bytes,
                               upload(limits::payload_bytes, limits::payload_bytes * 3 / 4));
  std::jthread dripping{[&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds{100})) {
      for (HttpSocket& each : slow) each.send(std::string(http::min_bytes_per_second / 8, 'x'));
    }
  }};

  const std::string medium(0x20000, 'm');
  HttpSocket chunked = cluster.connect();
  chunked.send(HttpSocket::head(submit_route, {"Transfer-Encoding: chunked"}) + "20000\r\n" +
               medium + "\r\n0\r\n\r\n");
  REQUIRE(chunked.reply().status == 201);
  const std::string job = cluster.post_job(medium);
  CHECK(cluster.http("GET " + job + "?details=true").json().at("payload") == medium);

  constexpr std::size_t begun = http::small_body_bytes + 1;
  auto waiters = connect_and_send(cluster, http::max_memory_waits + 1,
                                  upload(begun + http::medium_body_bytes, begun));
  REQUIRE(eventually([&] { return count_answered(waiters) > 0; }));
  dripping = {};
  slow.clear();
  std::multiset<int> classes;
  {
    std::vector<std::jthread> senders;  // Only those that have been given memory are being read.
    senders.reserve(waiters.size());
    for (HttpSocket& waiter : waiters) {
      senders.emplace_back([&waiter] { waiter.send(std::string(http::medium_body_bytes, 'x')); });
    }
  }
  for (HttpSocket& waiter : waiters) classes.insert(waiter.reply().status / 100);
  CHECK(classes.count(2) == http::max_memory_waits);
  CHECK(classes.count(5) == 1);
}

TEST_CASE("On SIGTERM, HTTP finishes what it began and refuses the rest", "[http]") {
  HttpCluster cluster{{}, with_files()};
  const std::string job = cluster.post_job("a");
  HttpSocket idle = cluster.connect();
  HttpSocket finishing = begin_submission(cluster);
  const HttpSocket never_finishing = begin_submission(cluster);
  // Once one is turned away, the others are known to be waiting.
  auto waiters =
      connect_and_send(cluster, few_waits + 1, HttpSocket::head("GET " + job + "?wait=5m"));
  REQUIRE(eventually([&] { return count_answered(waiters) == 1; }));

  cluster.producer().signal(SIGTERM);
  REQUIRE(eventually([&] { return cluster.http("GET /readyz").status == 503; }));
  finishing.send("b");
  idle.request(submit_route, "c");
  CHECK(finishing.reply().status == 201);
  CHECK(contains(idle.reply().error(), "stopping"));
  CHECK(cluster.http("GET /healthz").status == 200);
  CHECK(states_of(waiters).count("waiting") == few_waits);
  CHECK(cluster.producer().wait() == 0);

  cluster.start_producer();
  CHECK(cluster.queue("q")["waiting"] == 2);
}

TEST_CASE("While the store fails, HTTP says why and the producer stays healthy", "[http]") {
  HttpCluster cluster;
  const auto limit_files = [&](rlim_t bytes) {
    const rlimit limit{bytes, RLIM_INFINITY};
    REQUIRE(prlimit(cluster.producer().pid(), RLIMIT_FSIZE, &limit, nullptr) == 0);
  };
  limit_files(4 * limits::kib);
  const HttpReply refused = cluster.http(submit_route, "a");
  CHECK(refused.status == 503);
  CHECK(contains(refused.head, "Retry-After"));
  CHECK(contains(cluster.http("GET /readyz").error(), "store"));
  CHECK(contains(cluster.http("GET /metrics").body, "\ndrainq_store_failing 1\n"));
  CHECK(cluster.http("GET /healthz").status == 200);

  limit_files(RLIM_INFINITY);
  REQUIRE(eventually([&] { return cluster.http("GET /readyz").status == 200; }));
  CHECK(cluster.http(submit_route, "b").status == 201);
  CHECK(cluster.waiting() == 1);
}

}  // namespace drainq::test
