// An application's schedules follow the code of its workers.
#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/limits.h"
#include "tests/unit/lone_producer.h"

namespace drainq::producer {
namespace {

using namespace std::chrono_literals;

// Plays the workers of "shop" as the protocol has them.
class DeclaringScene : public LoneProducer {
 public:
  using Timings = std::map<std::string, std::uint64_t>;  // In hours.

  struct Worker {
    Timings code;
    std::string release;
    Sender key;
    std::string owner = "shop";
    std::string queue = "q";
    std::string last_answer;
  };

  DeclaringScene() : LoneProducer({.consumer_timeout = 24h}) { boot(); }

  // A higher id is a newer worker.
  wire::Reply declare(std::uint64_t id, bool leaving = false) {
    wire::Request request;
    wire::Declare& said = *request.mutable_declare();
    said.set_owner(workers.at(id).owner);
    said.add_queues(workers.at(id).queue);
    said.set_worker(id);
    said.set_release(workers.at(id).release);
    said.set_uptime_ms((10'000 - id) * 3'600'000);
    said.set_leaving(leaving);
    for (const auto& [name, hours] : workers.at(id).code) said.add_schedules(name);
    sender = workers.at(id).key;
    wire::Reply reply = ask(request);
    sender = nullptr;
    return reply;
  }

  void obey(std::uint64_t id, const wire::Declared& answer) {
    Worker& worker = workers.at(id);
    if (std::exchange(worker.last_answer, answer.SerializeAsString()) == worker.last_answer) return;
    for (const std::string& name : answer.to_set()) set(name, worker.owner, worker.code.at(name));
    if (!answer.prunes()) return;
    for (const auto& [name, hours] : stored()) {
      if (!worker.code.contains(name)) prune(name);
    }
  }

  void set(const std::string& name, const std::string& owner, std::uint64_t hours = 1) {
    REQUIRE(ask(fmt::format("set_schedules {{set {{name: '{}' owner: '{}' queue: 'q' "
                            "every_ms: {}}}}}",
                            name, owner, hours * 3'600'000))
                .has_schedules());
  }

  void prune(const std::string& name) {
    REQUIRE(ask("set_schedules {owner: 'shop' remove: '" + name + "'}").has_schedules());
  }

  void leave(std::uint64_t id) {
    declare(id, true);
    workers.erase(id);
  }

  void run_for(std::chrono::seconds time) {
    for (; time > 0s; time -= 2s) {
      for (const auto& [id, worker] : workers) obey(id, declare(id).declared());
      for (int turns = 0; turns < 10; ++turns) pass(200ms);
    }
  }

  Timings stored(const std::string& filter = {}) {
    Timings all;
    const wire::Reply reply = ask("schedules {" + filter + "}");
    for (const wire::Schedule& each : reply.schedules().schedules()) {
      all[each.spec().name()] = each.spec().every_ms() / 3'600'000;
    }
    return all;
  }

  std::map<std::uint64_t, Worker> workers;
};

using Timings = DeclaringScene::Timings;

}  // namespace

TEST_CASE("a schedule goes once no worker declares it, and has the newest one's timing",
          "[schedules]") {
  DeclaringScene scene;
  scene.set("operators", "");
  scene.set("others", "blog");
  scene.workers[1] = {{{"kept", 1}, {"dropped", 1}}};
  scene.workers[2] = {{{"kept", 2}}};
  scene.run_for(14s);
  CHECK(scene.stored("owner: 'shop'") == Timings{{"kept", 2}, {"dropped", 1}});

  SECTION("when the old worker leaves") {
    scene.leave(1);
    scene.run_for(2s);
    CHECK(scene.stored("owner: 'shop'") == Timings{{"kept", 2}});
  }
  SECTION("when it has been silent for 10 s") {
    scene.workers.erase(1);
    scene.run_for(8s);
    CHECK(scene.stored().contains("dropped"));
    scene.run_for(2s);
    CHECK(scene.stored("owner: 'shop'") == Timings{{"kept", 2}});
  }
  SECTION("but not while the producer stands still") {
    scene.pass(1h);
    scene.workers.erase(1);
    scene.run_for(2s);
    CHECK(scene.stored().contains("dropped"));
  }
  SECTION("nor while no worker is there") {
    scene.leave(2);
    scene.leave(1);
    scene.run_for(12s);
    CHECK(scene.stored("owner: 'shop'") == Timings{{"kept", 2}, {"dropped", 1}});
  }
  SECTION("and a rollback brings the old timing back") {
    scene.leave(2);
    scene.run_for(2s);
    CHECK(scene.stored("owner: 'shop'") == Timings{{"kept", 1}, {"dropped", 1}});
  }
  CHECK(scene.stored("owner: ''") == Timings{{"operators", 1}});
  CHECK(scene.stored("owner: 'blog'") == Timings{{"others", 1}});
}

TEST_CASE("the newest timing holds however the workers' requests interleave", "[schedules]") {
  DeclaringScene scene;
  scene.workers[1] = {{{"s", 1}}};
  scene.run_for(12s);
  scene.workers[2] = {{{"s", 2}}};

  SECTION("a worker comes and goes between two heartbeats of another") {
    scene.obey(2, scene.declare(2).declared());
    scene.leave(2);
    scene.run_for(2s);
    CHECK(scene.stored() == Timings{{"s", 1}});
  }
  SECTION("an older worker's change arrives last") {
    scene.obey(2, scene.declare(2).declared());
    scene.set("s", "shop", 1);
    scene.run_for(2s);
    CHECK(scene.stored() == Timings{{"s", 2}});
  }
}

TEST_CASE("a worker does not count while its release is rejected", "[schedules]") {
  DeclaringScene scene;
  scene.release = "v2";
  scene.replace_consumer();
  scene.workers[1] = {{{"s", 1}}, "v1"};
  scene.workers[2] = {{{"s", 2}, {"new", 2}}, "v2"};
  scene.run_for(12s);
  for (const bool rejected : {true, false}) {
    REQUIRE(scene
                .ask(fmt::format("releases {{name: 'v2' overrule: VERDICT_{}}}",
                                 rejected ? "REJECTED" : "PROVEN"))
                .has_releases());
    scene.run_for(2s);
    CHECK(scene.stored() == (rejected ? Timings{{"s", 1}} : Timings{{"s", 2}, {"new", 2}}));
  }
}

TEST_CASE("a rejection on another application's queue takes no schedule away", "[schedules]") {
  DeclaringScene scene;
  scene.release = "v2";
  scene.replace_consumer();
  scene.workers[1] = {{}, "v1"};
  scene.workers[2] = {.code = {{"s", 2}}, .release = "v2", .queue = "its-own"};
  REQUIRE(scene.ask("releases {name: 'v2' overrule: VERDICT_REJECTED}").has_releases());
  scene.run_for(14s);
  CHECK(scene.stored() == Timings{{"s", 2}});
}

TEST_CASE("an application that gets another name takes its schedules along", "[schedules]") {
  DeclaringScene scene;
  scene.workers[1] = {{{"s", 1}}};
  scene.workers[2] = {{{"s", 1}}};
  scene.workers[3] = {.code = {{"s", 2}}, .owner = "renamed"};
  scene.run_for(14s);
  scene.leave(2);
  scene.run_for(2s);
  CHECK(scene.stored("owner: 'renamed'") == Timings{{"s", 2}});
}

TEST_CASE("a restarted producer prunes nothing until all workers can have been heard",
          "[schedules]") {
  DeclaringScene scene;
  scene.workers[1] = {{{"old", 1}}};
  scene.workers[2] = {{{"new", 1}}};
  scene.run_for(12s);
  const std::uint64_t view = scene.declare(2).declared().view();
  scene.boot();
  scene.prune("old");
  CHECK(scene.declare(1).declared().to_set().empty());
  CHECK(scene.declare(2).declared().view() != view);
  scene.workers.erase(1);
  scene.run_for(8s);
  CHECK_FALSE(scene.declare(2).declared().prunes());
  CHECK(scene.stored().contains("old"));
  scene.run_for(4s);
  CHECK(scene.stored() == Timings{{"new", 1}});
}

TEST_CASE("a key for other queues has no say in an owner's schedules", "[schedules]") {
  DeclaringScene scene;
  scene.set("gone", "shop");
  scene.workers[1] = {{{"s", 1}}};
  scene.workers[2] = {{{"s", 2}, {"gone", 2}}};
  scene.workers[2].key = std::make_shared<Principal>(
      Principal{.rights = {.role = Rights::Role::client, .queues = {"other"}}});
  for (int turns = 0; turns < 60; ++turns) {
    scene.declare(2);
    scene.obey(1, scene.declare(1).declared());
    scene.pass(200ms);
  }
  CHECK(scene.stored() == Timings{{"s", 1}});
}

TEST_CASE("like declarations share their memory, which is bounded and comes back", "[schedules]") {
  DeclaringScene scene;
  Timings most;
  while (most.size() < limits::declared_names) most[std::to_string(most.size())] = 1;
  const auto declare = [&](std::uint64_t id, const std::string& release) {
    scene.workers = {{id, {most, release}}};
    wire::Reply reply = scene.declare(id);
    scene.workers.clear();
    return reply;
  };
  for (std::uint64_t id = 1; id <= 150; ++id) REQUIRE(declare(id, "same").has_declared());
  std::uint64_t id = 200;
  while (id < 400 && declare(id, std::to_string(id)).has_declared()) ++id;
  CHECK(declare(id, "one more").refusal().reason() == wire::Refusal::BUSY);
  CHECK(declare(1, "same").has_declared());
  scene.run_for(10s);
  CHECK(declare(id, "one more").declared().to_set_size() == 4096);
  most["another"] = 1;
  CHECK(declare(id, "one more").refusal().reason() == wire::Refusal::INVALID);

  for (const std::string bad : {"worker: 1", "owner: 'a'", "owner: 'a' worker: 1 schedules: ' '"}) {
    CHECK(scene.ask("declare {" + bad + "}").refusal().reason() == wire::Refusal::INVALID);
  }
}

}  // namespace drainq::producer
