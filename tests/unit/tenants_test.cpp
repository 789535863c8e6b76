#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "tests/support/store_rows.h"
#include "tests/unit/lone_producer.h"

namespace drainq::producer {
namespace {

using std::chrono::milliseconds;

void submit_for(LoneProducer& producer, const std::string& tenant, int jobs, int priority = 0) {
  const std::string batch = "b" + tenant + std::to_string(priority);
  REQUIRE(producer
              .ask(LoneProducer::batch(batch, "q", jobs,
                                       [&](int, wire::JobOptions& options) {
                                         options.set_tenant(tenant);
                                         options.set_priority(priority);
                                       }))
              .has_submitted());
}

template <class Change>
void configure_q(LoneProducer& producer, const Change& change) {
  wire::Request request;
  request.mutable_configure()->set_queue("q");
  change(*request.mutable_configure());
  REQUIRE(producer.ask(request).has_queue());
}

using Shares = std::map<std::string, int>;

Shares held_by_tenant(const LoneProducer& producer) {
  Shares shares;
  for (const wire::Lease& lease : producer.held) shares[lease.tenant()] += lease.payloads_size();
  return shares;
}

void finish_those_of(LoneProducer& producer, const std::string& tenant) {
  std::vector<wire::Lease> done;
  std::erase_if(producer.held, [&](const wire::Lease& lease) {
    if (lease.tenant() == tenant) done.push_back(lease);
    return lease.tenant() == tenant;
  });
  producer.report(done, wire::Run::SUCCEEDED);
}

wire::Request edit_of(const std::string& batch, const std::string& payload) {
  wire::Request request = LoneProducer::batch(batch, "q", 1, [](int, wire::JobOptions& options) {
    options.set_debounce("document");
    options.set_delay_ms(100);
  });
  request.mutable_submit()->mutable_parts(0)->set_payloads(0, payload);
  return request;
}

}  // namespace

TEST_CASE("tenants share the slots evenly, however long their jobs take", "[tenants]") {
  LoneProducer producer;
  producer.remote = GENERATE(false, true);
  producer.boot();
  configure_q(producer, [](auto& change) { change.set_concurrency(12); });
  submit_for(producer, "big", 500);
  REQUIRE(held_by_tenant(producer) == Shares{{"big", 12}});
  submit_for(producer, "quick", 100);
  submit_for(producer, "", 100);

  producer.report_held_jobs();
  for (int round = 0; round < 5; ++round) {
    REQUIRE((held_by_tenant(producer) == Shares{{"", 4}, {"big", 4}, {"quick", 4}}));
    finish_those_of(producer, "quick");
  }
  submit_for(producer, "urgent", 50, 1);
  producer.report_held_jobs();
  CHECK(held_by_tenant(producer) == Shares{{"urgent", 12}});
}

TEST_CASE("tenants take turns at each priority, whatever runs at another", "[tenants]") {
  LoneProducer producer;
  producer.boot();
  configure_q(producer, [](auto& change) { change.set_concurrency(1); });
  for (int tenant = 0; tenant < 10; ++tenant) submit_for(producer, std::to_string(tenant), 20);
  Shares starts;
  for (int round = 1; round <= 20; ++round) {
    submit_for(producer, "urgent", 1, round);
    producer.report_held_jobs();
    producer.report_held_jobs();
    ++starts[producer.held.at(0).tenant()];
  }
  for (int tenant = 0; tenant < 10; ++tenant) CHECK(starts[std::to_string(tenant)] == 2);
}

TEST_CASE("a tenant at its limit is passed over once, at however many priorities", "[tenants]") {
  LoneProducer producer{{.sizes = {.cached_table_bytes = 0}}};
  producer.remote = true;
  producer.boot();
  configure_q(producer, [](auto& change) {
    change.set_each_tenant(true);
    change.set_concurrency(1);
  });
  producer.ask(LoneProducer::batch("b", "q", 1000, [](int index, wire::JobOptions& options) {
    options.set_tenant("ranked");
    options.set_priority(-index);
  }));
  submit_for(producer, "last", 1, -5000);
  for (int turn = 0; turn < 5; ++turn) producer.pass(milliseconds{1});
  CHECK((held_by_tenant(producer) == Shares{{"last", 1}, {"ranked", 1}}));

  producer.round_trips = 0;
  producer.pass(milliseconds{1});
  CHECK(producer.round_trips == 0);
}

TEST_CASE("a debounced payload goes to no job that has expired or belongs to another tenant",
          "[tenants]") {
  LoneProducer producer;
  producer.boot();
  wire::Request first = edit_of("first", "old");
  wire::JobOptions& options = *first.mutable_submit()->mutable_parts(0)->mutable_options();
  GENERATE(false, true) ? options.set_expires_ms(50) : options.set_tenant("other");
  producer.ask(first);
  producer.pass(milliseconds{50});
  CHECK(producer.ask(edit_of("second", "new")).submitted().id() == 2);
  CHECK(producer.show(1).payload() == "old");
}

TEST_CASE("a stream of new tenants does not starve an old one", "[tenants]") {
  LoneProducer producer;
  producer.boot();
  configure_q(producer, [](auto& change) { change.set_concurrency(1); });
  submit_for(producer, "old", 100);
  int starts = 0;
  for (int round = 0; round < 40; ++round) {
    submit_for(producer, "new" + std::to_string(round), 1);
    producer.report_held_jobs();
    starts += held_by_tenant(producer)["old"];
  }
  CHECK(starts >= 5);
}

TEST_CASE("tenants that are held back cost the others nothing, and go on after a restart",
          "[tenants]") {
  LoneProducer producer;
  producer.remote = true;
  producer.boot();
  configure_q(producer, [](auto& change) {
    change.set_each_tenant(true);
    change.set_rate(1.0 / 3600);
  });
  constexpr int tenants = 600;
  producer.ask(LoneProducer::batch("b", "q", 2 * tenants, [](int index, wire::JobOptions& options) {
    options.set_tenant(std::to_string(index % tenants));
  }));
  const auto work = [&] {
    for (int turn = 0; turn < 20; ++turn) {
      producer.pass(milliseconds{1});
      producer.report_held_jobs();
    }
  };
  work();
  producer.lose_power(1);
  producer.boot();
  work();
  REQUIRE(producer.pushed.size() == tenants);
  CHECK(producer.queue().blocked_by() == wire::BLOCKER_TENANT);
  CHECK(producer.show(2 * tenants).blocked_by() == wire::BLOCKER_TENANT);

  producer.round_trips = 0;
  submit_for(producer, "newcomer", 1, -5);
  CHECK(held_by_tenant(producer) == Shares{{"newcomer", 1}});
  CHECK(producer.round_trips < 12);

  configure_q(producer, [](auto& change) {
    change.set_each_tenant(true);
    change.set_rate(0);
  });
  work();
  CHECK(producer.queue().counts().succeeded() == (2 * tenants) + 1);
  CHECK(producer.most_round_trips < 40);

  producer.pass(std::chrono::hours{2});
  producer.lose_power(1);
  producer.boot();
  work();
  producer.lose_power(1);
  producer.boot();
  producer.lose_power(1);
  const Changes rows = test::all_rows(*producer.disk.opener()());
  for (const Table table : {Table::tenants, Table::rings, Table::lists}) {
    CHECK(rows.at(index_of(table)).empty());
  }
}

TEST_CASE("a debounced job has the last payload, within its longest delay", "[tenants]") {
  LoneProducer producer;
  producer.boot();
  int edits = 0;
  for (; producer.pushed.empty(); ++edits) {
    const std::string version = std::to_string(edits);
    REQUIRE(producer.ask(edit_of("e" + version, version)).submitted().id() == 1);
    producer.pass(milliseconds{50});
  }
  CHECK(edits == 20);
  CHECK(producer.held.at(0).payloads(0) == "19");

  const std::uint64_t next = producer.ask(edit_of("later", "while it runs")).submitted().id();
  REQUIRE(next > 1);
  REQUIRE(producer.ask(edit_of("latest", "the last")).submitted().id() == next);
  CHECK(producer.ask(edit_of("later", "while it runs")).submitted().id() == next);
  CHECK(producer.ask(edit_of("e5", "5")).submitted().id() == 1);
  producer.pass(milliseconds{500});
  REQUIRE(producer.pushed.size() == 1);
  producer.report_held_jobs();
  CHECK(producer.held.at(0).payloads(0) == "the last");
}

TEST_CASE("a job expires wherever it waits, but not while it runs", "[tenants]") {
  LoneProducer producer;
  producer.boot();
  producer.ask(LoneProducer::batch("b", "q", 4, [](int index, wire::JobOptions& options) {
    options.set_expires_ms(1000);
    if (index == 1 || index == 2) options.set_group("g");
    if (index == 3) options.set_delay_ms(5000);
  }));
  producer.ask(LoneProducer::batch("unserved", "idle", 1, [](int, wire::JobOptions& options) {
    options.set_expires_at(1'800'000'001'000);
  }));
  producer.pass(milliseconds{999});
  CHECK(producer.queue("idle").counts().waiting() == 1);
  producer.pass(milliseconds{1});
  CHECK(producer.queue("idle").counts().cancelled() == 1);
  CHECK(producer.queue().counts().cancelled() == 2);

  const auto leases = std::exchange(producer.held, {});
  producer.report({leases.at(0)}, wire::Run::SUCCEEDED);
  producer.report({leases.at(1)}, wire::Run::FAILED);
  CHECK(producer.show(1).state() == wire::STATE_SUCCEEDED);
  CHECK(producer.show(2).outcome().error() == "expired");
  CHECK(producer.show(2).runs_size() == 1);

  wire::Select retry;
  retry.set_action(wire::Select::RETRY);
  retry.set_job(2);
  retry.add_states(wire::STATE_CANCELLED);
  producer.select(retry);
  CHECK(producer.show(2).state() == wire::STATE_RUNNING);
}

}  // namespace drainq::producer
