#include <chrono>
#include <numeric>
#include <string>
#include <vector>

#include "tests/unit/lone_producer.h"

namespace drainq::producer {
namespace {

using namespace std::chrono_literals;
using ScheduleSpec = wire::ScheduleSpec;
using Minutes = std::vector<std::int64_t>;

// A producer with schedules that are due every minute. Times are minutes since it began.
class ScheduleScene : public LoneProducer {
 public:
  static constexpr std::int64_t began = 1'800'000'000'000;
  static std::int64_t minute_of(std::int64_t at) { return (at - began) / 60'000; }

  explicit ScheduleScene(bool far = false) : LoneProducer({.consumer_timeout = 24h}) {
    remote = far;
    boot();
    spec.set_name("s");
    spec.set_queue("q");
    spec.set_cron("* * * * *");
    spec.mutable_options()->set_attempts(1);
  }

  wire::Reply try_to_set() {
    wire::Request request;
    *request.mutable_set_schedules()->add_set() = spec;
    return ask(request);
  }
  wire::Schedule set() { return try_to_set().schedules().schedules().at(0); }

  wire::Schedule act(wire::Schedules::Action action = wire::Schedules::SHOW,
                     std::uint64_t once = 0) {
    wire::Request request;
    request.mutable_schedules()->set_action(action);
    request.mutable_schedules()->set_name(spec.name());
    request.mutable_schedules()->set_once(once);
    return ask(request).schedules().schedules().at(0);
  }

  void run_for(std::chrono::seconds time, bool finishing = true) {
    for (; time > 0s; time -= 5s) {
      pass(5s);
      while (finishing && !held.empty()) report_held_jobs();
    }
  }

  void stay_down_for(std::chrono::seconds time) {
    lose_power(1);
    disk.heal();
    step_wall_clock(time);
    boot();
  }

  // Of every job, by id.
  Minutes minutes() {
    Minutes all;
    wire::Request request;
    wire::Select& list = *request.mutable_select();
    for (bool complete = false; !complete;) {
      const wire::Selected page = ask(request).selected();
      for (const wire::Job& job : page.jobs())
        all.push_back(minute_of(job.options().scheduled_at()));
      list.set_cursor(page.cursor());
      complete = page.complete();
    }
    return all;
  }

  wire::StatusReport metrics() {
    wire::Request request;
    request.mutable_status()->set_metrics(true);
    return ask(request).status();
  }

  ScheduleSpec spec;
};

}  // namespace

TEST_CASE("setting a schedule again moves its next time only with its timing", "[schedules]") {
  ScheduleScene scene;
  scene.spec.set_every_ms(60'000);
  CHECK(scene.set().change() == wire::Schedule::CREATED);
  scene.run_for(30s);
  scene.spec.set_tz("UTC");
  CHECK(scene.set().change() == wire::Schedule::UNCHANGED);
  scene.spec.set_payload("new");
  CHECK(scene.set().change() == wire::Schedule::UPDATED);
  scene.run_for(30s, false);
  REQUIRE(scene.held.size() == 1);
  CHECK(scene.held[0].payloads(0) == "new");

  scene.run_for(30s);
  scene.spec.set_every_ms(120'000);
  CHECK(scene.set().next_at() == ScheduleScene::began + 210'000);
}

TEST_CASE("downtime is followed by the jobs that `missed` asks for", "[schedules]") {
  const auto [missed, expected, last_skipped] = GENERATE(table<ScheduleSpec::Missed, Minutes, int>({
      {ScheduleSpec::MISSED_LATEST, {1, 5, 6}, 4},
      {ScheduleSpec::MISSED_ALL, {1, 2, 3, 4, 5, 6}, 0},
      {ScheduleSpec::MISSED_SKIP, {1, 6}, 5},
  }));
  ScheduleScene scene{GENERATE(false, true)};
  scene.spec.set_missed(missed);
  scene.set();
  scene.run_for(70s);
  scene.stay_down_for(4min);
  CHECK(scene.held.size() == (missed == ScheduleSpec::MISSED_SKIP ? 0 : 1));  // One at a time.
  scene.run_for(60s);
  CHECK(scene.minutes() == expected);

  const wire::Schedule told = scene.act();
  REQUIRE(told.has_skip() == (last_skipped != 0));
  if (!told.has_skip()) return;
  CHECK(told.skip().reason() == wire::Schedule::Skip::MISSED);
  CHECK(ScheduleScene::minute_of(told.skip().first_at()) == 2);
  CHECK(ScheduleScene::minute_of(told.skip().last_at()) == last_skipped);
}

TEST_CASE("a year of downtime is followed by the newest thousand jobs at most", "[schedules]") {
  ScheduleScene scene;
  scene.spec.set_queue("unserved");
  scene.spec.set_missed(ScheduleSpec::MISSED_ALL);
  scene.set();
  scene.stay_down_for(std::chrono::days{365} + 30s);
  scene.run_for(20s);
  Minutes newest(1000);
  std::iota(newest.begin(), newest.end(), (365 * 24 * 60) - 999);
  CHECK(scene.minutes() == newest);
}

TEST_CASE("a job that ran when downtime began does not cost the missed time", "[schedules]") {
  ScheduleScene scene;
  scene.set();
  scene.run_for(70s, false);
  scene.step_wall_clock(10min);
  scene.run_for(10s);
  CHECK(scene.minutes() == Minutes{1, 11});
}

TEST_CASE("a job that has not ended has the effect that `overlap` asks for", "[schedules]") {
  const auto [overlap, expected] = GENERATE(table<ScheduleSpec::Overlap, Minutes>({
      {ScheduleSpec::OVERLAP_SKIP, {1, 5}},
      {ScheduleSpec::OVERLAP_WAIT, {1, 4, 5}},
      {ScheduleSpec::OVERLAP_ALLOW, {1, 2, 3, 4, 5}},
  }));
  ScheduleScene scene;
  scene.spec.set_overlap(overlap);
  scene.set();
  scene.run_for(250s, false);
  CHECK(scene.held.size() == (overlap == ScheduleSpec::OVERLAP_ALLOW ? 4 : 1));
  scene.run_for(60s);
  CHECK(scene.minutes() == expected);
  if (overlap == ScheduleSpec::OVERLAP_ALLOW) return;
  const wire::Schedule::Skip skip = scene.act().skip();
  CHECK(skip.reason() == wire::Schedule::Skip::OVERLAP);
  CHECK(ScheduleScene::minute_of(skip.first_at()) == 2);
  CHECK(ScheduleScene::minute_of(skip.last_at()) == expected[1] - 1);
}

TEST_CASE("a step back of the wall clock repeats no time", "[schedules]") {
  ScheduleScene scene;
  scene.set();
  scene.run_for(190s);
  scene.step_wall_clock(-10min);
  if (GENERATE(false, true)) scene.stay_down_for(0s);
  scene.run_for(11min);
  CHECK(scene.minutes() == Minutes{1, 2, 3, 4});
}

TEST_CASE("a schedule carries on at once when a clock that leapt ahead is put right",
          "[schedules]") {
  const std::chrono::minutes leap{GENERATE(5, 30'000'000)};
  ScheduleScene scene;
  scene.set();
  scene.run_for(70s);
  scene.step_wall_clock(leap);
  scene.run_for(10s);
  scene.step_wall_clock(-leap);
  if (GENERATE(false, true)) scene.stay_down_for(0s);
  scene.run_for(6min);
  CHECK(scene.minutes() == (leap == 5min ? Minutes{1, 6, 2, 3, 4, 5, 7}
                                         : Minutes{1, leap.count() + 1, 2, 3, 4, 5, 6, 7}));
}

TEST_CASE("the years that a wrong clock went back are not made up for", "[schedules]") {
  constexpr std::chrono::days decade{3650};
  ScheduleScene scene;
  scene.spec.set_missed(GENERATE(ScheduleSpec::MISSED_LATEST, ScheduleSpec::MISSED_ALL));
  scene.set();
  scene.run_for(70s);
  scene.step_wall_clock(-decade);
  scene.run_for(10s);
  REQUIRE(scene.act().next_at() < ScheduleScene::began);
  scene.step_wall_clock(decade);
  scene.run_for(60s);
  CHECK(scene.minutes() == Minutes{1, 2});
  CHECK_FALSE(scene.act().has_skip());
}

TEST_CASE("a paused schedule makes only the jobs that are asked for, each once", "[schedules]") {
  ScheduleScene scene;
  scene.set();
  CHECK(scene.act(wire::Schedules::PAUSE).next_at() == 0);
  scene.run_for(130s);
  CHECK(scene.set().paused());
  CHECK(scene.act(wire::Schedules::RUN, 7).last_job() == 1);
  CHECK(scene.act(wire::Schedules::RUN, 8).last_job() == 2);
  CHECK(scene.act(wire::Schedules::RUN, 7).last_job() == 1);
  scene.act(wire::Schedules::RESUME);
  scene.run_for(60s);
  CHECK(scene.minutes() == Minutes{2, 2, 3});
}

TEST_CASE("a schedule is overdue from a failure or a second time until a success", "[schedules]") {
  ScheduleScene scene;
  scene.set();
  scene.run_for(70s, false);
  CHECK(scene.metrics().overdue_schedules().empty());
  if (GENERATE(false, true)) {
    scene.report_held_jobs(wire::Run::FAILED);
    CHECK(scene.act().outcome().state() == wire::STATE_FAILED);
    CHECK(scene.act().overdue_ms() == 10'000);
  }
  scene.run_for(60s, false);
  CHECK(scene.metrics().overdue_schedules().at(0).overdue_ms() == 70'000);
  scene.report_held_jobs();
  CHECK(scene.metrics().overdue_schedules().empty());
  CHECK(scene.act().succeeded_at() == ScheduleScene::began + 130'000);
}

TEST_CASE("a job that does not end makes its schedule overdue before the next time",
          "[schedules]") {
  const auto [timeout, grace] =
      GENERATE(table<std::chrono::milliseconds, std::chrono::seconds>({{0h, 1h}, {3h, 3h}}));
  constexpr std::chrono::days month{30};
  ScheduleScene scene;
  scene.spec.set_queue("unserved");
  scene.spec.set_every_ms(std::chrono::milliseconds{month}.count());
  scene.spec.mutable_options()->set_job_timeout_ms(timeout.count());
  scene.set();
  if (GENERATE(false, true)) {
    scene.stay_down_for(month);
  } else {
    scene.act(wire::Schedules::RUN, 7);
  }
  scene.run_for(10s);
  scene.spec.set_payload("changed meanwhile");
  scene.set();
  scene.stay_down_for(grace - 20s);
  scene.run_for(5s);
  CHECK(scene.metrics().overdue_schedules().empty());
  scene.run_for(10s);
  CHECK(scene.metrics().overdue_schedules().at(0).overdue_ms() ==
        static_cast<std::uint64_t>((grace + 5s) / 1ms));
}

TEST_CASE("a time that was missed and has no job counts as one with no success", "[schedules]") {
  ScheduleScene scene;
  scene.spec.set_every_ms(24h / 1ms);
  scene.spec.set_missed(ScheduleSpec::MISSED_SKIP);
  scene.set();
  scene.stay_down_for(26h);
  scene.run_for(5s);
  CHECK(scene.minutes().empty());
  CHECK(scene.metrics().overdue_schedules().at(0).overdue_ms() == 7'205'000);
  scene.act(wire::Schedules::RUN, 7);
  scene.run_for(5s);
  CHECK(scene.metrics().overdue_schedules().empty());
}

TEST_CASE("a schedule that is made anew does not inherit its namesake's jobs", "[schedules]") {
  ScheduleScene scene;
  scene.set();
  scene.run_for(70s, false);
  wire::Request removal;
  removal.mutable_set_schedules()->add_remove("s");
  CHECK(scene.ask(removal).schedules().schedules_size() == 1);
  CHECK(scene.ask(removal).schedules().schedules().empty());
  scene.set();
  scene.report_held_jobs(wire::Run::FAILED);
  CHECK_FALSE(scene.act().has_outcome());
  CHECK(scene.metrics().schedules() == 1);
}

TEST_CASE("one bad schedule has the whole request refused", "[schedules]") {
  ScheduleScene scene;
  wire::Request request;
  *request.mutable_set_schedules()->add_set() = scene.spec;
  ScheduleSpec& bad = *request.mutable_set_schedules()->add_set() = scene.spec;
  bad.set_name("bad");
  wire::JobOptions& options = *bad.mutable_options();
  const int flaw = GENERATE(range(0, 12));
  if (flaw == 0) options.add_after_jobs(1);
  if (flaw == 1) options.add_after_batches("b");
  if (flaw == 2) options.set_with_results(true);
  if (flaw == 3) options.set_idempotency_key("k");
  if (flaw == 4) options.set_at(1);
  if (flaw == 5) options.set_attempts(0);
  if (flaw == 6) options.set_scheduled_at(1);
  if (flaw == 7) bad.set_every_ms(99);
  if (flaw == 8) bad.clear_cron();
  if (flaw == 9) bad.clear_queue();
  if (flaw == 10) bad.set_name("s");
  if (flaw == 11) bad.set_payload(std::string(limits::schedule_payload_bytes + 1, 'x'));
  INFO(flaw);
  CHECK(scene.ask(request).refusal().message().starts_with("schedule '" + bad.name() + "'"));
  CHECK(scene.metrics().schedules() == 0);
}

TEST_CASE("thousands of schedules are served in steps of a few round trips", "[schedules]") {
  constexpr int thousands = 5;
  ScheduleScene scene{true};
  for (int page = 0; page < thousands; ++page) {
    wire::Request request;
    for (int i = 0; i < 1000; ++i) {
      ScheduleSpec& spec = *request.mutable_set_schedules()->add_set() = scene.spec;
      spec.set_name("s" + std::to_string((i * thousands) + page));
    }
    REQUIRE(scene.ask(request).has_schedules());
  }
  scene.stay_down_for(0s);
  scene.run_for(10s);
  scene.round_trips = scene.most_round_trips = 0;
  scene.run_for(40s);
  CHECK(scene.round_trips == 0);

  scene.run_for(10s, false);
  CHECK(scene.pushed.size() < thousands * 1000);
  scene.run_for(110s);
  CHECK(scene.queue().counts().succeeded() == 2 * thousands * 1000);
  CHECK(scene.most_round_trips < 20);
  CHECK(scene.round_trips < 200);
}

}  // namespace drainq::producer
