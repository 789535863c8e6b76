#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "common/ids.h"
#include "producer/core/ledger/ledger.h"
#include "tests/support/files.h"
#include "tests/unit/lone_producer.h"

namespace drainq::producer {
namespace {

wire::Request one_job(const std::string& batch, const wire::JobOptions& options,
                      const std::string& queue = "q") {
  return LoneProducer::batch(batch, queue, 1, [&](int, wire::JobOptions& own) { own = options; });
}

wire::JobOptions after_job(JobId id) {
  wire::JobOptions options;
  options.add_after_jobs(id);
  return options;
}

void act_on(LoneProducer& producer, wire::Select::Action action, JobId id) {
  wire::Select select;
  select.set_action(action);
  select.set_job(id);
  if (action == wire::Select::RETRY) {
    select.add_states(wire::STATE_FAILED);
    select.add_states(wire::STATE_CANCELLED);
  }
  producer.select(select);
}

// Gives a producer random graphs, one command at a time, and after each holds it to the plainest
// reading of the rules.
class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed) : random_(seed), producer_(options()) {
    producer_.remote = below(2) == 0;
    producer_.boot();
  }

  void play() {
    // A cancel that is undone may close a cycle, so those wait until every batch is sealed.
    for (int step = 0; step < 16; ++step)
      check_after(below(4) != 0 ? &RandomGraph::add : &RandomGraph::finish);
    for (auto& [name, batch] : batches_) seal(name);
    for (int step = 0; step < 14; ++step)
      check_after(below(2) == 0 ? &RandomGraph::meddle : &RandomGraph::finish);
    while (!running_.empty()) check_after(&RandomGraph::finish);
    for (const auto& [id, job] : jobs_) REQUIRE(ended(id));
  }

  int cycles = 0;
  int revivals = 0;

 private:
  struct Batch {
    std::vector<JobId> jobs;
    bool sealed = false;
  };

  CoreOptions options() {
    CoreOptions small{.quarantines = false};
    if (below(2) == 0)
      small.sizes = {.page_runs = 1, .step_work = 1 + below(9000), .step_jobs = 1 + below(40)};
    return small;
  }

  std::size_t below(std::size_t end) { return random_() % end; }
  template <class Map>
  auto any_key(const Map& map) {
    return std::next(map.begin(), static_cast<std::ptrdiff_t>(below(map.size())))->first;
  }

  [[nodiscard]] bool ended(JobId id) const { return jobs_.at(id).state() > wire::STATE_RUNNING; }
  [[nodiscard]] bool unmet(JobId id) const {
    return jobs_.at(id).outcome().error().starts_with("cancelled: it wa");
  }

  [[nodiscard]] std::vector<JobId> prerequisites(const wire::JobOptions& options) const {
    std::vector<JobId> ids{options.after_jobs().begin(), options.after_jobs().end()};
    for (const std::string& name : options.after_batches()) {
      std::ranges::copy(batches_.at(name).jobs, std::back_inserter(ids));
    }
    return ids;
  }

  [[nodiscard]] std::vector<JobId> ahead_in_group(const std::string& group, JobId id) const {
    std::vector<JobId> ids;
    for (const auto& [other, job] : jobs_) {
      if (other < id && !group.empty() && job.options().group() == group) ids.push_back(other);
    }
    return ids;
  }

  [[nodiscard]] bool waits_for(const wire::JobOptions& options, JobId id,
                               const std::string& batch) const {
    std::vector<JobId> ids = prerequisites(options);
    std::ranges::copy(ahead_in_group(options.group(), id), std::back_inserter(ids));
    return std::ranges::count(options.after_batches(), batch) > 0 ||
           std::ranges::any_of(ids, [&](JobId other) {
             return !ended(other) && waits_for(jobs_.at(other).options(), other, batch);
           });
  }

