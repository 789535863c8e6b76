#pragma once

#include <drainq/client.pb.h>
#include <drainq/consumer.pb.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/log.h"
#include "producer/core/core.h"
#include "tests/support/catch.h"
#include "tests/support/fake_disk.h"

namespace drainq::producer {

// The producer's real core and SQLite store on a fake disk and clock, with one client and one
// consumer of "q" that the test plays.
class LoneProducer {
 public:
  explicit LoneProducer(CoreOptions options = {}) : options_(options) {
    log().set_level(spdlog::level::off);
  }
  ~LoneProducer() { log().set_level(log_level_); }

  // Each time, a new consumer takes the place of the last.
  void boot() {
    core_.emplace(options_, disk.opener(), now_);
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

  void lose_power(std::uint64_t seed) {
    disk.fail(test::FakeDisk::Fault::dead);
    core_.reset();
    held_.clear();
    disk.lose_power(seed);
  }

  // Runs one turn, after `time`.
  void pass(std::chrono::milliseconds time) {
    now_ = {now_.uptime + time, now_.unix_ms + time.count()};
    core_->turn(now_, {});
  }

  wire::Reply ask(const wire::Request& request) { return send(Channel::clients, request); }

  // A sealed batch of one job, from a submitter of its own.
  wire::Reply submit(const std::string& batch, const std::string& payload,
                     const std::string& key = {}) {
    wire::Request request;
    wire::Submit& submit = *request.mutable_submit();
    submit.set_queue("q");
    submit.set_batch(batch);
    submit.set_submitter(++submitters_);
    submit.set_last(true);
    submit.add_parts()->add_payloads(payload);
    if (!key.empty()) submit.mutable_parts(0)->mutable_options()->set_idempotency_key(key);
    return ask(request);
  }

  wire::Job show(std::uint64_t id) {
    wire::Request request;
    request.mutable_show()->set_id(id);
    return ask(request).job();
  }

  void report_held_jobs(wire::Run::End end = wire::Run::SUCCEEDED) {
    for (const wire::Lease& lease : std::exchange(held_, {})) {
      wire::Reports reports;
      reports.set_session(session_);
      reports.set_first_number(lease.first_job());
      for (int i = 0; i < lease.payloads_size(); ++i) {
        wire::Report& report = *reports.add_reports();
        report.set_job(lease.first_job() + i);
        report.set_lease(lease.token());
        report.mutable_run()->set_end(end);
        report.mutable_run()->set_output("did " + lease.payloads(i));
      }
      send(Channel::results, reports);
    }
  }

  test::FakeDisk disk;
  std::set<std::uint64_t> acknowledged;  // Jobs.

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
  CoreOptions options_;
  Moment now_{{}, 1'800'000'000'000};
  std::optional<Core> core_;
  std::vector<wire::Lease> held_;
  std::uint64_t session_ = 0;
  std::uint64_t submitters_ = 0;
};

}  // namespace drainq::producer
