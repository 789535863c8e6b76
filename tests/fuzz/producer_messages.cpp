#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "producer/core/core.h"
#include "tests/fuzz/good_messages.h"
#include "tests/fuzz/targets.h"

namespace drainq::fuzz {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds keep{1000};

struct Disk {
  std::map<producer::Table, std::map<producer::Key, std::string>> rows;
  bool full = false;
};

// Creating a SQLite store would take most of each input's time.
class MapStore final : public producer::Store {
 public:
  explicit MapStore(std::shared_ptr<Disk> disk) : disk_(std::move(disk)) {}

  std::vector<producer::Row> scan(const producer::Scan& scan) override {
    const auto& table = disk_->rows[scan.table];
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
    if (disk_->full) throw producer::StoreError("the disk is full");
    for (const producer::TableInfo& info : producer::tables) {
      for (const auto& [key, value] : changes.at(index_of(info.table))) {
        disk_->rows[info.table].erase(key);
        if (value) disk_->rows[info.table].emplace(key, *value);
      }
    }
  }

  void keep_alive() override {}

  std::unique_ptr<producer::StoreReader> snapshot() override {
    return std::make_unique<MapStore>(std::make_shared<Disk>(*disk_));
  }

 private:
  std::shared_ptr<Disk> disk_;
};

// Small ones let a few jobs cross every boundary, and spread a request over several turns.
producer::Sizes draw_sizes(Script& script) {
  producer::Sizes sizes;
  sizes.reader_timeout_ms = 100;
  sizes.name_shard_bits = 1;
  sizes.missed_jobs = 3;
  sizes.declaration_lapse_ms = 300;
  if (script.flag()) sizes.row_jobs = sizes.page_runs = 2;
  if (script.flag()) sizes.step_work = sizes.step_jobs = 1;
  if (script.flag()) sizes.journal_bytes = 0;
  if (script.flag()) sizes.cached_chunk_bytes = sizes.cached_records = 0;
  if (script.flag()) sizes.name_bits = 3;
  return sizes;
}

producer::Sender draw_sender(Script& script) {
  using producer::Rights;
  if (script.below(4) < 3) return nullptr;
  Rights rights{.role = static_cast<Rights::Role>(script.below(Rights::role_names.size()))};
  if (script.flag()) rights.queues = {"q"};
  const std::string holder = script.flag() ? "a" : "b";
  std::set<std::string> admitted{"a", "b"};
  if (script.below(4) == 3) admitted = {holder};  // The other has been revoked.
  return std::make_shared<producer::Principal>(producer::Principal{
      .label = "key '" + holder + "'",
      .rights = std::move(rights),
      .holder = holder,
      .all_holders = std::make_shared<const std::set<std::string>>(std::move(admitted))});
}

// A producer that has a batch, a schedule and a consumer.
class YoungProducer {
 public:
  explicit YoungProducer(const producer::Sizes& sizes)
      : options_{.consumer_timeout = milliseconds{3000}, .keep = keep, .sizes = sizes} {
    restart();
    post_plain(wire::Request::kSubmit);
    post_plain(wire::Request::kSetSchedules);
    Script plain{""};
    post({Channel::jobs, "0", good_from_consumer(wire::FromConsumer::kHello, plain, heard)});
    turn();
  }

  struct Message {
    Channel channel = Channel::clients;
    producer::Route route;
    std::string bytes;
    producer::Sender sender = nullptr;
  };

  void post(Message message) { posted_.push_back(std::move(message)); }

  void post_plain(wire::Request::BodyCase kind) {
    Script plain{""};
    post({Channel::clients, "0", good_request(kind, plain, heard)});
  }

  // All that has been posted arrives in this one turn.
  std::vector<producer::Outgoing> turn(milliseconds elapsed = {}) {
    now_ = {now_.uptime + elapsed, now_.unix_ms + elapsed.count()};
    std::vector<producer::Incoming> arrived;
    arrived.reserve(posted_.size());
    for (const Message& each : posted_) {
      arrived.push_back({each.channel, each.route, each.bytes, each.sender});
    }
    auto out = core->turn(now_, arrived);
    posted_.clear();
    for (const producer::Outgoing& sent : out) heard.note(sent.channel, sent.bytes);
    expect(core->next_timeout() >= milliseconds{0}, "the next timeout is not negative");
    return out;
  }

