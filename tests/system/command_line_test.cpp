#include <drainq/client.pb.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <set>
#include <string>
#include <utility>
#include <vector>
#include <zmq.hpp>

#include "common/text/time_text.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {
namespace {

TEST_CASE("a word that is no command is refused, even with --help", "[cli]") {
  Cluster cluster;
  for (const Args& args :
       {Args{"nonsense"}, Args{"nonsense", "--help"}, Args{"--json", "nonsense", "--version"}}) {
    const auto refused = cluster.drainq(args);
    CHECK(refused.exit == 2);
    CHECK(contains(refused.err, "'nonsense' is not a command"));
  }
  for (const auto* command : {"run", "parallel", "submit", "cancel"}) {
    const auto help = cluster.drainq({command, "--help"});
    CHECK(help.exit == 0);
    CHECK(contains(help.out, std::string{"  drainq "} + command));
  }
}

TEST_CASE("the README's first commands can be pasted at once", "[cli]") {
  Cluster cluster;
  const Ports web;
  cluster.env["DRAINQ_LISTEN"] = cluster.ports.address().text();
  auto script = read_file(source_dir() / "README.md");
  script = script.substr(script.find("\nfind docs"));
  script.resize(script.find("```"));
  const std::string usual = "127.0.0.1:8080";
  script.replace(script.find(usual), usual.size(), web.address().text());
  const auto pasted =
      cluster
          .start(
              {"bash", "-ec", "mkdir docs; : > docs/a; trap 'kill $(jobs -p); wait' EXIT" + script})
          .finish();
  CHECK(pasted.exit == 0);
  CHECK(contains(pasted.out, "  docs/a\n1000: 2 2 2 5 5 5\n"));
  CHECK(contains(pasted.out, "1010: 2 5 101\nQUEUE"));
}

TEST_CASE("a wait does not blame a consumer that is only just starting", "[cli]") {
  Cluster cluster;
  cluster.start_producer();
  const auto start = std::chrono::steady_clock::now();
  auto& submit = cluster.start({"drainq", "submit", "q", "x", "--wait"});
  submit.wait_for_log("no consumer serves");
  CHECK(std::chrono::steady_clock::now() - start > std::chrono::seconds{1});
  CHECK(contains(cluster.drainq({"submit", "q", "x"}).err, "no consumer serves"));
}

TEST_CASE("on a terminal, a submit gives a consumer a moment to arrive", "[cli]") {
  Cluster cluster;
  cluster.env["TERM"] = "xterm";
  cluster.start_producer();
  CHECK(contains(cluster.drainq({"submit", "nobody", "x"}, {.terminal = true}).out,
                 "no consumer serves"));

  // A machine that is too busy to start a consumer within that moment gets another try.
  int round = 0;
  CHECK(eventually([&] {
    const auto queue = "q" + std::to_string(++round);
    auto& submit = cluster.start({"drainq", "submit", queue, "x"}, {.terminal = true});
    REQUIRE(eventually([&] { return !cluster.queue(queue).is_null(); }));
    cluster.start_consumer({queue, "--echo"});
    REQUIRE(submit.wait() == 0);
    return !contains(submit.out(), "no consumer serves");
  }));
}

TEST_CASE("rates, durations and dates have their usual spellings", "[cli]") {
  Cluster cluster;
  cluster.start_producer();
  const std::vector<std::pair<std::string, double>> rates{
      {"5", 5}, {"120/min", 2}, {"3 / sec", 3}, {"7200/hour", 2}, {"450/15m", 0.5}};
  for (const auto& [text, rate] : rates) {
    CHECK(Json::parse(cluster.drainq({"limit", "q", "--rate", text, "--json"}).out)["rate"] ==
          rate);
  }
  for (const auto* text : {"5/", "/s", "5/0s", "5/month", "5x/s", "nan", "-1"}) {
    CHECK(cluster.drainq({"limit", "q", "--rate", text}).exit == 2);
  }

  cluster.submit("q", {"x", "--delay", "1h30m"});
  const auto job = cluster.show(1);
  CHECK(job["options"]["delay"] == 5400);
  const auto listed = [&](const std::string& since, const std::string& zone) {
    const auto found =
        cluster.drainq({"list", "--json", "--since", since}, {.env = {{"TZ", zone}}});
    REQUIRE(found.exit == 0);
    return json_lines(found.out).size();
  };
  const std::string submitted = job["submitted_at"];
  CHECK(listed(submitted.substr(0, 10), "UTC") == 1);
  CHECK(listed("2999-12-01", "UTC") == 0);
  CHECK(listed("2 hours ago", "UTC") == 1);
  const auto in_an_hour = format_time(parse_time(submitted) + 3'600'000).substr(0, 16);
  CHECK(listed(in_an_hour, "UTC") == 0);
  CHECK(listed(in_an_hour, "Asia/Tokyo") == 1);
}

TEST_CASE("list, retry and cancel take many ids, also from stdin", "[cli]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.submit("q", {}, numbered_lines(1, 9));
  CHECK(cluster.drainq({"cancel", "--job", "4", "--job", "9,4", "1"}).out == "cancelled 3 jobs\n");
  CHECK(cluster.drainq({"cancel", "--job", "-"}, {.input = "2 3\r\n\n5"}).out ==
        "cancelled 3 jobs\n");
  CHECK(cluster.drainq({"cancel", "--job", "-"}).out == "cancelled 0 jobs\n");
  CHECK(cluster.drainq({"list", "--json", "--job", "-"}).out.empty());
  CHECK(cluster.drainq({"cancel", "--job", "-"}, {.input = "6\nseven\n"}).exit == 2);
  CHECK(cluster.drainq({"list", "--job", ""}).exit == 2);
  CHECK(cluster.queue("q")["cancelled"] == 6);

  const auto retried = cluster.drainq({"retry", "--state", "cancelled", "--job", "99,1,9"});
  CHECK(retried.exit == 2);
  CHECK(contains(retried.err, "99"));
  CHECK(retried.out == "retried 2 jobs\n");
  const auto listed = json_lines(cluster.drainq({"list", "--json", "--job", "9,2"}).out);
  REQUIRE(listed.size() == 2);
  CHECK(listed[0]["state"] == "cancelled");
  CHECK(listed[1]["state"] == "waiting");
}

TEST_CASE("cancelling a group's jobs by their ids starts none of them", "[cli]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer("q", "echo $1 >> starts; false");
  cluster.submit("q", {"--group", "g", "--backoff", "1h"}, numbered_lines(1, 20));
  REQUIRE(eventually([&] { return cluster.queue("q")["delayed"] == 1; }));
  CHECK(cluster.drainq({"cancel", "--job", "-"}, {.input = numbered_lines(1, 20)}).exit == 0);
  CHECK(cluster.queue("q")["cancelled"] == 20);
  CHECK(cluster.dir.read("starts") == "1\n");
}

TEST_CASE("every step of one retry or cancel has the same mark, and the next has another",
          "[cli]") {
  Cluster cluster;
  zmq::context_t context;
  zmq::socket_t producer{context, zmq::socket_type::router};
  producer.set(zmq::sockopt::linger, 0);
  producer.bind(cluster.ports.address().at(Channel::clients).endpoint());
  std::set<std::uint64_t> marks;
  for (const auto* command : {"retry", "cancel"}) {
    auto& client = cluster.start({"drainq", command, "--batch", "b"});
    REQUIRE(eventually([&] {
      zmq::message_t peer;
      zmq::message_t frame;
      if (!producer.recv(peer, zmq::recv_flags::dontwait)) return !client.running();
      wire::Request request;
      REQUIRE((producer.recv(frame) && request.ParseFromString(frame.to_string())));
      marks.insert(request.select().once());
      wire::Reply reply;
      reply.set_version(wire::VERSION_CURRENT);
      reply.set_id(request.id());
      reply.mutable_selected()->set_matched(1);
      reply.mutable_selected()->set_cursor(request.select().cursor() + 1);
      reply.mutable_selected()->set_complete(request.select().cursor() == 2);
      producer.send(peer, zmq::send_flags::sndmore);
      producer.send(zmq::message_t{reply.SerializeAsString()}, zmq::send_flags::none);
      return false;
    }));
    CHECK(contains(client.out(), " 3 jobs"));
  }
  CHECK(marks.size() == 2);
  CHECK_FALSE(marks.contains(0));
}

TEST_CASE("a submit whose key is refused does not advise --resume", "[cli]") {
  Cluster cluster;
  cluster.drainq({"keygen", "keys"});
  cluster.start_producer({"--credentials", "keys/producer.key"});
  auto key = cluster.dir.read("keys/consumer.key");
  const std::string role = "role = consumer";
  const auto file =
      cluster.dir.write("wrong.key", key.replace(key.find(role), role.size(), "role = client"));
  for (const Args& args : {Args{"--credentials", file}, Args{"--connect-timeout", "3s"}}) {
    const auto refused = cluster.drainq(join({"submit", "q", "x"}, args));
    CHECK(refused.exit == 3);
    CHECK_FALSE(contains(refused.err, "--resume"));
  }
}

TEST_CASE("a quiet pipe refreshes its batch, and outlasts an absent producer", "[cli]") {
  Cluster cluster;
  cluster.start_producer();
  // libfaketime is loaded ahead of ASan, and allocates when ASan's allocator asks it for the time.
  std::string asan_options = "verify_asan_link_order=0:allocator_release_to_os_interval_ms=-1:";
  if (const char* const given = std::getenv("ASAN_OPTIONS")) asan_options += given;
  auto& quiet =
      cluster.start({"drainq", "submit", "q", "--batch", "b", "--connect-timeout", "2s"},
                    {.env = {{"LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1"},
                             {"FAKETIME_TIMESTAMP_FILE", cluster.dir.write("clock", "+0")},
                             {"FAKETIME_NO_CACHE", "1"},
                             {"FAKETIME_DONT_FAKE_MONOTONIC", "0"},
                             {"ASAN_OPTIONS", asan_options}},
                     .input_pipe = true});
  quiet.write("1\n");
  quiet.wait_for_log("no consumer serves");

  // Only a refresh can bring it the news that its batch was taken over.
  cluster.submit("q", {"--batch", "b", "--resume"}, "1\n2\n");
  REQUIRE(cluster.producer().stop() == 0);
  cluster.dir.write("clock", "+1h");
  quiet.wait_for_log("waiting up to 2s");
  CHECK_FALSE(eventually([&] { return !quiet.running(); }, std::chrono::seconds{2}));
  cluster.start_producer();
  CHECK(quiet.wait() == 2);
  CHECK(contains(quiet.err(), "taken over"));
}

}  // namespace
}  // namespace drainq::test
