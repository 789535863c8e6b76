#include "tests/simulation/verdict_cases.h"

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "producer/core/verdicts/release.h"
#include "tests/simulation/rehearsal.h"

namespace drainq::simulation {
namespace {

using Outcome = Rehearsal::Outcome;

Outcome takes_100ms(bool fails) { return {fails, fails ? 0ms : 100ms}; }
Outcome always_works(std::size_t /*job*/, std::uint32_t /*attempt*/) { return takes_100ms(false); }
Outcome always_fails(std::size_t /*job*/, std::uint32_t /*attempt*/) { return takes_100ms(true); }

void add_fleet(Rehearsal& stage, int consumers, const std::string& release, std::size_t slots,
               const Rehearsal::Handler& handler) {
  for (int i = 0; i < consumers; ++i)
    stage.add_consumer(fmt::format("c{}", i), release, slots, handler);
  stage.pass(10ms);
}

// 250 jobs a second, until the release has a verdict or 20 s have passed. Returns how long it took.
Time feed_trial(Rehearsal& stage, const std::string& release, std::uint32_t attempts) {
  const Time start = stage.now();
  while (stage.release(release).verdict() == wire::VERDICT_TRIAL) {
    require(stage.now() - start < 20s, "release {} has no verdict after 20 s", release);
    stage.submit(10, attempts, 100ms);
    stage.pass(38ms);
  }
  return stage.now() - start;
}

std::string broken_consumers(std::uint64_t /*seeds*/) {
  const auto failed = [](int broken, std::size_t slots, bool quarantines) {
    Rehearsal stage{quarantines};
    for (int i = 0; i < broken; ++i)
      stage.add_consumer(fmt::format("bad{}", i), "", slots, always_fails);
    add_fleet(stage, 5 - broken, "", slots, always_works);
    stage.submit(3000, 1);
    stage.finish();
    return stage.counts().failed();
  };
  const std::array figures{failed(1, 1, true), failed(1, 4, true), failed(2, 4, true),
                           failed(1, 4, false)};
  const std::string text = fmt::format(
      "of 3000 jobs {} fail with 1 slot each, {} with 4, {} with two broken, {} with no quarantine",
      figures[0], figures[1], figures[2], figures[3]);
  require(figures[0] <= 20 && figures[1] <= 20 && figures[2] <= 60 && figures[3] > 2000, "{}",
          text);
  return text;
}

std::string mended_and_lone_consumers(std::uint64_t /*seeds*/) {
  Rehearsal stage;
  bool broken = true;
  stage.add_consumer("bad", "", 2, [&](auto, auto) { return takes_100ms(broken); });
  add_fleet(stage, 1, "", 2, always_works);
  const auto quarantined = [&] { return stage.status().consumers(0).quarantined_size() == 1; };
  stage.submit(200, 2);
  stage.pass(2s);
  require(quarantined(), "a broken consumer is not quarantined");
  broken = false;
  stage.pass(3s);
  require(!quarantined(), "a mended consumer stays in quarantine");
  stage.finish();
  require(stage.counts().failed() == 0, "a retry went back to the consumer that had failed it");

  broken = true;
  stage.submit(500, 1);
  stage.pass(2s);
  require(quarantined(), "a consumer that broke again is not quarantined");
  stage.kill_consumer("c0");
  const Time alone_from = stage.now();
  const Time took = stage.finish() - alone_from;
  require(took < 3s, "the last consumer took {} ms over jobs that fail at once", took.count());
  return "a mended consumer returns, and the last one gets every job";
}

std::string bad_jobs(std::uint64_t seeds) {
  double worst = 0;
  const auto compare = [&](int consumers, Time work, const std::function<bool(std::size_t)>& bad) {
    const auto time = [&](bool quarantines) {
      Rehearsal stage{quarantines};
      add_fleet(stage, consumers, "", 4, [&](std::size_t job, auto) {
        return bad(job) ? Outcome{true, 0ms} : Outcome{false, work + Time{job * 7 % 11}};
      });
      stage.submit(1000, 1);
      return static_cast<double>(stage.finish().count());
    };
    const double ratio = time(true) / time(false);
    require(ratio <= 1.3, "{} consumers take {:.2f} times as long", consumers, ratio);
    worst = std::max(worst, ratio);
  };
  for (const std::size_t run : {10, 40, 200}) {
    const auto in_runs = [run](std::size_t job) { return job / run % 3 == 1; };
    compare(5, 100ms, in_runs);
    compare(2, 5ms, in_runs);
  }
  for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
    World world{seed, nullptr};
    std::set<std::size_t> bad;
    for (int i = 0; i < 400; ++i) bad.insert(world.between<std::size_t>(0, 999));
    compare(5, 100ms, [&](std::size_t job) { return bad.contains(job); });
  }
  return fmt::format("at most {:.2f} times as long as with no quarantine", worst);
}

// A twentieth of the jobs fail everywhere, and `percent` of the others on the new release.
struct Deploy {
  Deploy(std::uint64_t seed, unsigned percent) : world(seed, nullptr) {
    add_fleet(stage, 4, "old", 8,
              [this](std::size_t job, auto) { return takes_100ms(is_bad(job)); });
    stage.add_consumer("new", "new", 8, [this, percent](std::size_t job, auto) {
      const bool harms = !is_bad(job) && world.chance(percent);
      if (harms) ++harmed;
      return takes_100ms(harms || is_bad(job));
    });
    stage.pass(10ms);
    took = feed_trial(stage, "new", 2);
  }