  void add() {
    wire::JobOptions options;
    for (std::size_t left = jobs_.empty() ? 0 : below(3); left > 0; --left) {
      below(2) == 0 ? options.add_after_jobs(any_key(jobs_))
                    : options.add_after_batches(any_key(batches_));
      options.set_when(static_cast<wire::JobOptions::When>(below(5) % 3));
    }
    if (below(3) == 0) options.set_group("g");
    std::string name = batches_.empty() ? "" : any_key(batches_);
    const bool is_new = name.empty() || batches_[name].sealed;
    if (is_new) name = "b" + std::to_string(batches_.size());

    wire::Request request = one_job(name, options);
    request.mutable_submit()->set_last(below(3) == 0);
    request.mutable_submit()->set_first_index(is_new ? 0 : batches_[name].jobs.size());
    const bool cycle = waits_for(options, UINT64_MAX, name);
    const wire::Reply reply = producer_.ask(request);
    REQUIRE(test::contains(reply.refusal().message(), "cycle") == cycle);
    cycles += cycle ? 1 : 0;
    if (cycle) return;
    REQUIRE(reply.has_submitted());
    batches_[name].jobs.push_back(jobs_.size() + 1);
    batches_[name].sealed = request.submit().last();
    jobs_[batches_[name].jobs.back()];
  }

  void seal(const std::string& name) {
    wire::Request request = LoneProducer::batch(name, "q", 0, [](int, wire::JobOptions&) {});
    request.mutable_submit()->set_first_index(batches_[name].jobs.size());
    REQUIRE(producer_.ask(request).submitted().sealed());
    batches_[name].sealed = true;
    check();
  }

  void finish() {
    if (running_.empty()) return;
    const wire::Lease lease = running_.extract(any_key(running_)).mapped();
    producer_.report({lease}, below(3) == 0 ? wire::Run::FAILED_FOR_GOOD : wire::Run::SUCCEEDED);
  }

  void meddle() {
    const JobId id = any_key(jobs_);
    if (!running_.contains(id))
      act_on(producer_, ended(id) ? wire::Select::RETRY : wire::Select::CANCEL, id);
  }

  void check_after(void (RandomGraph::*step)()) {
    (this->*step)();
    check();
  }

  void check() {
    producer_.settle();
    for (auto& [id, job] : jobs_) {
      const bool was_unmet = unmet(id);
      job = producer_.show(id);
      revivals += was_unmet && !unmet(id) ? 1 : 0;
    }
    std::set<JobId> started;
    for (const wire::Lease& several : std::exchange(producer_.held, {})) {
      wire::Lease lease = several;
      for (const std::string& payload : several.payloads()) {
        lease.clear_payloads();
        lease.add_payloads(payload);
        started.insert(lease.first_job());
        running_[lease.first_job()] = lease;
        lease.set_first_job(lease.first_job() + 1);
      }
    }
    for (const auto& [id, job] : jobs_) check(job, started.contains(id));
  }

  void check(const wire::Job& job, bool just_started) const {
    INFO(job.DebugString());
    const wire::JobOptions& options = job.options();
    const std::vector<JobId> ids = prerequisites(options);
    const bool all_ended = std::ranges::all_of(ids, [&](JobId id) { return ended(id); }) &&
                           std::ranges::all_of(options.after_batches(), [&](const auto& name) {
                             return batches_.at(name).sealed;
                           });
    const bool all_succeeded = std::ranges::all_of(
        ids, [&](JobId id) { return jobs_.at(id).state() == wire::STATE_SUCCEEDED; });
    const bool holds =
        all_ended && (options.when() == wire::JobOptions::ENDED ||
                      all_succeeded == (options.when() == wire::JobOptions::SUCCEEDED));
    if (just_started) REQUIRE(holds);
    if (unmet(job.id())) REQUIRE((all_ended && !holds));
    if (job.state() != wire::STATE_WAITING) return;
    REQUIRE((holds || !all_ended));
    REQUIRE(job.blocked_by() == (all_ended ? wire::BLOCKER_GROUP : wire::BLOCKER_DEPENDENCY));
    REQUIRE(job.awaiting().first().empty() == all_ended);
  }

  std::mt19937 random_;
  LoneProducer producer_;
  std::map<JobId, wire::Job> jobs_;
  std::map<std::string, Batch> batches_;
  std::map<JobId, wire::Lease> running_;
};

}  // namespace

