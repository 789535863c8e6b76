#include <drainq/client.h>

#include <string>
#include <vector>

#include "common/exit_code.h"
#include "tests/support/samples.h"
#include "tests/system/scenario.h"

namespace drainq::test {

TEST_CASE("a command gets its job's headers and time, however it was submitted", "[headers]") {
  Cluster cluster;
  cluster.env["DRAINQ_HEADERS"] = "the consumer's own";
  cluster.start_producer();
  cluster.start_shell_consumer("q", R"(printf '["%s",%s]' $DRAINQ_SUBMITTED_AT "$DRAINQ_HEADERS")");
  client::Client client{{.connect = cluster.ports.address().text()}};
  const auto check = [&](std::uint64_t id, const Json& headers) {
    const std::string output = client.wait(id).output;
    const Json job = cluster.show(id);
    CHECK(Json::parse(output) == Json::array({job.at("submitted_at"), headers}));
    CHECK(job.at("options").at("headers") == headers);
  };

  const Args flags{"--header", "a=1=2,3", "--header", "é \"b\"=\n"};
  cluster.submit("q", join(flags, {"x"}));
  check(1, {{"a", "1=2,3"}, {"é \"b\"", "\n"}});
  CHECK(contains(cluster.drainq({"show", "1"}).out, "a=1=2,3"));

  cluster.submit("q", {"--header", "a=flag", "--header", "b=", "--jsonl", "-"},
                 R"({"payload":"x","headers":{"a":"own","n":17,"none":null}})"
                 "\n"
                 R"({"payload":"y","headers":null})");
  check(2, {{"a", "own"}, {"b", ""}, {"n", "17"}});
  check(3, {{"a", "flag"}, {"b", ""}});

  const std::string most(8191, '\1');
  check(client.submit("q", "x", {.headers = {{"a", most}}}).id, {{"a", most}});

  const std::string file = cluster.dir.write(
      "s.toml", "[schedules.a]\nqueue = 'q'\nevery = '1d'\nheaders = { from = 'file' }\n");
  REQUIRE(cluster.drainq({"schedule", "apply", file}).exit == exit_code::done);
  check(client.run_schedule("a"), {{"from", "file"}});
  cluster.drainq({"schedule", "set", "b", "--queue", "q", "--every", "1d", "--header", "from=set"});
  check(client.run_schedule("b"), {{"from", "set"}});

  const auto ran = cluster.drainq(
      {"run", "--header", "a=b", "--", "sh", "-c", "echo $DRAINQ_HEADERS"}, {.input = "x\n"});
  CHECK(ran.out == "{\"a\":\"b\"}\n");
}

TEST_CASE("bad headers are refused with their cause, and their line", "[headers]") {
  Cluster cluster;
  cluster.start_producer();
  const auto refusal = [&](const Args& args, const std::string& input = {}) {
    const Finished done = cluster.drainq(join({"submit", "q"}, args), {.input = input});
    CHECK(done.exit == exit_code::usage);
    return done.err;
  };
  CHECK(contains(refusal({"x", "--header", "a"}), "--header: expected NAME=VALUE"));
  CHECK(contains(refusal({"x", "--header", "a=1", "--header", "a=2"}), "'a' is given twice"));
  for (const std::string bad : {"[]", "5", R"({"a":{}})", R"({"":"x"})", R"({"a":"\u0000"})"}) {
    CHECK(contains(refusal({"--jsonl", "-"}, R"({"payload":"x","headers":)" + bad + "}"),
                   "line 1: header"));
  }
  const std::string half(4096, 'x');
  CHECK(contains(refusal({"--header", "a=" + half, "--jsonl", "-"},
                         R"({"payload":"x","headers":{"b":")" + half + "\"}}"),
                 "line 1: header 'b' takes"));
  CHECK(cluster.queue("q").is_null());
}

TEST_CASE("a queue and an idempotency key name a job wherever its id does", "[keys]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.submit("other", {"x", "--idempotency-key", "order 17"});
  cluster.submit("q", {"unkeyed"});
  cluster.submit("q", {"x", "--idempotency-key", "order 17"});
  const auto keyed = [&](const Args& command) {
    return cluster.drainq(join(command, {"--queue", "q", "--key", "order 17"}));
  };
  CHECK(Json::parse(keyed({"show", "--json"}).out) == cluster.show(3));
  CHECK(Json::parse(keyed({"list", "--json"}).out).at("id") == 3);
  CHECK(keyed({"cancel"}).out == "cancelled 1 job\n");
  CHECK(keyed({"retry", "--state", "cancelled"}).out == "retried 1 job\n");
  cluster.start_shell_consumer("q", "echo log of $DRAINQ_JOB_ID >&2");
  CHECK(keyed({"logs", "--follow"}).out == "log of 3\n");

  client::Client client{{.connect = cluster.ports.address().text()}};
  CHECK(client.job("other", "order 17").id == 1);
  CHECK(contains(usage_error([&] { client.job("q", "order 18"); }), "no job with the idem"));
  for (const Args& bad : std::vector<Args>{{"show"},
                                           {"show", "--key", "order 17"},
                                           {"show", "3", "--queue", "q"},
                                           {"logs", "3", "--queue", "q", "--key", "order 17"},
                                           {"cancel", "--key", "order 17"},
                                           {"cancel", "--queue", "other", "--key", "", "--yes"},
                                           {"cancel", "--queue", "other", "--key", "unknown"}}) {
    CAPTURE(bad);
    CHECK(cluster.drainq(bad).exit == exit_code::usage);
  }
  CHECK(cluster.show(1).at("state") == "waiting");
}

}  // namespace drainq::test