  bool is_bad(std::size_t job) {
    while (bad.size() <= job) bad.push_back(world.chance(5));
    return bad[job];
  }

  World world;
  Rehearsal stage;
  std::vector<bool> bad;
  std::size_t harmed = 0;
  Time took{};
};

std::string bad_release(std::uint64_t seeds) {
  std::size_t most = 0;
  std::size_t all = 0;
  Time longest{};
  for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
    Deploy deploy{seed, 20};
    Rehearsal& stage = deploy.stage;
    require(stage.release("new").verdict() == wire::VERDICT_REJECTED, "seed {} proves it", seed);
    stage.finish();
    require(std::cmp_equal(stage.counts().failed(), std::ranges::count(deploy.bad, true)),
            "a good job fails for good with seed {}", seed);
    require(deploy.harmed <= 30, "{} good jobs fail with seed {}", deploy.harmed, seed);
    most = std::max(most, deploy.harmed);
    all += deploy.harmed;
    longest = std::max(longest, deploy.took);
  }
  return fmt::format("rejected within {} ms; {:.1f} good jobs fail once, {} at most, none for good",
                     longest.count(), static_cast<double>(all) / static_cast<double>(seeds), most);
}

std::string sound_release(std::uint64_t seeds) {
  Time longest{};
  std::uint64_t rejected = 0;
  for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
    Deploy deploy{seed, 0};
    if (deploy.stage.release("new").verdict() == wire::VERDICT_REJECTED) ++rejected;
    longest = std::max(longest, deploy.took);
  }
  require(rejected <= seeds / 100, "{} of {} are rejected", rejected, seeds);
  return fmt::format("{} of {} rejected, the others proven within {} ms", rejected, seeds,
                     longest.count());
}

std::string sound_release_meets_bad_jobs(std::uint64_t /*seeds*/) {
  for (const std::size_t from : {0, 100, 200}) {
    Rehearsal stage;
    const auto handler = [from](std::size_t job, auto) {
      return takes_100ms(job >= from && job < from + 300);
    };
    add_fleet(stage, 4, "old", 8, handler);
    stage.add_consumer("new", "new", 8, handler);
    stage.pass(10ms);
    stage.submit(1500, 1);
    stage.finish();
    const wire::Release release = stage.release("new");
    require(release.failed() > 0 && release.verdict() == wire::VERDICT_PROVEN,
            "it is not proven after {} bad jobs from job {}", release.failed(), from);
  }
  return "proven despite a run of 300";
}