  // Whether the plainest request of this kind gets an answer that is no refusal.
  bool answers(wire::Request::BodyCase kind) {
    Script plain{""};
    post({Channel::clients, "asker", good_request(kind, plain, heard)});
    for (int turns = 0; turns < 1000; ++turns) {
      for (const producer::Outgoing& sent : turn(milliseconds{10})) {
        wire::Reply reply;
        if (sent.route == "asker") return reply.ParseFromString(sent.bytes) && !reply.has_refusal();
      }
    }
    return false;
  }

  void restart() {
    core.emplace(options_, [shared = disk] { return std::make_unique<MapStore>(shared); }, now_);
  }

  std::shared_ptr<Disk> disk = std::make_shared<Disk>();
  std::optional<producer::Core> core;
  Heard heard;

 private:
  producer::CoreOptions options_;
  producer::ClockReading now_{.unix_ms = 1'800'000'000'000};
  std::vector<Message> posted_;
};

// From the wire format itself, so that a new kind cannot be left out.
const std::vector<wire::Request::BodyCase>& request_kinds() {
  static const auto kinds = [] {
    std::vector<wire::Request::BodyCase> all;
    const auto& body = *wire::Request::descriptor()->FindOneofByName("body");
    for (int i = 0; i < body.field_count(); ++i) {
      all.push_back(static_cast<wire::Request::BodyCase>(body.field(i)->number()));
      const std::string what = "a good request reaches the core: " + body.field(i)->name();
      expect(YoungProducer{{}}.answers(all.back()), what.c_str());
    }
    return all;
  }();
  return kinds;
}

void post_drawn(YoungProducer& producer, Script& script) {
  YoungProducer::Message message{.route = std::to_string(script.below(2))};
  const unsigned what = script.below(8);
  if (what < 5) {
    const auto& kinds = request_kinds();
    const auto kind = what < 2 ? wire::Request::kSubmit : kinds[script.byte() % kinds.size()];
    message.bytes = good_request(kind, script, producer.heard);
  } else if (what == 5) {
    using wire::FromConsumer;
    const auto kind =
        script.one_of({FromConsumer::kHello, FromConsumer::kCredit, FromConsumer::kFetchResults});
    message.channel = Channel::jobs;
    message.bytes = good_from_consumer(kind, script, producer.heard);
  } else {
    message.channel = Channel::results;
    message.bytes = good_reports(script, producer.heard);
  }
  message.bytes += script.patch();
  message.sender = draw_sender(script);
  producer.post(std::move(message));
}

}  // namespace

// Whatever arrives, the core throws nothing, and so never finds its own store inconsistent.
void producer_messages(std::string_view input) {
  request_kinds();
  Script script(input);
  YoungProducer producer{draw_sizes(script)};

  while (!script.over()) {
    const unsigned step = script.below(32);
    if (step < 20) {
      post_drawn(producer, script);
    } else if (step == 20) {
      producer.post({static_cast<Channel>(script.below(3)), "0", std::string{script.patch()}});
    } else if (step == 21) {
      producer.restart();
    } else if (step == 22) {
      for (const auto& message : producer.turn()) producer.core->undeliverable(message);
    } else if (step == 23) {
      producer.core->hang_up(std::to_string(script.below(2)));
    } else if (step == 24) {
      producer.disk->full = !producer.disk->full;
    } else {
      producer.turn(milliseconds{10 * script.byte()});
    }
  }

  // Damage often shows only at the next start, or when what it touched is purged.
  producer.disk->full = false;
  producer.turn();
  producer.restart();
  for (int turns = 0; turns < 4; ++turns) producer.turn(keep);
  expect(producer.answers(wire::Request::kStatus) && producer.answers(wire::Request::kSelect),
         "it still answers after a restart");
}

}  // namespace drainq::fuzz