TEST_CASE("random graphs with groups, cancels and retries follow the rules of dependencies",
          "[dependencies]") {
  int cycles = 0;
  int revivals = 0;
  for (unsigned seed = 1; seed <= 60; ++seed) {
    INFO("seed " << seed);
    RandomGraph graph{seed};
    graph.play();
    cycles += graph.cycles;
    revivals += graph.revivals;
  }
  CHECK(cycles > 0);
  CHECK(revivals > 0);
}

TEST_CASE("a failure passes down a long chain in short turns, and a retry revives it",
          "[dependencies][large]") {
  constexpr JobId length = 3000;
  LoneProducer producer;
  producer.remote = true;
  producer.boot();
  producer.ask(one_job("0", {}));
  for (JobId id = 1; id < length; ++id) producer.ask(one_job(std::to_string(id), after_job(id)));
  producer.report_held_jobs(wire::Run::FAILED_FOR_GOOD);
  REQUIRE(producer.queue().counts().waiting() > 0);

  producer.lose_power(1);
  producer.boot();
  producer.round_trips = producer.most_round_trips = 0;
  producer.settle();
  CHECK(producer.queue().counts().cancelled() == length - 1);
  CHECK(producer.show(length).outcome().error() ==
        "cancelled: it waited for job 2999, which did not succeed");

  act_on(producer, wire::Select::RETRY, 1);
  producer.settle();
  CHECK(producer.queue().counts().waiting() == length - 1);
  CHECK(producer.round_trips < length / 5);
  CHECK(producer.most_round_trips < 64);

  producer.pushed.clear();
  while (!producer.held.empty()) producer.report_held_jobs();
  CHECK(producer.pushed.size() == length - 1);
  CHECK(std::ranges::is_sorted(producer.pushed));
}

TEST_CASE("a job waits for many thousands that it names, and as many wait for it",
          "[dependencies][large]") {
  constexpr int width = 16'000;
  LoneProducer producer;
  producer.remote = true;
  producer.boot();
  producer.ask(LoneProducer::batch("in", "q", width, [](int, wire::JobOptions&) {}));
  wire::JobOptions all;
  for (int id = 1; id <= width; ++id) all.add_after_jobs(id);
  const JobId hub = producer.ask(one_job("hub", all)).submitted().id();
  // Options that differ give each a place of its own in the graph.
  producer.ask(LoneProducer::batch("out", "later", width, [&](int index, wire::JobOptions& own) {
    own = after_job(hub);
    own.set_attempts(1 + (index % 2));
  }));
  producer.settle();
  CHECK(producer.show(hub).awaiting().more());
  CHECK(producer.show(hub).dependents().more());

  while (producer.pushed.back() != hub) {
    REQUIRE(!producer.held.empty());
    producer.report_held_jobs();
    producer.settle();
  }
  CHECK(producer.queue().counts().succeeded() == width);
  producer.report_held_jobs(wire::Run::FAILED_FOR_GOOD);
  producer.settle();
  CHECK(producer.queue("later").counts().cancelled() == width);
  CHECK(producer.round_trips < width / 8);
  CHECK(producer.most_round_trips < 64);
}

TEST_CASE("retention keeps what a waiting job needs, and then leaves nothing of the graph",
          "[dependencies]") {
  using std::chrono::minutes;
  LoneProducer producer{{.keep = minutes{10}}};
  producer.boot();
  const auto pass_keep = [&] {
    producer.pass(minutes{11});
    producer.settle();
  };
  const auto plain = [](int, wire::JobOptions&) {};
  producer.ask(one_job("single", {}));
  producer.ask(LoneProducer::batch("partly", "q", 2, plain));
  producer.ask(LoneProducer::batch("wholly", "q", 2, plain));
  producer.ask(one_job("unrelated", {}));
  wire::JobOptions options = after_job(1);
  options.add_after_jobs(3);
  options.add_after_batches("wholly");
  REQUIRE(producer.ask(one_job("waits", options, "unserved")).submitted().id() == 7);
  producer.report_held_jobs();

  pass_keep();
  pass_keep();
  for (JobId id = 1; id <= 5; ++id) CHECK(producer.show(id).id() == id);
  CHECK(producer.show(6).id() == 0);

  act_on(producer, wire::Select::CANCEL, 7);
  pass_keep();
  for (JobId id = 1; id <= 7; ++id) CHECK(producer.show(id).id() == 0);
  CHECK(producer.ask(one_job("late", after_job(1))).refusal().reason() == wire::Refusal::NOT_FOUND);

  producer.lose_power(1);
  const auto store = producer.disk.opener()();
  Ledger ledger{*store, {}};
  CHECK(ledger.scan({.table = Table::edges}).empty());
}