// The trial alone, which is quick enough for many seeds. Returns the verdict and the queue's jobs.
std::pair<wire::Verdict, int> try_release(World& world, unsigned usual_percent,
                                          unsigned harm_percent) {
  producer::Release release;
  release.record.set_verdict(wire::VERDICT_TRIAL);
  double failing = 0;
  for (int jobs = 1;; ++jobs) {
    producer::Release::Control control;
    const bool bad = world.chance(usual_percent);
    if (release.allowance() > 0) {
      release.spend(1);
      release.fresh.add(bad || world.chance(harm_percent));
    } else {
      release.earn(1);
      control.runs.add(bad);
    }
    const double before = std::exchange(failing, control.runs.blend_into(failing, 0.75));
    control.failing = std::max(before, failing);
    const wire::Verdict verdict = release.judge(&control);
    if (verdict != wire::VERDICT_TRIAL) return {verdict, jobs};
  }
}

std::string error_rates(std::uint64_t /*seeds*/) {
  constexpr int trials = 1000;
  std::string text;
  for (const auto& [usual, harm, most_wrong] :
       {std::array{5U, 0U, 1U}, std::array{0U, 0U, 0U}, std::array{5U, 20U, 1U},
        std::array{5U, 10U, 50U}}) {
    unsigned wrong = 0;
    int most_jobs = 0;
    for (std::uint64_t seed = 1; seed <= trials; ++seed) {
      World world{seed, nullptr};
      const auto [verdict, jobs] = try_release(world, usual, harm);
      if ((verdict == wire::VERDICT_REJECTED) != (harm > 0)) ++wrong;
      most_jobs = std::max(most_jobs, jobs);
    }
    text += fmt::format("\n  {}% bad jobs, {}% harm: {} of {} verdicts wrong, within {} jobs",
                        usual, harm, wrong, trials, most_jobs);
    require(wrong <= most_wrong && (harm == 10 || most_jobs <= 20 * 250), "{}", text);
  }
  return text;
}

std::string lasting_verdicts(std::uint64_t /*seeds*/) {
  Rehearsal stage;
  bool broken = true;
  add_fleet(stage, 2, "", 16, always_works);
  stage.add_consumer("new", "new", 8, [&](auto, auto) { return takes_100ms(broken); });
  stage.pass(10ms);
  feed_trial(stage, "new", 1);
  const std::size_t runs = stage.runs["new"];
  stage.submit(200, 1);
  stage.restart_producer();
  stage.finish();
  require(stage.release("new").verdict() == wire::VERDICT_REJECTED && stage.runs["new"] == runs,
          "a rejected release gets jobs after a restart");

  broken = false;
  stage.kill_consumer("c0");
  stage.kill_consumer("c1");
  stage.submit(20, 1);
  stage.finish();
  require(stage.runs["new"] == runs + 20, "a rejected release that is alone does not get the jobs");

  stage.overrule("new", wire::VERDICT_PROVEN);
  stage.restart_producer();
  require(stage.release("new").verdict() == wire::VERDICT_PROVEN, "an operator's word is lost");
  return fmt::format("a release that fails every job is rejected after {}, and stays so", runs);
}

std::string crashing_release(std::uint64_t /*seeds*/) {
  Rehearsal stage;
  add_fleet(stage, 2, "old", 8, always_works);
  stage.submit(3000, 1);
  std::uint64_t deaths = 0;
  do {
    const std::string name = fmt::format("new{}", deaths);
    stage.add_consumer(name, "new", 8, [](auto, auto) { return Outcome{false, 1000s}; });
    stage.pass(400ms);
    if (stage.runs[name] > 0) ++deaths;
    stage.kill_consumer(name);
    require(stage.now() < 18s, "it is not rejected after {} crashes", deaths);
  } while (stage.release("new").verdict() == wire::VERDICT_TRIAL);
  stage.finish();
  const wire::Release release = stage.release("new");
  require(release.verdict() == wire::VERDICT_REJECTED && release.failed() == deaths,
          "{} crashes count as {} failures", deaths, release.failed());
  require(stage.counts().failed() == 0, "a job fails with it");
  return fmt::format("rejected, and {} crashes count once each", deaths);
}

