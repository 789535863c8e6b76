// The conversion of stores of formats 1 and 2. The fixtures are those of busy_store.h.
#include "producer/conversion/conversion.h"

#include <sys/resource.h>

#include <cstdint>
#include <memory>
#include <string>
#include <thread>

#include "common/ids.h"
#include "common/text/time_text.h"
#include "old_records.pb.h"
#include "producer/core/jobs/chunk.h"
#include "producer/core/ledger/keys.h"
#include "producer/store/postgres_store.h"
#include "producer/store/sqlite_connection.h"
#include "tests/http/client.h"
#include "tests/support/remote_store.h"
#include "tests/support/store_rows.h"
#include "tests/system/busy_store.h"
#include "tests/system/scenario.h"

namespace drainq::test {
namespace {

constexpr int ballast_jobs = 40'000;

// Commits one part of the conversion, and closes the store. Returns whether that was the last.
bool convert_a_row(producer::StoreOpener open) {
  return message_of<producer::StoreConverting>(
             producer::converting(std::move(open), {.step_work = 1}))
      .empty();
}

// Adds the batch and the queue "ballast" to a store of format 1, so that converting it takes many
// commits. Its jobs have keys, and one in a hundred is delayed for a moment.
void add_ballast(const std::filesystem::path& data) {
  using namespace producer;
  const StoreOpener open = sqlite_opener(data);
  const auto store = open();
  Ledger ledger{*store, {}};
  auto meta = ledger.get<stored::Meta>(Table::meta, numbered(0));
  meta.set_last_batch(meta.last_batch() + 1);
  const std::int64_t now = std::max(meta.time(), unix_ms_now() + meta.offset());
  stored::Batch batch;
  batch.set_name("ballast");
  batch.set_queue("ballast");
  batch.set_sealed(true);
  batch.set_first_job(meta.last_job() + 1);
  batch.set_consumed(ballast_jobs);
  batch.set_jobs(ballast_jobs);
  ledger.put(Table::batches, descending(meta.last_batch()), batch);
  stored::Reference reference;
  reference.set_number(meta.last_batch());
  ledger.put(Table::batch_names, named("ballast"), reference);

  stored::Queue queue;
  for (int index = 0; index < ballast_jobs; ++index) {
    const JobId id = batch.first_job() + index;
    const bool delayed = index % 100 == 0;
    stored::Payloads payloads;
    payloads.add_payloads(std::to_string(index + 1));
    old::Segment segment;
    segment.set_first(id);
    segment.set_last(id);
    segment.set_batch(meta.last_batch());
    segment.set_queue("ballast");
    segment.set_first_index(index);
    segment.set_due(delayed ? now + 3000 : now);
    segment.mutable_options()->set_idempotency_key(payloads.payloads(0));
    old::Span span;
    span.set_first(id);
    span.set_since(segment.due());
    reference.set_number(static_cast<std::int64_t>(id));
    ledger.put(Table::segments, numbered(id), segment);
    ledger.put(Table::payloads, numbered(id), payloads);
    ledger.put_bytes(Table::batch_segments, in_batch(meta.last_batch(), id), {});
    ledger.put(Table::idempotency_keys, named(within("ballast", payloads.payloads(0))), reference);
    ledger.put(delayed ? Table::delayed : Table::ready,
               named(delayed ? sortable(span.since()) : within("ballast", sortable(0)), id), span);
    delayed ? queue.set_delayed(queue.delayed() + 1) : queue.set_ready(queue.ready() + 1);
    meta.set_last_job(id);
  }
  ledger.put(Table::queues, named("ballast"), queue);
  ledger.put(Table::meta, numbered(0), meta);
  ledger.commit();
}

// It leaves the store as if there had been none.
void check_ballast(BusyStore& store) {
  Cluster& cluster = store.cluster;
  Process& consumer = cluster.start_consumer({"ballast", "--echo"});
  std::string outputs;
  std::string records;
  for (int n = 1; n <= ballast_jobs; ++n) {
    outputs += std::to_string(n);
    records += fmt::format(R"({{"payload":"","idempotency_key":"{}"}})", n) + '\n';
  }
  CHECK((cluster.drainq({"results", "ballast", "--wait"}).out == outputs));
  CHECK(cluster.queue("ballast")["succeeded"] == ballast_jobs);
  CHECK(store.ask({"submit", "ballast", "--jsonl", "-"}, records)[0]["duplicates"] == ballast_jobs);
  CHECK(consumer.stop() == exit_code::done);
  CHECK(cluster.drainq({"delete", "--queue", "ballast", "--yes"}).exit == exit_code::done);
}

void check_killed_store(const char* fixture) {
  BusyStore store{fixture};
  store.thaw();
  store.cluster.start_producer();
  store.check_answers();
  store.check_it_works();
  check_no_row_is_left(store.cluster);
}

// What `status` says of the conversion at that producer: 0 unless it is removing the old keys.
std::uint64_t keys_done(Cluster& cluster, const Ports& at) {
  const Finished status = cluster.drainq({"status", "--json", "--connect", at.address().text()});
  const std::string store = Json::parse(status.out)["store"];
  constexpr std::string_view before =
      "the store is being converted to format 3: step 7 of 11 (keys), ";
  return store.starts_with(before) ? std::stoull(store.substr(before.size())) : 0;
}

}  // namespace

// Checking a fixture starts hundreds of processes. So of those tests the sanitizers get only this
// one, whose store has rows of both formats. The rest are [large].
TEST_CASE("a killed producer's store of mixed formats is converted whole",
          "[storage][conversion]") {
  check_killed_store("busy-1-upgraded");
}

TEST_CASE("a killed producer's store of one format is converted whole",
          "[storage][conversion][large]") {
  check_killed_store(GENERATE("busy-1", "busy-2", "busy-2-late"));
}

TEST_CASE("a backup of an earlier format is converted whole", "[storage][conversion][large]") {
  BusyStore store{GENERATE("busy-1", "busy-1-upgraded", "busy-2")};
  store.thaw(".backup");
  store.cluster.start_producer();
  store.check_answers();
  CHECK(store.ask({"submit", "q", "new"})[0]["id"] > 1'000'000'000'000'000);
}

TEST_CASE("a PostgreSQL dump of an earlier format is converted whole",
          "[storage][conversion][postgres][large]") {
  const Postgres postgres;
  BusyStore store{GENERATE("busy-1", "busy-1-upgraded", "busy-2")};
  store.thaw(postgres);
  store.cluster.start_producer({"--store", postgres.url()});
  store.check_answers();
  CHECK(postgres.sql("SELECT format FROM drainq.store") == "3");
  store.check_it_works();
}

TEST_CASE("migrate takes a store of an earlier format, even halfway through its conversion",
          "[storage][conversion][postgres][large]") {
  const Postgres postgres;
  const auto [name, rows] = GENERATE(std::pair{"busy-2", 0}, std::pair{"busy-1-upgraded", 90});
  BusyStore store{name};
  store.thaw();
  for (int row = 0; row < rows; ++row) {
    REQUIRE_FALSE(convert_a_row(producer::sqlite_opener(store.data())));
  }
  REQUIRE(store.cluster.drainq({"migrate", "--from", "data", "--to", postgres.url()}).exit == 0);
  store.cluster.start_producer({"--store", postgres.url()});
  store.check_answers();
  store.check_it_works();
}

TEST_CASE("a conversion that stops after each of its commits loses nothing",
          "[storage][conversion][large]") {
  const auto [name, remote] = GENERATE(std::pair{"busy-1", true}, std::pair{"busy-2", false},
                                       std::pair{"busy-1-upgraded", false});
  BusyStore store{name};
  store.thaw();
  int commits = 0;
  for (bool last = false; !last; ++commits) {
    REQUIRE(commits < 2000);
    std::size_t round_trips = 0;
    const producer::StoreOpener local = producer::sqlite_opener(store.data());
    const producer::StoreOpener far = [&] {
      return std::make_unique<RemoteStore>(local(), round_trips);
    };
    last = convert_a_row(remote ? far : local);
    // This is what keeps an earlier release from reading it.
    REQUIRE(producer::SqliteConnection{store.data() / "drainq.db", "unix-excl"}.number(
                "PRAGMA user_version") == 3);
  }
  CHECK(commits > 40);
  store.cluster.start_producer();
  store.check_answers();
  store.check_it_works();
  check_no_row_is_left(store.cluster);
}

TEST_CASE("a segment with large outputs is converted in several parts", "[storage][conversion]") {
  using namespace producer;
  constexpr JobId jobs = 40;
  const auto fails = [](JobId id) { return id % 3 == 0; };
  const bool remote = GENERATE(false, true);
  const TempDir dir;
  const StoreOpener local = sqlite_opener(dir / "data");
  {
    const auto store = local();
    Ledger ledger{*store, {}};
    stored::Meta meta;
    meta.set_last_job(jobs);
    ledger.put(Table::meta, numbered(0), meta);
    old::Segment segment;
    segment.set_first(1);
    segment.set_last(jobs);
    ledger.put(Table::segments, numbered(jobs), segment);
    for (JobId id = 1; id <= jobs; ++id) {
      stored::Outcomes outcomes;
      wire::Run& run = *outcomes.add_runs();
      run.set_end(fails(id) ? wire::Run::FAILED : wire::Run::SUCCEEDED);
      run.set_output(std::string(limits::mib, 'x'));
      ledger.put(Table::outcomes, numbered(id), outcomes);
    }
    ledger.commit();
  }

  // Each part has an opening of its own, as after a kill.
  std::size_t round_trips = 0;
  const StoreOpener far = [&] { return std::make_unique<RemoteStore>(local(), round_trips); };
  std::size_t parts = 1;
  while (!message_of<StoreConverting>(converting(remote ? far : local)).empty()) {
    REQUIRE(++parts < jobs);
  }
  CHECK(parts >= jobs * limits::mib / Sizes{}.step_work);

  const auto store = local();
  Ledger ledger{*store, {}};
  Chunk chunk;
  *chunk.record = ledger.get<stored::Chunk>(Table::segments, numbered(jobs));
  chunk.index();
  chunk.decode_states(ledger.get<stored::States>(Table::states, numbered(jobs)));
  for (JobId id = 1; id <= jobs; ++id) {
    const producer::Job job{&chunk, id};
    CHECK(job.state().place == (fails(id) ? Place::failed : Place::succeeded));
    CHECK(job.outcome_key() == id);
  }
}

TEST_CASE("a conversion that is killed again and again loses nothing",
          "[storage][conversion][large]") {
  BusyStore store{"busy-1"};
  store.thaw();
  add_ballast(store.data());
  int kills = 0;
  // A producer listens once it has made its first commit, and is then in the middle of another.
  while (contains(store.cluster.start_producer().err(), "being converted")) {
    store.cluster.producer().stop(SIGKILL);
    REQUIRE(++kills < 200);
  }
  CHECK(kills > 1);
  check_ballast(store);
  store.check_answers();
}

TEST_CASE("a conversion that runs out of room waits for it", "[storage][conversion][large]") {
  BusyStore store{"busy-1"};
  store.thaw();
  add_ballast(store.data());
  const auto bytes = std::filesystem::file_size(store.data() / "drainq.db");
  Process& serving =
      store.cluster.start_producer({}, {.limits = {{RLIMIT_FSIZE, bytes + 1'000'000}}});
  serving.wait_for_log("the store failed");
  CHECK(contains(serving.err(), "being converted"));
  CHECK(store.cluster.status()["store"] != "ok");

  const rlimit none{RLIM_INFINITY, RLIM_INFINITY};
  REQUIRE(::prlimit(serving.pid(), RLIMIT_FSIZE, &none, nullptr) == 0);
  serving.wait_for_log("has been converted");
  check_ballast(store);
  store.check_answers();
}

TEST_CASE("a long conversion shows its progress, passes to a standby, and leaves jobs running",
          "[storage][conversion][postgres]") {
  const Postgres postgres;
  Cluster cluster;
  const Ports standby;
  const Ports http;
  Gate gate;
  constexpr std::chrono::seconds consumer_timeout{3};
  cluster.env["DRAINQ_CONSUMER_TIMEOUT"] = "3s";
  cluster.env["DRAINQ_CONNECT"] += "," + standby.address().text();
  const Args store{"--store", postgres.url()};
  cluster.start_producer(store);
  cluster.start_shell_consumer("q", note_start + gate.pass() + answer_twice);
  const std::string batch = cluster.submit("q", {"1"});
  gate.wait_for_arrivals(1);
  start_bystander(cluster);
  REQUIRE(cluster.producer().stop() == exit_code::done);

  // Now the store looks like one of an earlier format, whose old keys never end.
  {
    const auto opened = open_when_possible(producer::postgres_opener(postgres.url(), patience));
    producer::Ledger ledger{*opened, {}};
    auto meta = ledger.get<stored::Meta>(producer::Table::meta, producer::numbered(0));
    meta.clear_format();
    ledger.put(producer::Table::meta, producer::numbered(0), meta);
    ledger.commit();
  }
  postgres.sql(
      "INSERT INTO drainq.idempotency_keys SELECT 'k', generate_series(1, 30000), '';"
      "CREATE FUNCTION another() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
      "INSERT INTO drainq.idempotency_keys VALUES ('k', OLD.number + 30000, ''); "
      "IF OLD.number % 1000 = 0 THEN PERFORM pg_sleep(0.02); END IF; RETURN NULL; END $$;"
      "CREATE TRIGGER endless AFTER DELETE ON drainq.idempotency_keys "
      "FOR EACH ROW EXECUTE FUNCTION another();"
      "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;"
      "CREATE TRIGGER kept BEFORE TRUNCATE ON drainq.idempotency_keys EXECUTE FUNCTION refuse()");

  Process& first = cluster.start_producer(join(store, {"--http", http.address().text()}));
  first.wait_for_log("being converted");
  cluster.start_producer(join(store, {"--listen", standby.address().text()}))
      .wait_for_log("standing by");
  std::this_thread::sleep_for(consumer_timeout * 3 / 2);
  const auto probe = [&](const char* path) {
    HttpSocket socket{http.address()};
    socket.request(std::string{"GET "} + path);
    return socket.reply();
  };
  CHECK(probe("/healthz").status == 200);
  const HttpReply readiness = probe("/readyz");
  CHECK(readiness.status == 503);
  CHECK(contains(readiness.error(), "being converted"));
  std::uint64_t before = 0;
  REQUIRE(eventually([&] { return (before = keys_done(cluster, cluster.ports)) > 0; }));

  CHECK(first.stop() == exit_code::done);
  std::uint64_t after = 0;
  REQUIRE(eventually([&] { return (after = keys_done(cluster, standby)) > 0; }));
  CHECK(after > before);

  postgres.sql("DROP TRIGGER endless ON drainq.idempotency_keys");
  cluster.producer().wait_for_log("this producer is active");
  cluster.wait_for_consumers(2);
  gate.open();
  check_each_ran_once(cluster, batch, 1);
}

}  // namespace drainq::test
