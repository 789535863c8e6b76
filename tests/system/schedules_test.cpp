#include <drainq/client.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <set>
#include <string>
#include <vector>

#include "common/exit_code.h"
#include "common/text/time_text.h"
#include "tests/support/postgres.h"
#include "tests/system/scenario.h"

namespace drainq::test {
namespace {

const std::string note_time = "echo $DRAINQ_SCHEDULED_AT >> times";
const Args every_tick{"--every", "100ms", "--missed", "all", "--overlap", "allow"};

std::vector<Json> schedule_json(Cluster& cluster, const Args& args) {
  const auto finished = cluster.drainq(join({"schedule", "--json"}, args));
  INFO(finished.err);
  REQUIRE(finished.exit == exit_code::done);
  return json_lines(finished.out);
}

void wait_for_more_times(Cluster& cluster, std::size_t more) {
  const std::size_t before = cluster.dir.lines("times").size();
  REQUIRE(eventually([&] { return cluster.dir.lines("times").size() >= before + more; }));
}

// Pauses "tick". From its first time to its last, each must have had one job.
void check_one_job_for_each_tick(Cluster& cluster, const Json& as_set) {
  const Json paused = schedule_json(cluster, {"pause", "tick"}).at(0);
  const std::int64_t first = parse_time(as_set.at("next_at").get<std::string>());
  const std::int64_t last = parse_time(paused.at("last_scheduled_at").get<std::string>());
  std::set<std::string> expected;
  for (std::int64_t time = first; time <= last; time += 100) expected.insert(format_time(time));
  REQUIRE(eventually([&] { return cluster.queue("q")["succeeded"] == paused.at("last_job"); }));
  CHECK(paused.at("last_job") == expected.size());
  const auto seen = cluster.dir.lines("times");
  CHECK(std::set(seen.begin(), seen.end()) == expected);
}

// The wall clock is then whatever the file "clock" says.
ProcessOptions with_clock(Cluster& cluster, const std::string& clock) {
  // libfaketime is loaded ahead of ASan, and allocates when ASan's allocator asks it for the time.
  std::string asan_options = "verify_asan_link_order=0:allocator_release_to_os_interval_ms=-1:";
  if (const char* const given = std::getenv("ASAN_OPTIONS")) asan_options += given;
  return {.env = {{"LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1"},
                  {"FAKETIME_TIMESTAMP_FILE", cluster.dir.write("clock", clock)},
                  {"FAKETIME_NO_CACHE", "1"},
                  {"FAKETIME_DONT_FAKE_MONOTONIC", "1"},
                  {"TZ", "UTC"},
                  {"ASAN_OPTIONS", asan_options}}};
}

}  // namespace

TEST_CASE("each time of a schedule has one job through kills of the producer", "[schedules]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_shell_consumer("q", note_time);
  const Json as_set =
      schedule_json(cluster, join({"set", "tick", "--queue", "q"}, every_tick)).at(0);
  for (int kills = 0; kills < 4; ++kills) {
    wait_for_more_times(cluster, 2);
    cluster.restart_producer(SIGKILL);
  }
  wait_for_more_times(cluster, 2);
  check_one_job_for_each_tick(cluster, as_set);
}

TEST_CASE("each time of a schedule has one job through failovers", "[schedules][postgres]") {
  const Postgres postgres;
  Cluster cluster;
  const Ports second;
  const Args addresses{cluster.ports.address().text(), second.address().text()};
  cluster.env["DRAINQ_CONNECT"] = addresses[0] + "," + addresses[1];
  const auto start = [&](int which) {
    return &cluster.start_producer({"--listen", addresses[which], "--store", postgres.url()});
  };
  Process* active = start(0);
  cluster.start_shell_consumer("q", note_time);
  const std::string payload(60'000, 'x');
  const Json as_set =
      schedule_json(cluster, join({"set", "tick", payload, "--queue", "q"}, every_tick)).at(0);
  for (const int which : {1, 0}) {
    Process* standby = start(which);
    standby->wait_for_log("standing by");
    wait_for_more_times(cluster, 2);
    active->signal(SIGKILL);
    active->wait();
    active = standby;
    active->wait_for_log("this producer is active");
  }
  wait_for_more_times(cluster, 2);
  check_one_job_for_each_tick(cluster, as_set);
  CHECK(schedule_json(cluster, {"show", "tick"}).at(0).at("payload") == payload);
}

TEST_CASE("a nightly job runs once as the wall clock steps around a change of time",
          "[schedules]") {
  Cluster cluster;
  cluster.start_producer({}, with_clock(cluster, "2030-10-26 12:00:00"));
  cluster.start_shell_consumer("q", note_time);
  const Args set{"set", "nightly", "--queue", "q", "--cron", "30 2 * * *", "--tz", "Europe/Berlin"};
  schedule_json(cluster, set);
  const auto go_to = [&](const std::string& clock, const std::string& next, int jobs) {
    INFO(clock);
    cluster.dir.write("clock", clock);
    REQUIRE(eventually([&] {
      const Json told = schedule_json(cluster, set).at(0);
      return told.at("next_at") == next + ":00.000Z" && told.at("last_outcome").is_object() &&
             told.at("last_outcome").at("job") == jobs && told.at("last_job") == jobs;
    }));
  };
  go_to("2030-10-27 00:30:01", "2030-10-28T01:30", 1);  // 02:30 in Berlin,
  go_to("2030-10-27 01:30:01", "2030-10-28T01:30", 1);  // and 02:30 there again.
  go_to("2030-10-27 00:00:00", "2030-10-28T01:30", 1);
  cluster.restart_producer(SIGKILL);
  go_to("2030-10-27 00:30:01", "2030-10-28T01:30", 1);
  go_to("2031-03-30 01:00:01", "2031-03-31T00:30", 2);  // A night with no 02:30.
  go_to("2030-10-27 12:00:00", "2030-10-28T01:30", 2);
  go_to("2030-10-28 01:30:01", "2030-10-29T01:30", 3);
  CHECK(cluster.dir.lines("times") ==
        Args{"2030-10-27T00:30:00.000Z", "2031-03-30T01:00:00.000Z", "2030-10-28T01:30:00.000Z"});
}

TEST_CASE("the list of schedules tells the last outcome and why a time was skipped",
          "[schedules]") {
  Cluster cluster;
  Gate gate;
  cluster.start_producer();
  cluster.start_shell_consumer("q", gate.pass() + "echo no $1 >&2; exit 1");
  schedule_json(cluster,
                {"set", "tick", "--queue", "q", "--every", "100ms", "--attempts", "1", "luck"});
  const auto lists = [&](const std::string& text) {
    return contains(cluster.drainq({"schedule", "list"}).out, text);
  };
  REQUIRE(eventually([&] { return lists("overlap: the last job had not ended"); }));
  CHECK(lists("overdue for"));
  schedule_json(cluster, {"pause", "tick"});
  gate.open();
  REQUIRE(eventually([&] { return lists("job 1 failed"); }));
  CHECK(contains(cluster.drainq({"schedule", "show", "tick"}).out, "no luck"));
  CHECK(cluster.drainq({"schedule", "run", "tick"}).out == "2\n");
  CHECK(schedule_json(cluster, {"remove", "tick"}).at(0).at("change") == "removed");
  CHECK(cluster.drainq({"schedule", "remove", "tick"}).exit == exit_code::usage);
}

TEST_CASE("a producer that lacks a schedule's zone says so, and loses no time", "[schedules]") {
  Cluster cluster;
  cluster.start_producer({}, with_clock(cluster, "2030-01-01 12:00:00"));
  schedule_json(cluster, {"set", "s", "--queue", "q", "--cron", "@daily", "--tz", "Asia/Tokyo"});
  const auto restart_until = [&](const ProcessOptions& options, const char* field) {
    cluster.start_producer({}, options);
    REQUIRE(eventually(
        [&] { return !schedule_json(cluster, {"show", "s"}).at(0).at(field).is_null(); }));
    return schedule_json(cluster, {"show", "s"}).at(0);
  };
  cluster.producer().stop();
  ProcessOptions without_zones = with_clock(cluster, "2030-01-01 15:00:01");
  without_zones.env["TZDIR"] = cluster.dir.path();
  const Json troubled = restart_until(without_zones, "trouble");
  CHECK(contains(troubled.at("trouble").get<std::string>(), "tzdata"));
  CHECK(troubled.at("overdue_seconds").is_number());

  cluster.producer().stop();
  CHECK(restart_until(with_clock(cluster, "2030-01-01 15:02:00"), "last_job")
            .at("trouble")
            .is_null());
  CHECK(cluster.show(1).at("options").at("scheduled_at") == "2030-01-01T15:00:00.000Z");
}

TEST_CASE("applying a file of schedules changes only what differs", "[schedules]") {
  Cluster cluster;
  cluster.start_producer();
  const auto changes = [&](const std::string& file, const Args& more = {}) {
    std::string all;
    for (const Json& each : schedule_json(cluster, join({"apply", file}, more))) {
      all += each.at("name").get<std::string>() + " " + each.at("change").get<std::string>() + ";";
    }
    return all;
  };
  const std::string example = source_dir() / "examples/schedules.toml";
  CHECK(changes(example) == "nightly created;poll created;");
  CHECK(changes(example, {"--prune"}) == "nightly unchanged;poll unchanged;");

  const std::string saved_on_windows = cluster.dir.write(
      "one.toml", "\xEF\xBB\xBF[schedules.poll]\r\nqueue = 'feeds'\r\nevery = 600\r\n");
  CHECK(changes(saved_on_windows, {"--prune", "--dry-run"}) == "poll updated;nightly removed;");
  CHECK(changes(saved_on_windows) == "poll updated;");
  CHECK(changes(saved_on_windows, {"--prune"}) == "poll unchanged;nightly removed;");

  // More than one request holds, with the flaw in the last.
  std::string many;
  for (int i = 0; i < 1200; ++i) {
    many += "[schedules.s" + std::to_string(i) + "]\nqueue = 'q'\ncron = '@yearly'\n";
  }
  const std::vector<std::pair<std::string, std::string>> bad_files{
      {many + "[schedules.z]\nqueue = 'q'\ncron = '0 0 30 2 *'\n", "schedule 'z'"},
      {"[schedules.a]\nqueue = 'q'\nevry = '5m'\n", "line 3: 'evry': a schedule has no such"},
      {"[schedules.a]\nafter_jobs = 1\n", "no such field"},
      {"[schedules.a.b]\nqueue = 'q'\n", "needs quotes"},
      {"[[schedules]]\nname = 'a'\n", "[schedules.NAME]"},
      {"# nothing\n", "is empty"},
  };
  for (const auto& [text, cause] : bad_files) {
    const auto refused =
        cluster.drainq({"schedule", "apply", cluster.dir.write("bad.toml", text), "--prune"});
    INFO(refused.err);
    CHECK(refused.exit == exit_code::usage);
    CHECK(contains(refused.err, cause));
  }
  CHECK(schedule_json(cluster, {"list"}).size() == 1);
  changes(cluster.dir.write("many.toml", many));
  CHECK(schedule_json(cluster, {"list", "--queue", "q"}).size() == 1200);
  changes(cluster.dir.write("none.toml", "[schedules]\n"), {"--prune"});
  CHECK(schedule_json(cluster, {"list"}).empty());
}

TEST_CASE("a file prunes only its owner's schedules, and a setting takes one over", "[schedules]") {
  Cluster cluster;
  cluster.start_producer();
  const auto apply = [&](const std::string& name, const Args& more) {
    const std::string text = "[schedules." + name + "]\nqueue = 'q'\nevery = '1d'\n";
    schedule_json(cluster, join({"apply", cluster.dir.write("s.toml", text), "--prune"}, more));
  };
  const auto owners = [&](const Args& more = {}) {
    Json all;
    for (const Json& each : schedule_json(cluster, join({"list"}, more))) {
      all[each.at("name").get<std::string>()] = each.at("owner");
    }
    return all.dump();
  };
  apply("a", {"--owner", "shop"});
  apply("b", {});
  apply("c", {"--owner", "blog"});
  CHECK(owners() == R"({"a":"shop","b":null,"c":"blog"})");
  apply("d", {"--owner", "shop"});
  apply("e", {});
  CHECK(owners() == R"({"c":"blog","d":"shop","e":null})");
  CHECK(owners({"--owner", "shop"}) == R"({"d":"shop"})");
  CHECK(contains(cluster.drainq({"schedule", "list"}).out, "blog"));
  CHECK(contains(cluster.drainq({"schedule", "show", "c"}).out, "blog"));

  CHECK(contains(cluster.drainq({"schedule", "set", "d", "--queue", "q", "--every", "1d"}).out,
                 "taken from shop"));
  CHECK(owners() == R"({"c":"blog","d":null,"e":null})");
}

TEST_CASE("the next times of an expression need no producer", "[schedules]") {
  Cluster cluster;
  CHECK(cluster
            .drainq({"schedule", "next", "--cron", "30 2 * * *", "--tz", "Europe/Berlin", "--from",
                     "2030-03-30T00:00:00Z", "--count", "3"})
            .out ==
        "2030-03-30T02:30:00+01:00\n2030-03-31T03:00:00+02:00\n2030-04-01T02:30:00+02:00\n");
  for (const Args& wrong : std::vector<Args>{{"next"},
                                             {"next", "--cron", "0 0 30 2 *"},
                                             {"next", "--cron", "@daily", "--every", "1h"},
                                             {"next", "--cron", "@daily", "--queue", "q"},
                                             {"set", "a", "--after-job", "1"},
                                             {"show"},
                                             {"stop", "a"}}) {
    CHECK(cluster.drainq(join({"schedule"}, wrong)).exit == exit_code::usage);
  }
}

TEST_CASE("the C++ client manages schedules", "[schedules]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_consumer({"q", "--echo"});
  client::Client client{{.connect = cluster.ports.address().text()}};
  const auto as_set = client.set_schedule(
      {.name = "s", .queue = "q", .every = std::chrono::hours{1}, .payload = "hello"});
  CHECK(client.wait(client.run_schedule("s")).output == "hello");
  CHECK(client.schedule("s").succeeded_at);
  client.pause_schedule("s");
  CHECK(client.schedules().at(0).paused);
  client.resume_schedule("s");
  CHECK(client.schedule("s").next_at.value() == as_set.next_at.value());
  client.remove_schedule("s");
  CHECK_THROWS_AS(client.schedule("s"), UsageError);
}

}  // namespace drainq::test