std::string outage(std::uint64_t /*seeds*/) {
  std::size_t most = 0;
  Time latest{};
  for (const Time begin : {0ms, 1000ms}) {
    for (const int consumers : {1, 5}) {
      Rehearsal stage;
      std::size_t tries = 0;
      std::optional<Time> resumed;
      stage.turn_breaker_on();
      add_fleet(stage, consumers, "", 4, [&](auto, auto) {
        const bool down = stage.now() >= begin && stage.now() < begin + 10s;
        if (down) ++tries;
        if (!down && tries > 0 && !resumed) resumed = stage.now() - begin - 10s;
        return takes_100ms(down);
      });
      stage.submit(1000, 3);
      stage.pass(5s);
      if (begin > 0ms) stage.restart_producer();
      stage.pass(1s);
      require(stage.status().queues(0).blocked_by() == wire::BLOCKER_BREAKER, "it is not open");
      stage.finish();
      require(tries <= 80 && stage.counts().succeeded() == 1000, "{} tries, and {} jobs fail",
              tries, stage.counts().failed());
      most = std::max(most, tries);
      latest = std::max(latest, resumed.value_or(0ms));
    }
  }
  return fmt::format("at most {} tries in 10 s; all succeed, from {} ms after", most,
                     latest.count());
}

std::string breaker_meets_bad_jobs(std::uint64_t /*seeds*/) {
  Rehearsal stage;
  stage.turn_breaker_on();
  add_fleet(stage, 2, "", 4, [](std::size_t job, auto) { return takes_100ms(job < 300); });
  stage.submit(1000, 2);
  const Time took = stage.finish();
  require(stage.times("breaker_opened") > 0 && stage.counts().succeeded() == 700 && took < 30s,
          "it takes {} ms", took.count());
  return fmt::format("300 bad jobs and then 700 good ones take {} ms", took.count());
}

std::string breaker_meets_a_broken_consumer(std::uint64_t /*seeds*/) {
  Rehearsal stage{false};
  stage.turn_breaker_on();
  stage.add_consumer("bad", "", 4, always_fails);
  add_fleet(stage, 2, "", 4, always_works);
  stage.submit(300, 1);
  stage.finish();
  require(stage.times("breaker_opened") == 0, "one consumer opens it");
  return "it stays closed";
}

std::string retried_jobs(std::uint64_t /*seeds*/) {
  Rehearsal stage;
  stage.add_consumer("bad", "", 4, always_fails);
  stage.submit(500, 1);
  stage.finish();
  stage.kill_consumer("bad");
  stage.add_consumer("bad again", "", 4, always_fails);
  add_fleet(stage, 4, "", 4, always_works);
  stage.retry_first_batch();
  stage.finish();
  const wire::Counts counts = stage.counts();
  require(counts.succeeded() >= 480, "only {} succeed", counts.succeeded());
  return fmt::format("{} of 500 fail again", counts.failed());
}

std::string breaker_closes_beside_a_broken_consumer(std::uint64_t /*seeds*/) {
  Rehearsal stage{false};
  stage.turn_breaker_on();
  stage.add_consumer("bad", "", 4, always_fails);
  add_fleet(stage, 2, "", 4, [&](auto, auto) { return takes_100ms(stage.now() < 10s); });
  stage.submit(500, 3);
  stage.pass(21s);
  require(stage.times("breaker_closed") > 0, "it is still open");
  return "it closes";
}

std::string breaker_meets_urgent_bad_jobs(std::uint64_t /*seeds*/) {
  Rehearsal stage;
  stage.turn_breaker_on();
  stage.submit(300, 1, 0ms, "a", 5);
  stage.submit(100, 1, 0ms, "b");
  add_fleet(stage, 2, "", 4, [](std::size_t job, auto) { return takes_100ms(job < 300); });
  stage.pass(40s);
  require(stage.times("breaker_opened") > 0 && stage.counts().succeeded() == 100,
          "{} of the other tenant's jobs succeed", stage.counts().succeeded());
  return "the good ones all run";
}

