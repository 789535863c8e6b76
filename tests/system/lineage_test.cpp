// Job ids are consecutive for as long as a store carries on, and are never repeated when it goes
// back in time.
#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "common/exit_code.h"
#include "producer/store/postgres_store.h"
#include "tests/support/postgres.h"
#include "tests/system/scenario.h"

namespace drainq::test {
namespace {

std::uint64_t next_job_id(Cluster& cluster) {
  const std::string batch = cluster.submit("q", {"x"});
  return json_lines(cluster.drainq({"list", "--batch", batch, "--json"}).out).at(0).at("id");
}

std::uint64_t check_ids_jump_past(Cluster& cluster, std::uint64_t forgotten) {
  const std::uint64_t id = next_job_id(cluster);
  CHECK(id > forgotten + 1);
  CHECK(id < std::uint64_t{1} << 53U);
  return id;
}

void in_cluster_folder(Cluster& cluster, const std::string& script) {
  REQUIRE(cluster.start({"sh", "-ec", script}).wait() == 0);
}

}  // namespace

TEST_CASE("job ids stay consecutive through restarts, kills and a move", "[storage]") {
  Cluster cluster;
  cluster.start_producer();
  CHECK(next_job_id(cluster) == 1);
  cluster.restart_producer();
  CHECK(next_job_id(cluster) == 2);
  cluster.restart_producer(SIGKILL);
  cluster.restart_producer(SIGKILL);
  CHECK(next_job_id(cluster) == 3);
  cluster.producer().stop();
  in_cluster_folder(cluster, "mv data moved; chmod -R g+rw moved");
  cluster.start_producer({"--data", "moved"});
  CHECK(next_job_id(cluster) == 4);
}

TEST_CASE("a store that was put back repeats no job id, however often", "[storage]") {
  Cluster cluster;
  cluster.start_producer();
  REQUIRE(next_job_id(cluster) == 1);
  cluster.producer().stop();
  in_cluster_folder(cluster, "cp -a data saved");
  cluster.start_producer();
  REQUIRE(cluster.drainq({"backup", "backup.db"}).exit == exit_code::done);
  std::uint64_t last = next_job_id(cluster);

  const std::string restore =
      GENERATE("cp backup.db data/drainq.db", "rm -r data; mkdir data; cp backup.db data/drainq.db",
               "cp saved/drainq.db data", "cp -a saved/. data", "rm -r data; cp -a saved data");
  CAPTURE(restore);
  for (int round = 0; round < 2; ++round) {
    cluster.producer().stop();
    in_cluster_folder(cluster, restore);
    cluster.start_producer();
    last = check_ids_jump_past(cluster, last);
  }
  cluster.restart_producer(SIGKILL);
  CHECK(next_job_id(cluster) == last + 1);
}

TEST_CASE("deleting the lineage file makes job ids jump, and commands cross the gap", "[storage]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.submit("q", {"a", "b"});
  cluster.producer().stop();
  REQUIRE(std::filesystem::remove(cluster.dir / "data/drainq.db-lineage"));
  cluster.start_producer();
  const std::uint64_t id = check_ids_jump_past(cluster, 2);

  const auto listed = [&](const Args& args) {
    std::vector<std::uint64_t> ids;
    for (const Json& job : json_lines(cluster.drainq(join({"list", "--json"}, args)).out)) {
      ids.push_back(job.at("id"));
    }
    return ids;
  };
  CHECK(listed({}) == std::vector<std::uint64_t>{1, 2, id});
  CHECK(listed({"--newest-first"}) == std::vector<std::uint64_t>{id, 2, 1});
  REQUIRE(cluster.drainq({"cancel", "--queue", "q", "--yes"}).exit == exit_code::done);
  CHECK(cluster.queue("q")["cancelled"] == 3);
  REQUIRE(cluster.drainq({"retry", "--queue", "q", "--state", "cancelled"}).exit ==
          exit_code::done);
  const auto last =
      cluster.submit("q", {"c", "--after-job", "1", "--after-job", std::to_string(id)});
  cluster.start_shell_consumer("q", "echo $DRAINQ_JOB_ID");
  CHECK(cluster.wait_for_results(last).at(0)["output"] == fmt::format("{}\n", id + 1));
  CHECK(eventually([&] { return cluster.queue("q")["succeeded"] == 4; }));
}

TEST_CASE("a migrated folder is refused until its mark is deleted, and then repeats no job id",
          "[storage][postgres]") {
  const Postgres postgres;
  Cluster cluster;
  cluster.start_producer();
  REQUIRE(next_job_id(cluster) == 1);
  cluster.producer().stop(SIGKILL);
  const Args migrate{"migrate", "--from", "data", "--to", postgres.url()};
  REQUIRE(cluster.drainq(migrate).exit == exit_code::done);

  for (const Args& command :
       {migrate, Args{"serve", "--data", "data", "--listen", cluster.ports.address().text()}}) {
    const auto refused = cluster.drainq(command);
    CHECK(refused.exit == exit_code::usage);
    CHECK(contains(refused.err, "delete data/drainq.db-migrated"));
  }
  cluster.start_producer({"--store", postgres.url()});
  CHECK(next_job_id(cluster) == 2);
  cluster.producer().stop();

  std::filesystem::remove(cluster.dir / "data/drainq.db-migrated");
  cluster.start_producer();
  CHECK(cluster.queue("q")["waiting"] == 1);
  check_ids_jump_past(cluster, 2);
}

TEST_CASE("job ids on PostgreSQL outlast clean restarts, and jump when a dump is restored",
          "[storage][postgres]") {
  Postgres postgres;
  // What an earlier release's store, which has no lineage, would be told.
  const auto was_never_restored = [&] {
    return producer::open_postgres(postgres.url(), std::chrono::seconds{10})->continues({});
  };
  CHECK(was_never_restored());
  Cluster cluster;
  cluster.start_producer({"--store", postgres.url()});
  REQUIRE(next_job_id(cluster) == 1);
  const std::string dump = postgres.dump();
  cluster.producer().stop(SIGKILL);
  postgres.stop(SIGINT);
  postgres.start();
  cluster.restart_producer();
  std::uint64_t last = next_job_id(cluster);
  CHECK(last == 2);

  for (int round = 0; round < 2; ++round) {
    cluster.producer().stop();
    postgres.sql("DROP SCHEMA drainq CASCADE;" + dump);
    cluster.restart_producer();
    last = check_ids_jump_past(cluster, last);
  }
  cluster.producer().stop();
  postgres.stop(SIGINT);  // Which ends the producer's session.
  postgres.start();
  CHECK_FALSE(was_never_restored());

  postgres.sql("TRUNCATE drainq.lineage");
  cluster.restart_producer();
  check_ids_jump_past(cluster, last);
}

TEST_CASE("a promoted replica that lagged repeats no job id", "[storage][postgres]") {
  Postgres primary;
  Postgres replica{&primary};
  Cluster cluster;
  cluster.start_producer(
      {"--store", fmt::format("postgresql://tester:{}@{},{}/postgres", Postgres::password,
                              primary.address().text(), replica.address().text())});
  REQUIRE(next_job_id(cluster) == 1);
  const std::string written = primary.sql("SELECT pg_current_wal_flush_lsn()");
  REQUIRE(eventually(
      [&] { return replica.sql("SELECT pg_last_wal_replay_lsn() >= '" + written + "'") == "t"; }));
  replica.stop(SIGINT);
  REQUIRE(next_job_id(cluster) == 2);

  primary.stop();
  replica.start();
  REQUIRE(replica.sql("SELECT pg_promote()") == "t");
  check_ids_jump_past(cluster, 2);
  CHECK(cluster.queue("q")["waiting"] == 2);
}

}  // namespace drainq::test
