// `drainq outbox`, with a real PostgreSQL as the application's database.
#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <string>
#include <vector>

#include "common/exit_code.h"
#include "producer/store/postgres_connection.h"
#include "tests/support/catch.h"
#include "tests/support/cluster.h"
#include "tests/support/postgres.h"
#include "tests/support/relay.h"
#include "tests/support/samples.h"

namespace drainq::test {
namespace {

std::string outbox_recipe(std::string_view part) { return recipe("docs/outbox.md", part); }

class OutboxScene {
 public:
  OutboxScene() {
    // What a test commits must outlive a crash of the database.
    postgres.reload("synchronous_commit", "on");
    cluster.env["DRAINQ_DATABASE"] = postgres.url();
    REQUIRE(cluster.drainq({"outbox", "install"}).exit == exit_code::done);
  }

  Process& start_relay(const Args& args = {}) {
    Process& relay = cluster.start(join({"drainq", "outbox", "relay"}, args));
    relay.wait_for_log("relaying the outbox");
    return relay;
  }

  // The payloads are the numbers. `options` is SQL, which may use them as `n`.
  static std::string numbers(int first, int last, const std::string& options = "NULL") {
    return fmt::format("SELECT drainq_submit('q', n::text, {}) FROM generate_series({}, {}) n",
                       options, first, last);
  }
  void submit(int first, int last, const std::string& options = "NULL") const {
    postgres.sql(numbers(first, last, options));
  }

  void wait_for(const std::string& condition) const {
    INFO(condition);
    REQUIRE(eventually([&] { return postgres.sql("SELECT " + condition) == "t"; }));
  }
  void wait_until_relayed() const { wait_for("NOT EXISTS (SELECT FROM drainq_outbox)"); }
  void wait_for_lock() const {
    wait_for("EXISTS (SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock')");
  }

  // Has a relay claim the rows that `insert` adds, and loses touch with the producer just before.
  void claim_unsent(Relay& network, const std::string& insert) const {
    postgres.sql("INSERT INTO drainq_outbox_relay DEFAULT VALUES ON CONFLICT DO NOTHING");
    producer::PostgresConnection blocker{postgres.url(), patience};
    blocker.script("BEGIN; SELECT FROM drainq_outbox_relay FOR UPDATE");
    postgres.sql(insert);
    wait_for_lock();
    network.stall();
    blocker.script("COMMIT");
    wait_for("parcels <> '' FROM drainq_outbox_relay");
  }

  // In the order in which they were stored.
  std::vector<Json> jobs(const std::string& queue = "q") {
    return json_lines(cluster.drainq({"list", "--queue", queue, "--json"}).out);
  }
  std::string payloads(const std::string& queue = "q") {
    std::string lines;
    for (const Json& job : jobs(queue)) lines += job.at("payload").get<std::string>() + "\n";
    return lines;
  }

