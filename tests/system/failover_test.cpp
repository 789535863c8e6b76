// Two producers on one PostgreSQL database, with jobs running throughout.
#include <algorithm>
#include <chrono>
#include <csignal>
#include <string>

#include "common/exit_code.h"
#include "producer/store/postgres_connection.h"
#include "tests/http/client.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"
#include "tests/support/postgres.h"
#include "tests/support/relay.h"

namespace drainq::test {
namespace {

constexpr const char* became_active = "this producer is active";

class FailoverScene {
 public:
  explicit FailoverScene(const std::string& consumer_timeout) {
    cluster.env["DRAINQ_CONNECT"] = address(0) + "," + address(1);
    cluster.env["DRAINQ_CONSUMER_TIMEOUT"] = consumer_timeout;
  }

  [[nodiscard]] std::string address(int producer) const {
    return (producer == 0 ? cluster.ports : second_ports_).address().text();
  }

  Process& start_producer(int producer, const std::string& url, const Args& args = {}) {
    Process& process =
        cluster.start_producer(join({"--listen", address(producer), "--store", url}, args));
    REQUIRE(
        eventually([&] { return store_at(producer) == "ok" || store_at(producer) == "standby"; }));
    return process;
  }

  std::string store_at(int producer) {
    return Json::parse(
        cluster.drainq({"status", "--json", "--connect", address(producer)}).out)["store"];
  }

  // Returns with jobs running and more waiting, all for one `submit --wait`.
  void add_load() {
    if (submitter_ == nullptr) {
      for (int i = 0; i < 2; ++i) {
        cluster.start_shell_consumer("q", "echo $1 >> starts; sleep 0.05; echo $1", {"-j", "3"});
      }
      submitter_ = &cluster.start({"drainq", "submit", "q", "--wait", "--connect-timeout", "90s"},
                                  {.input_pipe = true});
    }
    submitter_->write(numbered_lines(jobs_ + 1, jobs_ + 100));
    REQUIRE(eventually([&] { return std::ssize(cluster.dir.lines("starts")) > jobs_ + 10; }));
    jobs_ += 100;
  }

  void check_that_every_job_ran_once() {
    const Finished finished = submitter_->finish();
    CHECK(finished.exit == exit_code::done);
    CHECK(finished.out == numbered_lines(1, jobs_));
    auto starts = cluster.dir.lines("starts");
    std::ranges::sort(starts, {}, [](const std::string& line) { return std::stoi(line); });
    CHECK(starts == split_lines(numbered_lines(1, jobs_)));
  }

  Postgres postgres;
  Cluster cluster;

