#pragma once

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "common/exit_code.h"
#include "producer/core/ledger/ledger.h"
#include "producer/store/sqlite_store.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"
#include "tests/support/postgres.h"

namespace drainq::test {

// Stops the producer of a SQLite store whose jobs have all been purged.
inline void check_no_row_is_left(Cluster& cluster) {
  REQUIRE(cluster.producer().stop() == exit_code::done);
  using producer::Table;
  const auto store = producer::read_sqlite(cluster.dir / "data");
  producer::Ledger ledger{*store, {}};
  for (const auto& [table, name, named] : producer::tables) {
    if (table == Table::meta || table == Table::receipts || table == Table::releases) continue;
    if (table == Table::names || table == Table::name_log) continue;  // They lag by some seconds.
    INFO(name);
    CHECK(ledger.scan({.table = table}).empty());
  }
  CHECK(ledger.first(Table::meta, {{}, producer::lowest_number}).value().key.number == 0);
}

// One of the stores that tests/fixtures/make_busy_stores.py froze, and what must be true of it once
// it is converted. That script tells of each job.
class BusyStore {
 public:
  explicit BusyStore(std::string name) : name_(std::move(name)) {
    cluster.env["DRAINQ_KEEP"] = "36500d";  // Its finished batches must not expire as it ages.
    cluster.env["DRAINQ_CONSUMER_TIMEOUT"] = "10m";
  }

  // Puts the store, or with ".backup" its backup, into the data folder.
  void thaw(const std::string& kind = {}) const {
    std::filesystem::create_directory(data());
    cluster.dir.write("data/drainq.db", unpack(kind + ".db"));
  }

  void thaw(const Postgres& postgres) {
    answers_ = ".sql.jsonl";
    const Finished loaded =
        run({"psql", "-Xq", "-v", "ON_ERROR_STOP=1", postgres.url()}, {.input = unpack(".sql")});
    INFO(loaded.err);
    REQUIRE(loaded.exit == 0);
  }

  [[nodiscard]] std::filesystem::path data() const { return cluster.dir / "data"; }

  // The producer tells of every job what the one that wrote the store did.
  void check_answers() {
    const std::vector<Json> pairs = json_lines(unpack(answers_));
    REQUIRE(pairs.size() > 100);
    for (const Json& pair : pairs) {
      INFO(pair[0].dump());
      check_has(ask(pair[0].get<Args>()), pair[1]);
    }
    CHECK(contains(ask({"show", first_job("delayed")})[0]["due_at"].get<std::string>(),
                   "2120-01-01"));
  }

  // Runs all its jobs, and then lets them expire.
  void check_it_works() {
    check_keys_and_names();
    check_failures();
    // Now the holders of its leases are given up on.
    cluster.env["DRAINQ_CONSUMER_TIMEOUT"] = "3s";
    cluster.restart_producer();
    check_order();
    check_retry_and_cancel();
    check_interrupted_jobs();
    if (has_format_2()) check_what_format_2_brought();
    check_purge();
  }

  // The lines that a command prints with --json.
  Json ask(const Args& words, const std::string& input = {}) {
    return json_lines(cluster.drainq(join(words, {"--json"}), {.input = input}).out);
  }

  Cluster cluster;

 private:
  [[nodiscard]] bool has_format_2() const { return name_ != "busy-1"; }

  [[nodiscard]] std::string unpack(const std::string& suffix) const {
    Finished unpacked =
        run({"gzip", "-dc", source_dir() / "tests/fixtures" / (name_ + suffix + ".gz")});
    REQUIRE(unpacked.exit == 0);
    return std::move(unpacked.out);
  }

  // A later producer may add fields.
  static void check_has(const Json& now, const Json& before) {
    const Json differences = Json::diff(before, now);
    for (const Json& difference : differences) {
      const Json::json_pointer path{difference["path"].get<std::string>()};
      INFO(difference.dump());
      CHECK((difference["op"] == "add" && before.at(path.parent_pointer()).is_object()));
    }
  }

  // Each has its payload as its key.
  static std::string keyed_records(char prefix, int count) {
    std::string lines;
    for (int n = 0; n < count; ++n) {
      lines +=
          fmt::format(R"({{"payload":"{0}{1}","idempotency_key":"{0}{1}"}})", prefix, n) + '\n';
    }
    return lines;
  }

  std::string first_job(const std::string& batch) {
    return ask({"list", "--batch", batch}).at(0).at("id").dump();
  }

  Args outputs(const std::string& batch) {
    Args found;
    for (const Json& job : ask({"results", batch, "--wait"})) {
      found.push_back(job.value("output", "(none)"));
    }
    return found;
  }

  void must(const Args& words) {
    const Finished finished = cluster.drainq(words);
    INFO(finished.err);
    REQUIRE(finished.exit == exit_code::done);
  }

  void check_keys_and_names() {
    CHECK(ask({"submit", "keyed", "--jsonl", "-"}, keyed_records('k', 60))[0]["duplicates"] == 60);
    CHECK(ask({"submit", "finished", "--jsonl", "-"}, keyed_records('f', 20))[0]["duplicates"] ==
          20);
    CHECK(cluster.submit("mixed", {"two", "--idempotency-key", "only"}) == "single");
    const Json elsewhere = ask({"submit", "plain", "new", "--idempotency-key", "only"})[0];
    CHECK(elsewhere["accepted"] == 1);
    CHECK(elsewhere["id"] > 1244);

    for (const char* batch : {"single", "keyed", "open"}) {
      CHECK(cluster.drainq({"submit", "open", "--batch", batch, "x"}).exit == exit_code::usage);
    }
    const Args resume{"submit", "open", "--batch", "open", "--resume", "first"};
    CHECK(cluster.drainq(join(resume, {"changed", "third"})).exit == exit_code::usage);
    CHECK(ask(join(resume, {"second", "third"}))[0]["resumed_from"] == 2);
  }