TEST_CASE("a batch that never ends sheds its old jobs, up to one that is waited for",
          "[dependencies]") {
  LoneProducer producer{{.keep = std::chrono::minutes{10}}};
  producer.boot();
  wire::Request next = one_job("endless", {});
  next.mutable_submit()->set_last(false);
  const auto run_one = [&] {
    REQUIRE(producer.ask(next).has_submitted());
    next.mutable_submit()->set_first_index(next.submit().first_index() + 1);
    producer.report_held_jobs();
  };
  run_one();
  run_one();
  producer.ask(one_job("waits", after_job(2), "unserved"));
  producer.pass(std::chrono::minutes{11});
  run_one();
  producer.pass(std::chrono::seconds{2});
  CHECK(producer.show(1).id() == 0);
  CHECK(producer.show(2).id() == 2);
}

TEST_CASE("a job that was cancelled for its prerequisite still expires", "[dependencies]") {
  using std::chrono::minutes;
  LoneProducer producer;
  producer.boot();
  producer.ask(one_job("cause", {}));
  wire::JobOptions options = after_job(1);
  options.set_expires_ms(60'000);
  producer.ask(one_job("soon", options, "unserved"));
  options.set_expires_ms(180'000);
  producer.ask(one_job("later", options, "unserved"));
  producer.ask(one_job("last", after_job(2), "unserved"));
  producer.report_held_jobs(wire::Run::FAILED_FOR_GOOD);
  producer.pass(minutes{2});

  act_on(producer, wire::Select::RETRY, 1);
  producer.settle();
  CHECK(producer.show(2).outcome().error() == "expired");
  CHECK(producer.show(3).state() == wire::STATE_WAITING);
  CHECK(producer.show(4).state() == wire::STATE_CANCELLED);
  producer.pass(minutes{2});
  CHECK(producer.show(3).outcome().error() == "expired");
}

TEST_CASE("jobs in groups of their own come back without a search for cycles each",
          "[dependencies]") {
  constexpr int jobs = 2000;
  LoneProducer producer;
  producer.boot();
  producer.ask(one_job("head", {}, "idle"));
  const auto stage = [&](const std::string& name, wire::JobOptions after) {
    return LoneProducer::batch(name, "idle", jobs, [&](int index, wire::JobOptions& own) {
      own = after;
      own.set_group(name + std::to_string(index));
    });
  };
  wire::JobOptions after_first;
  after_first.add_after_batches("first");
  producer.ask(stage("first", after_job(1)));
  producer.ask(stage("second", after_first));
  // A job that joins an awaited batch makes all earlier ones candidates for a cycle.
  wire::Request open = one_job("open", {}, "idle");
  open.mutable_submit()->set_last(false);
  producer.ask(open);
  wire::JobOptions after_open;
  after_open.add_after_batches("open");
  producer.ask(one_job("awaits", after_open, "idle"));
  open.mutable_submit()->set_first_index(1);
  open.mutable_submit()->mutable_parts(0)->mutable_options()->set_group("late");
  REQUIRE(producer.ask(open).submitted().consumed() == 2);

  act_on(producer, wire::Select::CANCEL, 1);
  producer.settle();
  REQUIRE(producer.show(1 + (2 * jobs)).state() == wire::STATE_CANCELLED);
  act_on(producer, wire::Select::RETRY, 1);
  // Each search would spend a part of a turn's budget.
  CHECK(producer.settle() < 10);
  CHECK(producer.show(1 + (2 * jobs)).state() == wire::STATE_WAITING);
}

}  // namespace drainq::producer