std::string release_cures_an_outage(std::uint64_t /*seeds*/) {
  Rehearsal stage;
  stage.turn_breaker_on();
  add_fleet(stage, 2, "old", 4, always_fails);
  stage.submit(500, 3);
  stage.pass(10s);
  stage.add_consumer("new", "new", 4, always_works);
  do {
    stage.pass(50ms);
    require(stage.now() < 30s, "it gets no verdict");
  } while (stage.release("new").verdict() == wire::VERDICT_TRIAL);
  stage.kill_consumer("c0");
  stage.kill_consumer("c1");
  stage.finish();
  require(stage.counts().failed() == 0, "{} jobs fail", stage.counts().failed());
  return "it is proven and rolled in, and no job fails";
}

std::string trial_beside_a_long_job(std::uint64_t /*seeds*/) {
  const auto runs = [](const Rehearsal::Handler& handler) {
    Rehearsal stage;
    add_fleet(stage, 1, "old", 1, [](auto, auto) { return Outcome{false, 1000s}; });
    stage.submit(200, 1);
    stage.add_consumer("new", "new", 8, handler);
    stage.pass(70s);
    return stage.runs["new"];
  };
  const std::array figures{runs(always_works), runs(always_fails)};
  const std::string text =
      fmt::format("a sound release runs {} jobs, and a broken one {}", figures[0], figures[1]);
  require(figures[0] > 190 && figures[1] <= 2, "{}", text);
  return text;
}

std::string sound_release_meets_a_pattern(std::uint64_t /*seeds*/) {
  for (std::size_t phase = 0; phase < 10; ++phase) {
    Rehearsal stage;
    const auto handler = [phase](std::size_t job, auto) { return Outcome{job % 10 == phase, 5ms}; };
    add_fleet(stage, 1, "old", 1, handler);
    stage.add_consumer("new", "new", 1, handler);
    for (int job = 0; job < 300; ++job) {
      stage.submit(1, 1);
      stage.pass(8ms);
    }
    require(stage.release("new").verdict() != wire::VERDICT_REJECTED, "phase {} rejects it", phase);
  }
  return "every tenth job bad does not reject it";
}

std::string lone_release(std::uint64_t /*seeds*/) {
  Rehearsal stage;
  add_fleet(stage, 1, "old", 1, always_works);
  stage.add_consumer("new", "new", 8,
                     [](std::size_t job, auto) { return takes_100ms(job % 10 != 0); });
  stage.kill_consumer("c0");
  stage.submit(1000, 1);
  stage.finish();
  require(
      stage.counts().succeeded() == 100 && stage.release("new").verdict() == wire::VERDICT_TRIAL,
      "it has a verdict");
  return "one that fails nine in ten stays on trial";
}

}  // namespace

bool run_verdict_cases(std::uint64_t seeds, std::ostream& out) {
  using Case = std::pair<const char*, std::string (*)(std::uint64_t)>;
  bool passed = true;
  for (const auto& [name, run] : {
           Case{"broken consumers among five", broken_consumers},
           Case{"the end of a quarantine", mended_and_lone_consumers},
           Case{"sound consumers and bad jobs", bad_jobs},
           Case{"a release that fails a fifth", bad_release},
           Case{"a sound release", sound_release},
           Case{"a sound release and bad jobs", sound_release_meets_bad_jobs},
           Case{"the trial alone", error_rates},
           Case{"restarts", lasting_verdicts},
           Case{"a release that crashes", crashing_release},
           Case{"a breaker in an outage", outage},
           Case{"a breaker and bad jobs", breaker_meets_bad_jobs},
           Case{"a breaker and a broken consumer", breaker_meets_a_broken_consumer},
           Case{"the same after an outage", breaker_closes_beside_a_broken_consumer},
           Case{"a breaker and one tenant's urgent bad jobs", breaker_meets_urgent_bad_jobs},
           Case{"a breaker and a release that is the cure", release_cures_an_outage},
           Case{"a broken consumer and retried jobs", retried_jobs},
           Case{"a trial beside a long job", trial_beside_a_long_job},
           Case{"a sound release and a pattern", sound_release_meets_a_pattern},
           Case{"a release that is alone", lone_release},
       }) {
    try {
      const std::string figures = run(seeds);
      out << name << ": " << figures << '\n';
    } catch (const Violation& violation) {
      out << name << " FAILS: " << violation.what() << '\n';
      passed = false;
    }
    out.flush();
  }
  return passed;
}

}  // namespace drainq::simulation
