// The producer's real core and SQLite store, on a disk that loses what was not synced.
#include <drainq/client.pb.h>
#include <drainq/consumer.pb.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/log.h"
#include "producer/core/core.h"
#include "tests/support/catch.h"
#include "tests/support/fake_disk.h"

namespace drainq::producer {
namespace {

// A submitter and a consumer that remember what the producer has confirmed to them.
class PowerCutWitness {
 public:
  PowerCutWitness() { log().set_level(spdlog::level::off); }
  ~PowerCutWitness() { log().set_level(log_level_); }

  // After each power cut a new consumer takes the place of the last.
  void boot() {
    core_.emplace(CoreOptions{}, disk.opener(), now_);
    wire::FromConsumer hello;
    hello.set_session(++session_);
    hello.set_handshake(1);
    hello.mutable_hello()->add_queues("q");
    hello.mutable_hello()->set_slots(100);
    wire::Credit& credit = *hello.mutable_hello()->mutable_credit();
    credit.set_slots(100);
    credit.set_jobs(1'000'000);
    credit.set_bytes(1'000'000'000);
    send(Channel::jobs, hello);
  }

  void halt() {
    core_.reset();
    held_.clear();
  }

  // Returns whether the store still works.
  bool submit(const std::string& payload) {
    wire::Request request;
    wire::Submit& submit = *request.mutable_submit();
    submit.set_queue("q");
    submit.set_batch(std::to_string(++batches_));
    submit.set_submitter(1);
    submit.set_last(true);
    submit.add_parts()->add_payloads(payload);
    const wire::Reply reply = send(Channel::clients, request);
    if (reply.has_submitted()) REQUIRE(accepted.emplace(reply.submitted().id(), payload).second);
    return reply.has_submitted();
  }

  void report_held_jobs() {
    for (const wire::Lease& lease : std::exchange(held_, {})) {
      wire::Reports reports;
      reports.set_session(session_);
      reports.set_first_number(lease.first_job());
      for (int i = 0; i < lease.payloads_size(); ++i) {
        wire::Report& report = *reports.add_reports();
        report.set_job(lease.first_job() + i);
        report.set_lease(lease.token());
        report.mutable_run()->set_end(wire::Run::SUCCEEDED);
        report.mutable_run()->set_output("did " + lease.payloads(i));
      }
      send(Channel::results, reports);
    }
  }

  wire::Job show(std::uint64_t id) {
    wire::Request request;
    request.mutable_show()->set_id(id);
    return send(Channel::clients, request).job();
  }

  test::FakeDisk disk;
  std::map<std::uint64_t, std::string> accepted;
  std::set<std::uint64_t> acknowledged;

 private:
  template <class Message>
  wire::Reply send(Channel channel, Message message) {
    message.set_version(wire::VERSION_CURRENT);
    const std::string bytes = message.SerializeAsString();
    const Incoming arrived{channel, "peer", bytes};
    wire::Reply reply;
    for (const Outgoing& sent : core_->turn(now_, {&arrived, 1})) {
      wire::ToConsumer pushed;
      wire::Acknowledgement stored;
      if (sent.channel == Channel::clients) REQUIRE(reply.ParseFromString(sent.bytes));
      if (sent.channel == Channel::jobs) REQUIRE(pushed.ParseFromString(sent.bytes));
      if (sent.channel == Channel::results) REQUIRE(stored.ParseFromString(sent.bytes));
      held_.insert(held_.end(), pushed.push().leases().begin(), pushed.push().leases().end());
      // Each report is numbered after its job.
      for (std::uint64_t i = 0; i < stored.count(); ++i) {
        acknowledged.insert(stored.first_number() + i);
      }
    }
    return reply;
  }

  spdlog::level::level_enum log_level_ = log().level();
  Moment now_{{}, 1'800'000'000'000};
  std::optional<Core> core_;
  std::vector<wire::Lease> held_;
  std::uint64_t session_ = 0;
  std::uint64_t batches_ = 0;
};

}  // namespace

TEST_CASE("no accepted job and no acknowledged result is lost with the power", "[store]") {
  const int seed = GENERATE(1, 2);
  std::mt19937_64 random(seed);
  PowerCutWitness witness;
  for (int cut = 0; cut < 40; ++cut) {
    // Some cuts come during recovery, and some after a failed sync.
    const bool failed_sync = random() % 4 == 0;
    witness.disk.fail(
        failed_sync ? test::FakeDisk::Fault::failed_sync : test::FakeDisk::Fault::dead,
        random() % 250);
    witness.boot();
    for (int job = 0; job < 100; ++job) {
      const std::size_t size = random() % 20'000;
      if (!witness.submit(std::string(size, static_cast<char>(random())))) break;
      witness.report_held_jobs();
    }
    witness.disk.fail(test::FakeDisk::Fault::dead);
    witness.halt();
    witness.disk.lose_power(random());
  }

  witness.boot();
  REQUIRE(witness.acknowledged.size() > 20);
  for (const auto& [id, payload] : witness.accepted) {
    CAPTURE(seed, id);
    const wire::Job job = witness.show(id);
    REQUIRE(job.id() == id);
    REQUIRE((job.payload() == payload));
    if (witness.acknowledged.contains(id)) REQUIRE((job.outcome().output() == "did " + payload));
  }
}

}  // namespace drainq::producer