  void check_failures() {
    const Json broken = ask({"failures", "--queue", "mixed"});
    REQUIRE(broken.size() == 1);
    CHECK(broken[0]["count"] == 2);
    CHECK(broken[0]["error"] == "exit status 7: broken");
    if (!has_format_2()) return;
    // The release took these three for one cause.
    const Json statuses = ask({"failures", "--queue", "web"});
    REQUIRE(statuses.size() == 2);
    CHECK(statuses[0]["count"] == 2);
    CHECK(statuses[1]["error"] == "exit status 1: HTTP 500");
  }

  void check_order() {
    cluster.submit("grouped", {"0 999", "--batch", "newer", "--group", "g0"});
    cluster.start_shell_consumer("grouped", "set -- $1; echo $2 >> group-$1", {"-j", "4"});
    cluster.start_shell_consumer("keyed", "echo $1 >> keyed");
    cluster.start_shell_consumer("paused", "echo $1 >> paused", {"-j", "4"});
    must({"resume", "paused"});

    for (const char* batch : {"grouped", "newer", "keyed", "in-order"})
      cluster.wait_for_results(batch);
    for (int group = 0; group < 4; ++group) {
      Args expected;
      for (int n = group; n < 40; n += 4) expected.push_back(std::to_string(n));
      if (group == 0) expected.emplace_back("999");
      CHECK(cluster.dir.lines(fmt::format("group-{}", group)) == expected);
    }
    Args by_priority;
    for (const int first : {2, 1, 0}) {
      for (int n = first; n < 60; n += 3) by_priority.push_back(fmt::format("k{}", n));
    }
    CHECK(cluster.dir.lines("keyed") == by_priority);
    CHECK(cluster.dir.lines("paused") == Args{"urgent", "g1", "g2", "g3"});
  }

  void check_retry_and_cancel() {
    const auto matched = [&](const Args& words) { return ask(words).at(0).at("matched"); };
    cluster.start_consumer({"mixed,plain,later,open", "--echo"});
    CHECK(outputs("open") == Args{"first", "second", "third"});
    CHECK(matched({"retry", "--batch", "mixed"}) == 1);
    CHECK(outputs("mixed") == Args{"did good", "bad", "did fine"});
    CHECK(matched({"retry", "--batch", "stopped", "--state", "failed,cancelled"}) == 2);
    CHECK(outputs("stopped") == Args{"bad", "never"});
    CHECK(matched({"retry", "--batch", "plain", "--state", "cancelled"}) ==
          (has_format_2() ? 2 : 1));
    CHECK((outputs("plain") == split_lines(numbered_lines(1, 1100))));

    CHECK(cluster.results("behind-backoff").empty());
    CHECK(matched({"cancel", "--batch", "backoff"}) == 1);
    CHECK(outputs("behind-backoff") == Args{"next"});
    CHECK(matched({"cancel", "--queue", "later", "--yes"}) == 3);
  }

  void check_interrupted_jobs() {
    cluster.start_shell_consumer("long", "cat $DRAINQ_CHECKPOINT");
    cluster.start_consumer({"deadly,leased", "--echo"});
    CHECK(outputs("checkpointed") == Args{"halfway"});
    CHECK(outputs("suspect") == Args{"survived"});
    CHECK(outputs("leased") == Args{"x", "y"});
    CHECK(outputs("leased-key") == Args{"z"});
  }

  void check_what_format_2_brought() {
    // Both jobs have failed. The first had a successor before the conversion.
    cluster.submit("index", {"v2", "--debounce", "free", "--delay", "1ms"});
    for (const char* batch : {"outdated", "latest"}) {
      CHECK(contains(cluster.drainq({"retry", "--job", first_job(batch)}).err,
                     "its payload is outdated"));
    }
    cluster.start_consumer({"index,export,ticks", "--echo"});
    cluster.start_shell_consumer("reduce", "wc -l < $DRAINQ_RESULTS");
    CHECK(outputs("successor") == Args{"v2"});
    CHECK(outputs("dependent") == Args{"2\n"});
    CHECK(outputs("busy") == Args{"b1", "b2", "b3"});
    CHECK(outputs("modest") == Args{"m1"});
    must({"schedule", "run", "often"});
    CHECK(eventually([&] { return cluster.queue("ticks")["succeeded"] == 1; }));
    must({"schedule", "remove", "often"});
    must({"limit", "export", "--tenant", "busy", "--clear"});
  }

  void check_purge() {
    must({"limit", "paused", "--clear"});
    cluster.env["DRAINQ_KEEP"] = "1ms";
    cluster.restart_producer();
    const auto is_empty = [&] { return ask({"list"}).empty(); };
    REQUIRE(eventually(is_empty));
    const Args anew{"submit", "keyed", "--batch", "keyed", "--jsonl", "-"};
    CHECK(ask(anew, keyed_records('k', 60))[0]["accepted"] == 60);
    REQUIRE(eventually(is_empty));
  }

  std::string name_;
  std::string answers_ = ".db.jsonl";
};

}  // namespace drainq::test
