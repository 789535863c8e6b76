#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "drainq/client.pb.h"
#include "drainq/consumer.pb.h"
#include "producer/core/core.h"
#include "tests/fuzz/targets.h"

namespace drainq::fuzz {
namespace {

using Rows = std::map<producer::Table, std::map<producer::Key, std::string>>;
using Tokens = std::vector<std::uint64_t>;

// Creating a SQLite store would take most of each input's time.
class MapStore final : public producer::Store {
 public:
  explicit MapStore(std::shared_ptr<Rows> rows) : rows_(std::move(rows)) {}

  std::vector<producer::Row> scan(const producer::Scan& scan) override {
    const auto& table = (*rows_)[scan.table];
    std::vector<producer::Row> found;
    std::size_t bytes = 0;
    for (auto row = table.lower_bound(scan.from); row != table.end(); ++row) {
      if (scan.to && row->first > *scan.to) break;
      found.push_back({row->first, scan.keys_only ? "" : row->second, row->second.size()});
      bytes += row->second.size();
      if (found.size() >= scan.max_rows || bytes >= scan.max_bytes) break;
    }
    return found;
  }

  void commit(const producer::Changes& changes) override {
    for (const producer::TableInfo& info : producer::tables) {
      for (const auto& [key, value] : changes.at(index_of(info.table))) {
        (*rows_)[info.table].erase(key);
        if (value) (*rows_)[info.table].emplace(key, *value);
      }
    }
  }

  void keep_alive() override {}

  std::unique_ptr<producer::StoreReader> snapshot() override {
    return std::make_unique<MapStore>(std::make_shared<Rows>(*rows_));
  }