 private:
  Ports second_ports_;
  Process* submitter_ = nullptr;
  int jobs_ = 0;
};

bool logs_within(Process& producer, const char* text, std::chrono::seconds limit) {
  const std::size_t before = producer.err().rfind("standing by");
  return eventually([&] { return producer.err().find(text, before) != std::string::npos; }, limit);
}

}  // namespace

TEST_CASE("a standby takes over within 2 s of SIGTERM and 5 s of SIGKILL, and no job runs twice",
          "[failover][postgres]") {
  FailoverScene scene{"60s"};
  auto& first = scene.start_producer(0, scene.postgres.url());
  auto& second = scene.start_producer(1, scene.postgres.url());
  REQUIRE(scene.store_at(1) == "standby");

  scene.add_load();
  first.signal(SIGTERM);
  CHECK(logs_within(second, became_active, std::chrono::seconds{2}));
  CHECK(first.wait() == exit_code::done);

  auto& third = scene.start_producer(0, scene.postgres.url());
  scene.add_load();
  second.signal(SIGKILL);
  CHECK(logs_within(third, became_active, std::chrono::seconds{5}));
  scene.check_that_every_job_ran_once();
}

TEST_CASE("an HTTP request in progress does not hold up a handover, and is then refused",
          "[failover][postgres][http]") {
  FailoverScene scene{"60s"};
  const Address http = scene.cluster.ports.spare();
  auto& first = scene.start_producer(0, scene.postgres.url(), {"--http", http.text()});
  auto& second = scene.start_producer(1, scene.postgres.url());
  HttpSocket slow{http};
  slow.request("POST /v1/queues/q/jobs", "", {"Content-Length: 1", "Expect: 100-continue"});
  REQUIRE(slow.reply().status == 100);

  first.signal(SIGTERM);
  REQUIRE(logs_within(second, became_active, patience));
  slow.send("a");
  const HttpReply refused = slow.reply();
  REQUIRE(refused.status == 503);
  CHECK(contains(refused.error(), "stopping"));
  CHECK(first.wait() == exit_code::done);
  CHECK(scene.cluster.queue("q").is_null());
}

TEST_CASE("a submission whose commit lands, but whose reply is lost, is stored once",
          "[failover][postgres]") {
  FailoverScene scene{"60s"};
  Relay relay{scene.postgres.address()};
  auto& active = scene.start_producer(0, scene.postgres.url(relay.address()));
  const auto stored = [&] { return scene.postgres.sql("SELECT * FROM drainq.meta ORDER BY 2"); };
  const std::string before = stored();

  // This lock stops a commit at its first statement, and lets reads pass.
  producer::PostgresConnection blocker{scene.postgres.url(), patience};
  blocker.query("BEGIN");
  blocker.query("LOCK drainq.store IN EXCLUSIVE MODE");
  auto& submitter = scene.cluster.start({"drainq", "submit", "q", "a", "--connect-timeout", "90s"});
  REQUIRE(eventually([&] {
    return scene.postgres.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") != "0";
  }));
  relay.stall();
  blocker.query("COMMIT");
  REQUIRE(eventually([&] { return stored() != before; }));
  relay.reset();
  relay.resume();

  CHECK(submitter.wait() == exit_code::done);
  CHECK(contains(active.err(), "the store failed"));
  CHECK(scene.cluster.queue("q")["waiting"] == 1);
}

TEST_CASE("a producer that is frozen or cut off is replaced in time, and comes back as a standby",
          "[failover][postgres]") {
  const bool frozen = GENERATE(true, false);
  FailoverScene scene{"6s"};
  Relay relay{scene.postgres.address()};
  auto& first = scene.start_producer(0, scene.postgres.url(relay.address()));
  auto& second = scene.start_producer(1, scene.postgres.url());

  scene.add_load();
  frozen ? first.signal(SIGSTOP) : relay.stall();
  CHECK(logs_within(second, became_active, std::chrono::seconds{6}));
  // This waits in its socket, for it to find while it still believes that it is active.
  auto& late = scene.cluster.start(
      {"drainq", "submit", "late", "x", "--connect", scene.address(0), "--connect-timeout", "2s"});
  scene.add_load();
  frozen ? first.signal(SIGCONT) : relay.resume();

  CHECK(eventually([&] { return scene.store_at(0) == "standby"; }));
  CHECK(late.wait() == exit_code::unavailable);
  scene.check_that_every_job_ran_once();
  CHECK(scene.store_at(1) == "ok");
  CHECK(scene.cluster.queue("late").is_null());
}

TEST_CASE("a crash of PostgreSQL, or a reset connection to it, loses and repeats nothing",
          "[failover][postgres]") {
  FailoverScene scene{"60s"};
  Relay relay{scene.postgres.address()};
  auto& producer = scene.start_producer(0, scene.postgres.url(relay.address()));
  for (int i = 0; i < 2; ++i) {
    scene.add_load();
    relay.reset();
  }

  scene.add_load();
  const auto accepted = scene.cluster.submit("unserved", {"a"});
  scene.postgres.stop();
  const auto refused = scene.cluster.drainq({"submit", "q", "x", "--connect-timeout", "1s"});
  CHECK(refused.exit == exit_code::unavailable);
  CHECK(contains(refused.err, "cannot use PostgreSQL"));
  CHECK(contains(scene.store_at(0), "cannot use PostgreSQL"));
  const auto status = split_lines(scene.cluster.drainq({"status"}).out);
  REQUIRE(status.size() == 1);  // No claim that there are no queues or consumers.
  CHECK(status[0].starts_with("The store is not ready"));

  scene.postgres.start();
  scene.check_that_every_job_ran_once();
  scene.cluster.start_consumer({"unserved", "--echo"});
  CHECK(scene.cluster.drainq({"results", accepted, "--wait"}).out == "a");
  CHECK_FALSE(contains(producer.err() + refused.err, Postgres::password));
}

}  // namespace drainq::test
