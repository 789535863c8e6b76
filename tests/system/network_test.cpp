#include <fstream>
#include <string>
#include <thread>

#include "common/limits.h"
#include "tests/support/relay.h"
#include "tests/system/scenario.h"

namespace drainq::test {

TEST_CASE("a consumer behind a stalled link loses its job and rejoins later", "[network]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer(with_brief_timeout);
  Relay relay{cluster.ports.address()};
  cluster.start_shell_consumer("q", gate.pass() + "echo rejoined",
                               {"-j", "1", "--connect", relay.address().text()});
  const auto batch = cluster.submit("q", {"1"});
  gate.wait_for_arrivals(1);
  auto& bystander = start_bystander(cluster);

  relay.stall();
  check_each_ran_once(cluster, batch, 1);
  CHECK(bystander.stop() == 0);
  gate.open();
  relay.resume();
  CHECK(cluster.drainq({"submit", "q", "2", "--wait"}).out == "rejoined\n");
  check_answers(cluster.results(batch), 1);
}

TEST_CASE("resetting the jobs connection and then the results connection repeats nothing",
          "[network]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  Relay relay{cluster.ports.address()};
  auto& consumer =
      cluster.start_shell_consumer("q", note_start + gate.pass() + answer_twice + "; echo >> ended",
                                   {"-j", "4", "--connect", relay.address().text()});
  const auto batch = cluster.submit("q", {}, numbered_lines(1, 4));
  gate.wait_for_arrivals(4);
  start_bystander(cluster);

  relay.reset(Channel::jobs);
  REQUIRE(eventually([&] { return relay.connections(Channel::jobs) > 1; }));
  std::this_thread::sleep_for(limits::reconnect_window + (2 * limits::probe_interval));

  // The reports are on their way when their connection breaks.
  relay.stall(Channel::results);
  gate.open();
  REQUIRE(eventually([&] { return cluster.dir.lines("ended").size() == 4; }));
  CHECK(cluster.results(batch).empty());
  relay.reset(Channel::results);
  relay.resume();
  check_each_ran_once(cluster, batch, 4);
  CHECK(consumer.stop() == 0);
}

TEST_CASE("connections that are reset again and again under load repeat nothing", "[network]") {
  constexpr int rounds = 9;
  constexpr int round_jobs = 40;
  Cluster cluster;
  cluster.start_producer();
  Relay relay{cluster.ports.address()};
  const Args through_relay{"--connect", relay.address().text()};
  cluster.start_shell_consumer("q", note_start + answer_twice, join({"-j", "2"}, through_relay));
  auto& submit =
      cluster.start(join({"drainq", "submit", "q", "--batch", "b", "--wait"}, through_relay),
                    {.input_pipe = true});
  for (int round = 0; round < rounds; ++round) {
    const int sent = round * round_jobs;
    submit.write(numbered_lines(sent + 1, sent + round_jobs));
    REQUIRE(eventually([&] { return std::ssize(cluster.dir.lines("starts")) > sent; }));
    relay.reset(static_cast<Channel>(round % 3));
  }
  const auto finished = submit.finish();
  CHECK(finished.exit == 0);
  CHECK(split_lines(finished.out).size() == rounds * round_jobs);
  check_each_ran_once(cluster, "b", rounds * round_jobs);
}

TEST_CASE("a payload that takes several consumer timeouts to cross a link gets through",
          "[network]") {
  Cluster cluster;
  cluster.start_producer(with_brief_timeout);
  Relay relay{cluster.ports.address()};
  relay.throttle(1'000'000);
  cluster.start_consumer({"q", "--connect", relay.address().text(), "--", "wc", "-c"});
  const auto batch = cluster.submit("q", {"--payload-file", "-"}, std::string(3'000'000, 'x'));
  const auto job = cluster.wait_for_results(batch).at(0);
  CHECK(job.at("output") == "3000000\n");
  CHECK(cluster.show(job.at("id")).at("crashes") == 0);
}

TEST_CASE("a consumer follows a producer that returns at a new address under the same name",
          "[network]") {
  if (!has_namespaces()) return;
  Cluster cluster;
  Gate gate;
  const auto port = ":" + std::to_string(cluster.ports.first());
  const auto move_producer = [&](const std::string& host) {
    // In place, because it is the file and not its name that is mounted.
    std::fstream{cluster.dir / "hosts"} << host << " producer.test\n";
    cluster.env["DRAINQ_CONNECT"] = host + port;
    cluster.start_producer({"--listen", host + port});
  };
  cluster.dir.write("hosts", "");
  cluster.dir.write("nsswitch.conf", "hosts: files\n");
  move_producer("127.0.0.2");
  cluster.start_shell_consumer(
      "q", note_start + gate.pass() + answer_twice,
      {"-j", "1", "--connect", "producer.test" + port},
      {.wrapper = {"unshare", "--map-root-user", "--mount", "sh", "-ec",
                   R"(for f in hosts nsswitch.conf; do mount --bind $f /etc/$f; done; exec "$@")",
                   "sh"}});
  const auto batch = cluster.submit("q", {"1", "2"});
  gate.wait_for_arrivals(1);

  cluster.producer().stop(SIGKILL);
  move_producer("127.0.0.3");
  gate.open();
  check_each_ran_once(cluster, batch, 2);
}

TEST_CASE("the programs meet at localhost and over IPv6 and on a Unix socket", "[network]") {
  const std::string host = GENERATE("localhost", "[::1]", "unix");
  if (host == "[::1]" && !contains(read_file("/proc/net/if_inet6"), " lo")) {
    WARN("skipped: this machine has no IPv6 loopback");
    return;
  }
  Cluster cluster;
  const auto address =
      host + ":" + (host == "unix" ? "socket" : std::to_string(cluster.ports.first()));
  cluster.env["DRAINQ_CONNECT"] = address;
  cluster.start_producer({"--listen", address});
  cluster.start_consumer({"q", "--echo"});
  CHECK(cluster.drainq({"submit", "q", "there and back", "--wait"}).out == "there and back");
}

TEST_CASE("a producer names the port that is in use and exits 2", "[network]") {
  Cluster cluster;
  const auto taken =
      cluster.ports.address().at(GENERATE(Channel::clients, Channel::jobs, Channel::results));
  const auto holder = listen_on(taken);
  const auto serve = cluster.drainq({"serve", "--listen", cluster.ports.address().text()});
  CHECK(serve.exit == 2);
  CHECK(contains(serve.err, taken.text()));
  CHECK(contains(serve.err, "in use"));
}

TEST_CASE("a second producer cannot take the first one's data folder or Unix socket", "[network]") {
  Cluster cluster;
  cluster.env["DRAINQ_CONNECT"] = "unix:socket";
  cluster.start_producer({"--listen", "unix:socket"});
  const auto batch = cluster.submit("q", {"1"});

  const auto same_data =
      cluster.drainq({"serve", "--data", "data", "--listen", cluster.ports.address().text()});
  CHECK(same_data.exit == 2);
  CHECK(contains(same_data.err, "in use"));
  const auto same_socket = cluster.drainq({"serve", "--data", "other", "--listen", "unix:socket"});
  CHECK(same_socket.exit == 2);
  CHECK(contains(same_socket.err, "in use"));

  CHECK(cluster.queue("q").at("waiting") == 1);

  cluster.restart_producer(SIGKILL);
  start_bystander(cluster);
  check_each_ran_once(cluster, batch, 1);
}

TEST_CASE("a producer does not replace a file with its Unix socket", "[network]") {
  Cluster cluster;
  cluster.dir.write("notes", "mine");
  CHECK(cluster.drainq({"serve", "--listen", "unix:notes"}).exit == 2);
  CHECK(cluster.dir.read("notes") == "mine");
}

}  // namespace drainq::test