 private:
  std::shared_ptr<Rows> rows_;
};

struct GoodMessage {
  Channel channel;
  std::string bytes;
};

// One that fits the state of a young producer. `kind` chooses it, and `n` varies it.
GoodMessage good_request(unsigned kind, unsigned n) {
  wire::Request request;
  request.set_version(wire::VERSION_CURRENT);
  const std::string batch = n % 2 == 0 ? "a" : "b";
  if (kind < 2) {
    wire::Submit& submit = *request.mutable_submit();
    submit.set_queue("q");
    submit.set_batch(batch);
    submit.set_submitter(1);
    submit.set_first_index(n / 2 % 4);
    submit.set_last(n / 8 % 2 == 1);
    submit.set_max_failures(n / 16 % 2);
    wire::Submit::Part& part = *submit.add_parts();
    part.mutable_options()->set_attempts(2);
    if (n / 32 % 2 == 1) part.mutable_options()->set_group("g");
    if (n / 64 % 2 == 1) part.mutable_options()->set_delay_ms(500);
    if (kind == 1) part.mutable_options()->set_idempotency_key("k");
    for (int left = kind == 1 ? 1 : 3; left > 0; --left) part.add_payloads("payload");
  } else if (kind == 2) {
    request.mutable_results()->set_batch(batch);
    request.mutable_results()->set_order(static_cast<wire::Results::Order>(n % 3));
    request.mutable_results()->set_hold_ms(n);
  } else if (kind == 3) {
    request.mutable_status()->set_recent_batches(n);
    request.mutable_status()->set_recent_failures(n);
  } else if (kind == 4) {
    request.mutable_show()->set_id(n % 8);
  } else if (kind == 5) {
    request.mutable_select()->set_action(static_cast<wire::Select::Action>(n % 3));
    if (n >= 128) request.mutable_select()->set_job(n % 8);
    if (n / 8 % 2 == 1) request.mutable_select()->add_states(wire::STATE_CANCELLED);
  } else if (kind == 6) {
    request.mutable_configure()->set_queue("q");
    request.mutable_configure()->set_concurrency(n % 4);
  } else {
    request.mutable_backup()->set_snapshot(n % 4);
    request.mutable_backup()->set_page(n / 4);
  }
  return {Channel::clients, request.SerializeAsString()};
}

GoodMessage good_hello_or_credit(bool hello, unsigned n) {
  wire::FromConsumer message;
  message.set_version(wire::VERSION_CURRENT);
  message.set_session(1 + (n % 2));
  message.set_handshake(1 + (n / 2 % 8));
  if (hello) {
    message.mutable_hello()->add_queues("q");
    message.mutable_hello()->set_slots(2);
  }
  wire::Credit& credit =
      *(hello ? message.mutable_hello()->mutable_credit() : message.mutable_credit());
  credit.set_jobs(2 + (n / 16));
  credit.set_bytes(1000);
  credit.set_slots(2);
  return {Channel::jobs, message.SerializeAsString()};
}

GoodMessage good_report(unsigned end, unsigned n, const Tokens& pushed) {
  wire::Reports reports;
  reports.set_version(wire::VERSION_CURRENT);
  reports.set_session(1 + (n % 2));
  reports.set_first_number(1);
  wire::Report& report = *reports.add_reports();
  report.set_job(1 + (n / 2 % 8));
  if (!pushed.empty()) report.set_lease(pushed[n / 16 % pushed.size()]);
  report.set_checkpoint("checkpoint");
  if (end > 0) report.mutable_run()->set_end(static_cast<wire::Run::End>(end));
  return {Channel::results, reports.SerializeAsString()};
}

GoodMessage good_message(unsigned kind, unsigned n, const Tokens& pushed = {}) {
  if (kind < 8) return good_request(kind, n);
  if (kind < 10) return good_hello_or_credit(kind == 8, n);
  return good_report(kind - 10, n, pushed);
}

}  // namespace

// Whatever arrives, the core throws nothing, and so never finds its own store inconsistent.
void producer_messages(std::string_view input) {
  using std::chrono::milliseconds;
  const auto rows = std::make_shared<Rows>();
  producer::Moment now{.unix_ms = 1'800'000'000'000};
  std::optional<producer::Core> core;
  const auto restart = [&] {
    core.emplace(
        producer::CoreOptions{.consumer_timeout = milliseconds{500}, .keep = milliseconds{3000}},
        [rows] { return std::make_unique<MapStore>(rows); }, now);
  };
  restart();

  std::vector<GoodMessage> pending{good_message(0, 0), good_message(8, 0)};
  Tokens pushed;
  const auto turn = [&] {
    std::vector<producer::Incoming> arrived;
    arrived.reserve(pending.size());
    for (const auto& [channel, bytes] : pending) arrived.push_back({channel, "route", bytes});
    auto out = core->turn(now, arrived);
    pending.clear();
    for (const producer::Outgoing& sent : out) {
      wire::ToConsumer message;
      if (sent.channel != Channel::jobs || !message.ParseFromString(sent.bytes)) continue;
      for (const wire::Lease& lease : message.push().leases()) pushed.push_back(lease.token());
    }
    expect(core->patience() >= milliseconds{0}, "the patience is not negative");
    return out;
  };

  for (Script script(input); !script.over();) {
    const unsigned step = script.byte() % 24;
    if (step < 16) {
      pending.push_back(good_message(step, script.byte(), pushed));
      pending.back().bytes += script.patch();
    } else if (step == 16) {
      const auto channel = static_cast<Channel>(script.byte() % 3);
      pending.push_back({channel, std::string{script.patch()}});
    } else if (step == 17) {
      restart();
    } else if (step == 18) {
      for (const producer::Outgoing& message : turn()) core->undeliverable(message);
    } else {
      const milliseconds elapsed{10 * script.byte()};
      now = {now.uptime + elapsed, now.unix_ms + elapsed.count()};
      turn();
    }
  }
  turn();
  restart();
  pending = {good_message(3, 100), good_message(5, 0), good_message(8, 255)};
  expect(turn().size() >= 2, "it still answers after a restart");
}

}  // namespace drainq::fuzz
