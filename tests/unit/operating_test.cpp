#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "producer/core/fleet/drains.h"
#include "producer/core/jobs/cause.h"
#include "tests/support/store_rows.h"
#include "tests/unit/lone_producer.h"

namespace drainq::producer {
namespace {

using JobIds = std::vector<std::uint64_t>;
using GroupCounts = std::vector<std::uint64_t>;

// A few hundred jobs then take many turns, whatever is done to them.
const CoreOptions in_short_steps{.sizes = {.row_jobs = 10, .step_work = 20'000, .step_jobs = 50}};

void add_jobs(LoneProducer& producer, const std::string& batch, const std::string& queue, int jobs,
              const std::function<std::string(int, wire::JobOptions&)>& payload_of) {
  std::vector<std::string> payloads;
  wire::Request request = LoneProducer::batch(batch, queue, jobs, [&](int index, auto& options) {
    payloads.push_back(payload_of(index, options));
  });
  for (int i = 0; i < jobs; ++i) {
    request.mutable_submit()->mutable_parts(i)->set_payloads(0, payloads[i]);
  }
  REQUIRE(producer.ask(request).submitted().consumed() == static_cast<std::uint64_t>(jobs));
}

void run_all_jobs(LoneProducer& producer, wire::Run::End end) {
  for (wire::Queue queue = producer.queue();
       queue.counts().waiting() + queue.counts().running() > queue.delayed();
       queue = producer.queue()) {
    producer.report_held_jobs(end);
  }
}

// Of each six, three have the first cause, two the second and one the third.
std::string one_of_three_errors(int index, wire::JobOptions& /*options*/) {
  const std::string number = std::to_string(index);
  return index % 6 < 3   ? "no user " + number
         : index % 6 < 5 ? "cannot read /in/" + number + ".jpg"
                         : "timed out after " + number + "ms";
}

wire::FailureReport failures_of(LoneProducer& producer, const wire::Failures& query = {}) {
  wire::Request request;
  *request.mutable_failures() = query;
  const wire::Reply reply = producer.ask(request);
  REQUIRE(reply.has_failures());
  return reply.failures();
}

GroupCounts counts_of(const wire::FailureReport& report) {
  GroupCounts counts;
  for (const wire::FailureGroup& group : report.groups()) counts.push_back(group.count());
  return counts;
}

JobIds listed(LoneProducer& producer, wire::Select select) {
  JobIds ids;
  for (wire::Request request;;) {
    *request.mutable_select() = select;
    const wire::Reply reply = producer.ask(request);
    REQUIRE(reply.has_selected());
    if (select.limit() != 0)
      REQUIRE(std::cmp_less_equal(reply.selected().jobs_size(), select.limit()));
    for (const wire::Job& job : reply.selected().jobs()) ids.push_back(job.id());
    if (reply.selected().complete()) return ids;
    select.set_cursor(reply.selected().cursor());
    select.set_last_job(reply.selected().last_job());
  }
}

wire::Request deletion_of(const std::string& queue, const std::string& batch = {},
                          wire::Delete::Action action = wire::Delete::BEGIN) {
  wire::Request request;
  wire::Delete& order = *request.mutable_deletion();
  order.set_action(action);
  batch.empty() ? order.set_queue(queue) : order.set_batch(batch);
  return request;
}

bool is_deleted(LoneProducer& producer, const std::string& queue, const std::string& batch = {}) {
  return producer.ask(deletion_of(queue, batch, wire::Delete::AWAIT)).deletion().complete();
}

void finish_deleting(LoneProducer& producer, const std::string& queue,
                     const std::string& batch = {}) {
  for (int turns = 0; !is_deleted(producer, queue, batch); ++turns) REQUIRE(turns < 5000);
}

void configure_queue(LoneProducer& producer, const std::string& queue,
                     const std::function<void(wire::Configure&)>& change) {
  wire::Request request;
  request.mutable_configure()->set_queue(queue);
  change(*request.mutable_configure());
  REQUIRE(producer.ask(request).has_queue());
}

}  // namespace

TEST_CASE("failures are grouped by cause, and follow retries, restarts and the purge",
          "[failures]") {
  LoneProducer producer{{.keep = std::chrono::hours{1}, .sizes = {.step_work = 200'000}}};
  producer.remote = GENERATE(false, true);
  producer.boot();
  add_jobs(producer, "early", "q", 2400, one_of_three_errors);
  run_all_jobs(producer, wire::Run::FAILED_FOR_GOOD);
  producer.pass(std::chrono::seconds{5});
  add_jobs(producer, "late", "q", 60, one_of_three_errors);
  run_all_jobs(producer, wire::Run::FAILED_FOR_GOOD);

  const wire::FailureReport all = failures_of(producer);
  REQUIRE(counts_of(all) == GroupCounts{1230, 820, 410});
  const wire::FailureGroup& paths = all.groups(1);
  CHECK(paths.example() == 2459);
  CHECK(paths.error() == "cannot read /in/58.jpg");
  CHECK(paths.last_seen() - paths.first_seen() == 5000);
  CHECK(paths.queues(0) == "q");

  wire::Failures query;
  query.set_since(paths.last_seen());
  CHECK(counts_of(failures_of(producer, query)) == GroupCounts{30, 20, 10});
  query.set_limit(1);
  CHECK(failures_of(producer, query).others() == 30);
  query.set_queue("other");
  CHECK(failures_of(producer, query).groups().empty());

  wire::Select retry;
  retry.set_action(wire::Select::RETRY);
  retry.mutable_match()->set_cause(paths.cause());
  CHECK(producer.select(retry) == 820);
  run_all_jobs(producer, wire::Run::SUCCEEDED);
  producer.lose_power(1);
  producer.boot();
  CHECK(counts_of(failures_of(producer)) == GroupCounts{1230, 410});

  producer.pass(std::chrono::hours{2});
  for (int turn = 0; turn < 100; ++turn) producer.pass({});
  CHECK(failures_of(producer).groups().empty());
}

TEST_CASE("a large group of failures is found among more causes than are tracked",
          "[failures][large]") {
  LoneProducer producer;
  producer.boot();
  constexpr int jobs = 30'000;
  for (int part = 0; part < 3; ++part) {
    add_jobs(producer, "b" + std::to_string(part), "q", jobs / 3,
             [&](int index, auto& /*options*/) {
               std::string word = std::to_string((part * jobs) + index);
               for (char& digit : word) digit = static_cast<char>(digit - '0' + 'k');
               return index % 100 == 0 ? "the usual" : "no such word: " + word;
             });
  }
  run_all_jobs(producer, wire::Run::FAILED_FOR_GOOD);
  const wire::FailureReport report = failures_of(producer);
  REQUIRE(report.groups_size() == 100);
  CHECK(report.groups(0).error() == "the usual");
  CHECK(report.groups(0).count() == jobs / 100);
  CHECK(report.others() == jobs - (jobs / 100) - 99);
}

TEST_CASE("the further filters combine, in either order of the jobs and across gaps", "[search]") {
  LoneProducer producer{in_short_steps};
  producer.remote = GENERATE(false, true);
  producer.boot();
  const auto shape = [](int index, wire::JobOptions& options) {
    options.set_tenant(index % 2 == 0 ? "even" : "odd");
    return one_of_three_errors(index, options);
  };
  add_jobs(producer, "failed", "q", 60, shape);
  run_all_jobs(producer, wire::Run::FAILED_FOR_GOOD);
  add_jobs(producer, "gone", "other", 500, shape);
  add_jobs(producer, "backing-off", "q", 60, shape);
  run_all_jobs(producer, wire::Run::FAILED);
  add_jobs(producer, "running", "q", 6, shape);
  add_jobs(producer, "never-ran", "idle", 60, shape);
  REQUIRE(producer.ask(deletion_of("other")).has_deletion());
  finish_deleting(producer, "other");

  const auto check_finds = [&](const JobIds& expected,
                               const std::function<void(wire::Select&, wire::Match&)>& narrow) {
    wire::Select select;
    narrow(select, *select.mutable_match());
    INFO(select.ShortDebugString());
    for (const std::uint32_t limit : {0U, 1U, 7U}) {
      select.set_limit(limit);
      select.set_newest_first(false);
      CHECK(listed(producer, select) == expected);
      select.set_newest_first(true);
      CHECK(listed(producer, select) == JobIds{expected.rbegin(), expected.rend()});
    }
  };
  check_finds({59, 619, 685}, [](auto&, auto& match) { match.set_payload("/58."); });
  check_finds({59, 619}, [](auto&, auto& match) { match.set_error("/58."); });
  check_finds({}, [](auto&, auto& match) {
    match.set_error("/58.");
    match.set_tenant("odd");
  });
  check_finds({6, 54, 60, 566, 614, 620}, [](auto&, auto& match) {
    match.set_cause(cause_of("timed out after 1s"));
    match.set_payload("after 5");
  });
  check_finds({619}, [](auto& select, auto& match) {
    select.set_batch("backing-off");
    match.set_error("/58.");
  });
  check_finds({622, 624, 626}, [](auto& select, auto& match) {
    select.add_states(wire::STATE_RUNNING);
    match.set_tenant("odd");
  });
  check_finds({59}, [](auto& select, auto&) { select.set_job(59); });
  check_finds({}, [](auto&, auto& match) { match.set_consumer("another"); });
  check_finds({}, [](auto&, auto& match) { match.set_group("none"); });
}

TEST_CASE("a cancel with a filter dooms only the jobs that it would cancel", "[search]") {
  LoneProducer producer{in_short_steps};
  producer.boot();
  configure_queue(producer, "q", [](auto& change) { change.set_paused(true); });
  add_jobs(producer, "b", "q", 600,
           [](int index, auto& /*options*/) { return index % 2 == 0 ? "drop" : "keep"; });

  wire::Request cancel;
  cancel.mutable_select()->set_action(wire::Select::CANCEL);
  cancel.mutable_select()->mutable_match()->set_payload("drop");
  REQUIRE_FALSE(producer.ask(cancel).selected().complete());
  if (GENERATE(false, true)) {
    producer.lose_power(1);
    producer.boot();
  }
  configure_queue(producer, "q", [](auto& change) { change.set_paused(false); });
  run_all_jobs(producer, wire::Run::SUCCEEDED);

  CHECK(producer.queue().counts().cancelled() == 300);
  CHECK(producer.pushed.size() == 300);
  CHECK(std::ranges::all_of(producer.pushed, [](std::uint64_t id) { return id % 2 == 0; }));
}

TEST_CASE("deleting a queue leaves no row of it, even across a power cut", "[delete]") {
  LoneProducer producer{in_short_steps};
  producer.remote = GENERATE(false, true);
  producer.boot();
  add_jobs(producer, "failed", "q", 100, one_of_three_errors);
  producer.submit_together({"a", "b", "c"});
  run_all_jobs(producer, wire::Run::FAILED_FOR_GOOD);
  configure_queue(producer, "q", [](auto& change) {
    change.set_concurrency(2);
    change.set_rate(1000);
  });
  configure_queue(producer, "q", [](auto& change) {
    change.set_tenant("t1");
    change.set_paused(true);
    change.set_concurrency(1);
  });
  add_jobs(producer, "waiting", "q", 300, [](int index, wire::JobOptions& options) {
    options.set_tenant("t" + std::to_string(index % 3));
    if (index % 5 == 4) options.set_delay_ms(60'000);
    if (index % 7 == 6) options.set_group("g");
    return "x";
  });
  producer.submit("single", "x", "key");
  producer.pass(std::chrono::milliseconds{100});
  REQUIRE(producer.queue().counts().running() == 2);
  const std::size_t started = producer.pushed.size();

  const wire::Counts had = producer.ask(deletion_of("q")).deletion().counts();
  CHECK(had.waiting() + had.running() + had.failed() == 404);
  CHECK(producer.submit("late", "x").refusal().reason() == wire::Refusal::CONFLICT);
  for (int turn = 0; turn < 200; ++turn) REQUIRE_FALSE(is_deleted(producer, "q"));
  CHECK(producer.queue().counts().waiting() == 0);
  producer.report_held_jobs(wire::Run::INTERRUPTED);
  for (int turn = 0; turn < 5; ++turn) REQUIRE_FALSE(is_deleted(producer, "q"));
  producer.lose_power(1);
  producer.boot();
  finish_deleting(producer, "q");

  CHECK(producer.pushed.size() == started);
  CHECK(producer.ask(deletion_of("q")).refusal().reason() == wire::Refusal::NOT_FOUND);
  producer.pass(std::chrono::minutes{1});
  producer.lose_power(2);
  producer.boot();  // Which empties the journal into the tables.
  producer.lose_power(3);
  const Changes rows = test::all_rows(*producer.disk.opener()());
  for (const TableInfo& table : tables) {
    if (table.table == Table::meta || table.table == Table::name_log) continue;
    INFO(table.name);
    CHECK(rows.at(index_of(table.table)).empty());
  }
  producer.boot();
  CHECK(producer.submit("single", "x", "key").submitted().duplicates() == 0);
}

TEST_CASE("deleting a batch spares the rest of its queue, and ends those who wait for it",
          "[delete]") {
  LoneProducer producer{in_short_steps};
  producer.boot();
  const int jobs = GENERATE(1, 200);
  add_jobs(producer, "doomed", "idle", jobs, one_of_three_errors);
  add_jobs(producer, "spared", "idle", 5, one_of_three_errors);
  add_jobs(producer, "after", "idle", 1, [](int /*index*/, wire::JobOptions& options) {
    options.add_after_batches("doomed");
    return "x";
  });
  CHECK(
      producer.ask(deletion_of({}, "doomed", wire::Delete::COUNT)).deletion().counts().waiting() ==
      static_cast<std::uint64_t>(jobs));
  CHECK(producer.show(1).state() == wire::STATE_WAITING);

  REQUIRE(producer.ask(deletion_of({}, "doomed")).has_deletion());
  finish_deleting(producer, {}, "doomed");
  CHECK(producer.show(1).id() == 0);
  CHECK(producer.show(jobs + 6).state() == wire::STATE_CANCELLED);
  CHECK(producer.queue("idle").counts().waiting() == 5);
  CHECK(producer.queue("idle").counts().cancelled() == 1);
  add_jobs(producer, "doomed", "idle", 2, one_of_three_errors);
}

TEST_CASE("a drain is found again whatever its session's number", "[drain]") {
  const SessionId session{GENERATE(std::uint64_t{1}, sign_bit, UINT64_MAX)};
  test::FakeDisk disk;
  const auto store = disk.opener()();
  {
    Ledger ledger{*store, {}};
    Drains{ledger}.add(session, {});
    ledger.commit();
  }
  Ledger ledger{*store, {}};
  CHECK(Drains{ledger}.has(session));
}

TEST_CASE("slots_wanted counts only the jobs that could be running", "[slots_wanted]") {
  LoneProducer producer;
  producer.boot();
  // With a consumer some of the jobs run, and the number is the same.
  const std::string queue = GENERATE("idle", "q");
  const auto wanted = [&] { return producer.queue(queue).slots_wanted(); };
  const auto add = [&](const std::string& batch, int jobs, const auto& shape) {
    REQUIRE(producer.ask(LoneProducer::batch(batch, queue, jobs, shape)).has_submitted());
  };
  const auto with_tenants = [](int tenants) {
    return [=](int index, auto& options) { options.set_tenant(std::to_string(index % tenants)); };
  };

  SECTION("delays, groups and prerequisites") {
    add("ready", 7, [](int, auto&) {});
    add("delayed", 20, [](int, auto& options) { options.set_delay_ms(60'000); });
    add("grouped", 30,
        [](int index, auto& options) { options.set_group(std::to_string(index % 3)); });
    add("blocked", 40, [](int, auto& options) { options.add_after_batches("delayed"); });
    CHECK(wanted() == 10);
  }
  SECTION("a pause and a concurrency") {
    configure_queue(producer, queue, [](auto& change) { change.set_paused(true); });
    add("ready", 500, [](int, auto&) {});
    CHECK(wanted() == 0);
    configure_queue(producer, queue, [](auto& change) {
      change.set_paused(false);
      change.set_concurrency(12);
    });
    CHECK(wanted() == 12);
  }
  SECTION("a rate, before anything is known of the runs") {
    configure_queue(producer, queue, [](auto& change) { change.set_rate(2); });
    add("ready", 500, [](int, auto&) {});
    CHECK(wanted() == 1);
  }
  SECTION("a limit for each tenant") {
    const int tenants = GENERATE(3, 40);
    configure_queue(producer, queue, [](auto& change) {
      change.set_each_tenant(true);
      change.set_concurrency(2);
    });
    add("ready", 10 * tenants, with_tenants(tenants));
    // Past the busiest, the jobs with no tenant cannot be told from the others', and may be there.
    CHECK(wanted() >= 2U * tenants);
    CHECK(wanted() <= (tenants == 3 ? 6U : 82U));
  }
  SECTION("one tenant paused, and one limited") {
    configure_queue(producer, queue, [](auto& change) {
      change.set_tenant("0");
      change.set_paused(true);
    });
    configure_queue(producer, queue, [](auto& change) {
      change.set_tenant("1");
      change.set_concurrency(4);
    });
    add("ready", 60, with_tenants(3));
    CHECK(wanted() == 24);
  }
}

TEST_CASE("a tenant with a rate and slow jobs wants slots up to its concurrency",
          "[slots_wanted]") {
  LoneProducer producer;
  producer.boot();
  configure_queue(producer, "q", [](auto& change) {
    change.set_tenant("shop");
    change.set_rate(10);
    change.set_concurrency(4);
  });
  producer.ask(
      LoneProducer::batch("b", "q", 50, [](int, auto& options) { options.set_tenant("shop"); }));
  producer.run_ms = 2000;
  producer.report_held_jobs();
  CHECK(producer.queue().slots_wanted() == 4);
}

}  // namespace drainq::producer