  Postgres postgres;
  Cluster cluster;
};

TEST_CASE("an outbox job exists exactly if its transaction commits, in any order", "[outbox]") {
  OutboxScene scene;
  scene.cluster.start_producer();
  auto& relay = scene.start_relay();

  producer::PostgresConnection slow{scene.postgres.url(), patience};
  slow.script("BEGIN; SELECT drainq_submit('q', 'begun first')");
  scene.postgres.sql("BEGIN; SELECT drainq_submit('q', 'rolled back'); ROLLBACK");
  scene.postgres.sql(
      "BEGIN; SELECT drainq_submit('q', 'it''s \\ \"é\"'); SAVEPOINT s; "
      "SELECT drainq_submit('q', 'undone'); ROLLBACK TO s; SELECT drainq_submit('q', ''); COMMIT");
  scene.wait_until_relayed();
  CHECK(scene.payloads() == "it's \\ \"é\"\n\n");

  // Installing again waits for no transaction, and loses nothing.
  CHECK(scene.cluster.drainq({"outbox", "install", "--json"}).out == "{\"schema\":\"public\"}\n");
  slow.script("COMMIT");
  scene.wait_until_relayed();
  CHECK(scene.payloads() == "it's \\ \"é\"\n\nbegun first\n");

  scene.postgres.sql("CREATE TABLE orders (id int, customer text)");
  scene.postgres.sql(outbox_recipe("INSERT INTO orders"));
  scene.wait_until_relayed();
  const Json mail = scene.cluster.show(scene.jobs("mail").at(0).at("id"));
  CHECK(mail.at("options").at("tenant") == "acme");
  CHECK(mail.at("options").at("headers").at("locale") == "de");
  CHECK(mail.at("blocked_by") == "delay");
  CHECK(relay.stop() == exit_code::done);
  CHECK(contains(relay.err(), "relaying 4 rows"));
}

TEST_CASE("keys, debounce, groups and expiry keep their meaning through the outbox", "[outbox]") {
  OutboxScene scene;
  scene.cluster.start_producer();
  scene.cluster.submit("keyed", {"--idempotency-key", "a", "direct"});
  scene.postgres.sql(R"(
      SELECT drainq_submit('keyed', payload, jsonb_build_object('idempotency_key', key))
        FROM (VALUES ('a', 'again'), ('b', 'first'), ('b', 'second')) rows (key, payload);
      SELECT drainq_submit('debounced', n::text, '{"debounce":"d","delay":"1h"}')
        FROM generate_series(1, 5) n;
      SELECT drainq_submit('expiring', 'stale', '{"expires":"1h"}');
      UPDATE drainq_outbox SET created_at = now() - interval '2h';
      SELECT drainq_submit('expiring', 'fresh', '{"expires":"1h"}'))");
  scene.submit(1, 30, R"('{"group":"g"}')");
  scene.start_relay();
  scene.wait_until_relayed();

  CHECK(scene.payloads("keyed") == "direct\nfirst\n");
  CHECK(scene.payloads("debounced") == "5\n");
  REQUIRE(eventually([&] { return scene.jobs("expiring").at(0).at("state") == "cancelled"; }));
  CHECK(scene.jobs("expiring").at(1).at("state") == "waiting");
  CHECK(scene.cluster.show(scene.jobs().at(1).at("id")).at("blocked_by") == "group");
  scene.cluster.start_shell_consumer("q", "echo $1 >> starts", {"-j", "4"});
  REQUIRE(eventually([&] { return scene.cluster.queue("q").at("succeeded") == 30; }));
  CHECK(scene.cluster.dir.read("starts") == numbered_lines(1, 30));
}

TEST_CASE("a bad outbox row is set aside with the reason, and can be submitted again", "[outbox]") {
  OutboxScene scene;
  scene.cluster.start_producer();
  scene.submit(1, 2);
  scene.postgres.sql(R"(
      SELECT drainq_submit(E'it''s\nno name', 'x');
      SELECT drainq_submit('q', '5', '{"atempts":3}');
      SELECT drainq_submit('q', 'x', '{"delay":"soon"}');
      SELECT drainq_submit('q', 'x', '[1]');
      SELECT drainq_submit('q', 'x', '{"debounce":"d","group":"g"}');
      SELECT drainq_submit('q', repeat('x', 16 * 1024 * 1024 + 1));
      SELECT drainq_submit('large', repeat('x', 16 * 1024 * 1024)) FROM generate_series(1, 2);
      SELECT drainq_submit('bytes', E'\xff', 'null'))");
  scene.submit(3, 4);
  auto& relay = scene.start_relay();
  scene.wait_until_relayed();
  CHECK(scene.payloads() == numbered_lines(1, 4));
  CHECK(scene.jobs("large").size() == 2);
  CHECK(scene.jobs("bytes").at(0).at("payload_base64") == "/w==");
  relay.wait_for_log("aside in drainq_outbox_refused");

  const auto reasons =
      split_lines(scene.postgres.sql("SELECT reason FROM drainq_outbox_refused ORDER BY id"));
  const std::vector<std::string> expected{
      "not a valid queue name", "unknown field 'atempts'", "delay: ",
      "a JSON object",          "debounce goes with",      "too large"};
  REQUIRE(reasons.size() == expected.size());
  for (std::size_t i = 0; i < reasons.size(); ++i) CHECK(contains(reasons[i], expected[i]));
  CHECK(contains(scene.postgres.sql(outbox_recipe("SELECT id, refused_at")), "atempts"));
  CHECK(scene.postgres.sql(outbox_recipe("oldest_waiting")) == "|6");

  scene.postgres.sql(R"(UPDATE drainq_outbox_refused SET options = '{"attempts":3}'
                        WHERE payload = '5')");
  scene.postgres.sql(outbox_recipe("WITH again"));
  scene.wait_until_relayed();
  CHECK(scene.payloads() == numbered_lines(1, 5));
  CHECK(scene.postgres.sql("SELECT count(*) FROM drainq_outbox_refused") == "5");
}

TEST_CASE("the rows that only the producer can refuse are found among the others", "[outbox]") {
  OutboxScene scene;
  scene.cluster.start_producer();
  scene.cluster.submit("earlier", {"--batch", "photos", "a"});
  scene.submit(1, 600,
               R"(CASE WHEN n IN (1, 300, 301, 600) THEN '{"after_batches":["missing"]}'
                       WHEN n % 2 = 0 THEN '{"after_batches":["photos"],"after_jobs":[1]}'
                  END::jsonb)");
  scene.start_relay();
  scene.wait_until_relayed();
  CHECK(scene.payloads() == numbered_lines(2, 299) + numbered_lines(302, 599));
  CHECK(scene.cluster.show(scene.jobs().at(0).at("id")).at("blocked_by") == "dependency");
  CHECK(scene.postgres.sql("SELECT payload FROM drainq_outbox_refused "
                           "WHERE reason LIKE '%missing%' ORDER BY id") == "1\n300\n301\n600");
}

TEST_CASE("a relay with a narrow key sets aside only what that key may not submit", "[outbox]") {
  OutboxScene scene;
  REQUIRE(scene.cluster.drainq({"keygen", "keys"}).exit == 0);
  REQUIRE(scene.cluster
              .drainq({"keygen", "keys", "--add", "relay", "--role", "submitter", "--queues", "q"})
              .exit == 0);
  scene.cluster.env["DRAINQ_CREDENTIALS"] = "keys/client.key";
  scene.cluster.start_producer({"--credentials", "keys/producer.key"});
  Relay network{scene.cluster.ports.address()};
  auto& first = scene.start_relay({"--connect", network.address().text()});
  scene.claim_unsent(network,
                     "SELECT drainq_submit('other', 'in doubt'); " + OutboxScene::numbers(1, 2));
  first.stop(SIGKILL);

  scene.postgres.sql("SELECT drainq_submit('other', n::text) FROM generate_series(1, 3) n");
  scene.submit(3, 4);
  scene.start_relay({"--credentials", "keys/relay.key"});
  scene.wait_until_relayed();
  CHECK(scene.payloads() == numbered_lines(1, 4));
  const auto reasons =
      split_lines(scene.postgres.sql("SELECT reason FROM drainq_outbox_refused ORDER BY id"));
  REQUIRE(reasons.size() == 4);
  for (const auto& reason : reasons) {
    CHECK(contains(reason, "key 'relay'"));
    CHECK(contains(reason, "it may be a job already") == (&reason == reasons.data()));
  }

  scene.submit(5, 5);
  scene.wait_until_relayed();
  CHECK(scene.payloads() == numbered_lines(1, 5));
}

TEST_CASE("a round that was stored but not settled is not stored again", "[outbox]") {
  OutboxScene scene;
  // The jobs are purged at once, so nothing but their batch remembers them.
  scene.cluster.start_producer({"--keep", "0s"});
  scene.cluster.start_shell_consumer("q", "echo $1 >> starts");
  scene.submit(1, 3);
  producer::PostgresConnection blocker{scene.postgres.url(), patience};
  blocker.script("BEGIN; SELECT FROM drainq_outbox FOR UPDATE");
  auto* relay = &scene.start_relay();
  scene.wait_for_lock();
  REQUIRE(eventually([&] { return scene.cluster.dir.lines("starts").size() == 3; }));

  const bool dies = GENERATE(true, false);
  if (dies) relay->stop(SIGKILL);
  scene.cluster.restart_producer(SIGKILL);
  scene.postgres.stop();
  scene.postgres.start();
  if (dies) relay = &scene.start_relay();
  relay->wait_for_log("unfinished round, which had stored 3 rows");
  scene.submit(4, 4);
  REQUIRE(eventually([&] { return contains(scene.cluster.dir.read("starts"), "4"); }));
  CHECK(scene.cluster.dir.read("starts") == numbered_lines(1, 4));
}

TEST_CASE("a round whose batch is deleted before it is settled is not stored again", "[outbox]") {
  OutboxScene scene;
  scene.cluster.start_producer();
  scene.cluster.start_shell_consumer("q", "echo $1 >> starts");
  const int before = GENERATE(0, 2);  // Whether it is the first round of its batch.
  scene.submit(1, before);
  auto& relay = scene.start_relay();
  scene.wait_until_relayed();

  // The relay can claim rows, but not delete them.
  producer::PostgresConnection blocker{scene.postgres.url(), patience};
  relay.signal(SIGSTOP);
  scene.submit(before + 1, 5);
  blocker.script("BEGIN; SELECT FROM drainq_outbox FOR UPDATE");
  relay.signal(SIGCONT);
  scene.wait_for_lock();
  REQUIRE(eventually([&] { return scene.cluster.queue("q").at("succeeded") == 5; }));
  relay.stop(SIGKILL);
  scene.postgres.stop();
  scene.postgres.start();
  REQUIRE(scene.cluster.drainq({"delete", "--queue", "q", "--yes"}).exit == exit_code::done);

  scene.submit(6, 6);
  scene.start_relay();
  REQUIRE(eventually([&] { return contains(scene.cluster.dir.read("starts"), "6"); }));
  CHECK(scene.cluster.dir.read("starts") == numbered_lines(1, 6));
  CHECK(scene.postgres.sql("SELECT payload FROM drainq_outbox_refused "
                           "WHERE reason LIKE '%a job already%' ORDER BY id") +
            "\n" ==
        numbered_lines(before + 1, 5));
}

TEST_CASE("a round that arrives after another relay took over adds nothing", "[outbox]") {
  OutboxScene scene;
  scene.cluster.start_producer();
  Relay network{scene.cluster.ports.address()};
  auto& late = scene.start_relay({"--connect", network.address().text()});
  const int before = GENERATE(0, 2);  // Whether its batch has jobs by then.
  scene.submit(1, before);
  scene.wait_until_relayed();

  scene.claim_unsent(network, OutboxScene::numbers(before + 1, 5));
  auto& other = scene.start_relay();
  other.wait_for_log("unfinished round, which had stored 0 rows");
  scene.wait_until_relayed();
  network.resume();
  late.wait_for_log("another relay has taken over");

  CHECK(other.stop() == exit_code::done);
  scene.submit(6, 7);
  scene.wait_until_relayed();
  CHECK(scene.payloads() == numbered_lines(1, 7));
  CHECK(scene.postgres.sql("SELECT count(*) FROM drainq_outbox_refused") == "0");
}

TEST_CASE("a relay outwaits an absent producer, and one that has lost its batch", "[outbox]") {
  OutboxScene scene;
  scene.submit(1, 2);
  const Args hasty{"--connect-timeout", "100ms"};
  auto& stopped = scene.start_relay(hasty);
  stopped.wait_for_log("trying again");
  scene.postgres.sql(R"(SELECT drainq_submit('expiring', 'x', '{"expires":"1s"}'))");
  scene.start_relay(hasty).wait_for_log("trying again");
  CHECK(stopped.stop() == exit_code::done);  // After 2 s of waiting for the producer.

  scene.cluster.start_producer();
  scene.cluster.start_shell_consumer("expiring", "true");
  scene.wait_until_relayed();
  CHECK(scene.payloads() == numbered_lines(1, 2));
  REQUIRE(eventually([&] { return scene.cluster.queue("expiring").at("cancelled") == 1; }));

  scene.cluster.producer().stop();
  scene.cluster.start_producer({"--data", "another"});
  scene.submit(3, 5);
  scene.wait_until_relayed();
  CHECK(scene.payloads() == numbered_lines(3, 5));
}

TEST_CASE("outbox rows become jobs once and in order, through a storm of faults", "[outbox]") {
  OutboxScene scene;
  const Ports second;
  const std::array addresses{scene.cluster.ports.address().text(), second.address().text()};
  scene.cluster.env["DRAINQ_CONNECT"] = addresses[0] + "," + addresses[1];
  const auto start_producer = [&](std::size_t which) {
    return &scene.cluster.start_producer(
        {"--listen", addresses.at(which), "--store", scene.postgres.url()});
  };
  std::array producers{start_producer(0), start_producer(1)};
  Relay network{scene.postgres.address()};
  const Args through{"--database", scene.postgres.url(network.address())};
  std::array relays{&scene.start_relay(through), &scene.start_relay(through)};

  Samples samples{7};
  constexpr int step = 1500;
  int rows = 0;
  for (int fault = 0; fault < 15; ++fault, rows += step) {
    // More queues than a connection has requests in flight.
    scene.postgres.sql(fmt::format(
        "SELECT drainq_submit('q' || n % 20, n::text, jsonb_build_object('tenant', n % 3)) "
        "FROM generate_series({}, {}) n",
        rows, rows + step - 1));
    const std::size_t which = samples.below(2);
    switch (fault % 5) {
      case 0:
        relays.at(which)->stop(SIGKILL);
        relays.at(which) = &scene.start_relay(through);
        break;
      case 1:
        relays.at(which)->signal(SIGSTOP);
        scene.wait_until_relayed();
        relays.at(which)->signal(SIGCONT);
        break;
      case 2:
        producers.at(which)->stop(SIGKILL);
        producers.at(which) = start_producer(which);
        break;
      case 3:
        network.reset();
        break;
      default:
        CHECK(relays.at(which)->stop() == exit_code::done);
        relays.at(which) = &scene.start_relay(through);
    }
  }
  scene.wait_until_relayed();
  for (Process* relay : relays) CHECK(relay->stop() == exit_code::done);

  std::array<int, 20> counts{};
  for (const Json& job : json_lines(scene.cluster.drainq({"list", "--json"}).out)) {
    const int number = std::stoi(job.at("payload").get<std::string>());
    if (number / 20 != counts.at(number % 20)++) FAIL("out of turn: " << job);
  }
  CHECK(std::ranges::count(counts, rows / 20) == 20);
}

TEST_CASE("the outbox works through PgBouncer, in a schema, with the manual's privileges",
          "[outbox]") {
  OutboxScene scene;
  scene.cluster.start_producer();
  scene.postgres.sql("CREATE DATABASE shop ENCODING 'LATIN1' TEMPLATE template0");
  const std::string server = scene.postgres.address().text();
  const std::string password = Postgres::password;
  producer::PostgresConnection owner{
      fmt::format("postgresql://tester:{}@{}/shop", password, server), patience};
  owner.script(fmt::format(
      "CREATE ROLE web LOGIN PASSWORD '{0}'; CREATE ROLE relay LOGIN PASSWORD '{0}'; "
      "CREATE SCHEMA jobs; GRANT USAGE ON SCHEMA jobs TO web, relay; SET search_path = jobs; "
      "ALTER ROLE relay SET search_path = jobs; "
      "ALTER ROLE relay SET default_transaction_isolation = serializable",
      password));
  owner.script(scene.cluster.drainq({"outbox", "install", "--print"}).out);
  owner.script(outbox_recipe("GRANT INSERT"));

  const Ports ports;
  scene.cluster.dir.write(
      "pgbouncer.ini",
      fmt::format("[databases]\nshop = host={} port={} user=relay password={}\n"
                  "[pgbouncer]\nlisten_addr = {}\nlisten_port = {}\nunix_socket_dir =\n"
                  "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n{}",
                  scene.postgres.address().host, scene.postgres.address().port, password,
                  ports.address().host, ports.address().port,
                  ::geteuid() == 0 ? "user = postgres\n" : ""));
  scene.cluster.start({"/usr/sbin/pgbouncer", "pgbouncer.ini"}).wait_for_log("process up");
  const Args pooled{"--database",
                    fmt::format("postgresql://relay@{}/shop", ports.address().text())};
  const std::array relays{&scene.start_relay(pooled), &scene.start_relay(pooled)};

  producer::PostgresConnection{fmt::format("postgresql://web:{}@{}/shop", password, server),
                               patience}
      .script(
          "SELECT jobs.drainq_submit('no ' || chr(233), ''), jobs.drainq_submit('q', chr(233))");
  REQUIRE(eventually([&] { return owner.script("SELECT FROM drainq_outbox").at(0).rows() == 0; }));
  CHECK(scene.payloads() == "é\n");
  CHECK(owner.script("SELECT FROM drainq_outbox_refused").at(0).rows() == 1);
  for (Process* relay : relays) CHECK_FALSE(contains(relay->err(), "trying again"));
}

TEST_CASE("a row that the database cannot convert holds up no other", "[outbox]") {
  OutboxScene scene;
  scene.cluster.start_producer();
  scene.postgres.sql("CREATE DATABASE shop ENCODING 'WIN1252' TEMPLATE template0");
  const std::string url = fmt::format("postgresql://tester:{}@{}/shop", Postgres::password,
                                      scene.postgres.address().text());
  REQUIRE(scene.cluster.drainq({"outbox", "install", "--database", url}).exit == exit_code::done);
  producer::PostgresConnection shop{url, patience};
  shop.script(R"(SELECT drainq_submit('q', chr(128)), drainq_submit('q', chr(129)),
      drainq_submit(chr(141), 'x'), drainq_submit('q', 'x', jsonb_build_object('group', chr(143))),
      drainq_submit('q', 'last'))");
  auto& relay = scene.start_relay({"--database", url});
  REQUIRE(eventually([&] { return shop.script("SELECT FROM drainq_outbox").at(0).rows() == 0; }));
  CHECK(scene.payloads() == "€\nlast\n");
  CHECK(shop.script("SELECT FROM drainq_outbox_refused WHERE reason LIKE '%WIN1252 to UTF-8'")
            .at(0)
            .rows() == 3);
  CHECK_FALSE(contains(relay.err(), "trying again"));
}

TEST_CASE("installing closes the outbox to default privileges, and stops its truncation",
          "[outbox]") {
  OutboxScene scene;
  scene.postgres.sql(
      "DROP TABLE drainq_outbox, drainq_outbox_refused, drainq_outbox_relay CASCADE; "
      "CREATE ROLE anon; CREATE ROLE web; CREATE ROLE relay; "
      "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO anon; "
      "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON SEQUENCES TO anon; "
      "ALTER DEFAULT PRIVILEGES GRANT INSERT ON TABLES TO PUBLIC, web");
  const auto install = [&] {
    const Finished done = scene.cluster.drainq({"outbox", "install"});
    REQUIRE(done.exit == exit_code::done);
    return done.err;
  };
  const auto holders = [&] {
    return scene.postgres.sql(
        "SELECT string_agg(grantee::regrole::text, ' ' ORDER BY grantee) "
        "FROM pg_class, aclexplode(relacl) WHERE relname LIKE 'drainq%' AND grantee <> relowner");
  };
  // Version 0.1.0 only made the tables and the function.
  const std::string sql = scene.cluster.drainq({"outbox", "install", "--print"}).out;
  const bool upgrades = GENERATE(false, true);
  scene.postgres.sql(
      upgrades ? sql.substr(0, sql.find("-- The rest")) + sql.substr(sql.find("END $$")) : sql);
  CHECK(contains(holders(), "anon") == upgrades);
  scene.postgres.sql(outbox_recipe("GRANT INSERT"));

  producer::PostgresConnection application{scene.postgres.url(), patience};
  application.script("BEGIN; SELECT drainq_submit('q', repeat(md5('x'), 100000))");
  CHECK(contains(install(), "revoked INSERT on drainq_outbox from PUBLIC") == upgrades);
  const std::string kept =
      std::string{upgrades ? "web web " : ""} + "web relay relay relay relay relay relay";
  CHECK(holders() == kept);
  application.script("SET ROLE web; SELECT drainq_submit('q', 'still works')");
  CHECK(
      scene.postgres.sql("SELECT toast.reloptions FROM pg_class own, pg_class toast "
                         "WHERE own.relname = 'drainq_outbox' AND toast.oid = own.reltoastrelid") ==
      "{vacuum_truncate=off}");

  scene.postgres.sql("GRANT INSERT ON drainq_outbox TO anon");
  CHECK_FALSE(contains(install(), "revoked"));
  CHECK(holders() == "anon " + kept);
}

TEST_CASE("outbox says what is wrong with its arguments", "[outbox]") {
  const Postgres postgres;
  const auto refusal = [](const Args& args) {
    const Finished finished = run(join({"drainq", "outbox"}, args));
    CHECK(finished.exit == exit_code::usage);
    CHECK_FALSE(contains(finished.err, Postgres::password));
    return finished.err;
  };
  CHECK(contains(refusal({"relay"}), "--database"));
  CHECK(contains(refusal({postgres.url()}), "neither install nor relay"));
  CHECK(contains(refusal({"relay", "--print"}), "only for `outbox install`"));
  CHECK(contains(refusal({"install", "--database", "shop"}), "database's URL is malformed"));
  const Ports unused;
  CHECK(contains(
      refusal({"relay", "--database", postgres.url(), "--connect", unused.address().text()}),
      "run `drainq outbox install`"));
}

}  // namespace
}  // namespace drainq::test
