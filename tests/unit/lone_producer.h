#pragma once

#include <drainq/client.pb.h>
#include <drainq/consumer.pb.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "common/log.h"
#include "producer/core/core.h"
#include "tests/support/catch.h"
#include "tests/support/fake_disk.h"
#include "tests/support/remote_store.h"
#include "tests/support/store_rows.h"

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
    const StoreOpener open_remote = [this] {
      return std::make_unique<test::RemoteStore>(disk.opener()(), round_trips_);
    };
    core_.emplace(options_, remote ? open_remote : disk.opener(), now_);
    replace_consumer();
  }

  void replace_consumer() {
    held.clear();
    wire::FromConsumer hello;
    hello.set_session(++session_);
    hello.set_handshake(1);
    hello.mutable_hello()->add_queues("q");
    hello.mutable_hello()->set_slots(100);
    hello.mutable_hello()->set_release(release);
    wire::Credit& credit = *hello.mutable_hello()->mutable_credit();
    credit.set_slots(100);
    credit.set_jobs(1'000'000);
    credit.set_bytes(1'000'000'000);
    send(Channel::jobs, hello);
  }

  void lose_power(std::uint64_t seed) {
    disk.fail(test::FakeDisk::Fault::dead);
    core_.reset();
    disk.lose_power(seed);
  }

  // Runs one turn, after `time`.
  void pass(std::chrono::milliseconds time) {
    now_ = {now_.uptime + time, now_.unix_ms + time.count()};
    turn({});
  }

  // Runs turns until the producer has nothing left to do at once.
  int settle() {
    int turns = 0;
    for (; core_->next_timeout().count() == 0; ++turns) {
      REQUIRE(turns < 10'000);
      turn({});
    }
    return turns;
  }

  void step_wall_clock(std::chrono::milliseconds by) { now_.unix_ms += by.count(); }

  // Runs turns until the answer comes.
  wire::Reply ask(const wire::Request& request) {
    const std::uint64_t id = post(request);
    for (int turns = 0; !replies.contains(id); ++turns) {
      REQUIRE(turns < 1000);
      turn({});
    }
    return replies.extract(id).mapped();
  }

  // Runs one turn, and returns the id that the answer will have in `replies`.
  std::uint64_t post(wire::Request request) {
    request.set_id(++requests_);
    send(Channel::clients, request);
    return requests_;
  }

  // Runs a Select to its end, and returns how many jobs matched.
  std::uint64_t select(wire::Select select) {
    std::uint64_t matched = 0;
    for (wire::Request request;;) {
      *request.mutable_select() = select;
      const wire::Reply reply = ask(request);
      REQUIRE(reply.has_selected());
      matched += reply.selected().matched();
      if (reply.selected().complete()) return matched;
      select.set_cursor(reply.selected().cursor());
      select.set_last_job(reply.selected().last_job());
    }
  }

  // A batch of `jobs`, whose options `shape` may set for each index.
  template <class Shape>
  static wire::Request batch(const std::string& name, const std::string& queue, int jobs,
                             const Shape& shape) {
    wire::Request request;
    wire::Submit& submit = *request.mutable_submit();
    submit.set_queue(queue);
    submit.set_batch(name);
    submit.set_submitter(1);
    submit.set_last(true);
    for (int index = 0; index < jobs; ++index) {
      wire::Submit::Part& part = *submit.add_parts();
      part.add_payloads(std::to_string(index));
      shape(index, *part.mutable_options());
    }
    return request;
  }

  wire::Queue queue(const std::string& name = "q") {
    wire::Request request;
    request.mutable_status();
    const wire::Reply reply = ask(request);
    const auto found = std::ranges::find(reply.status().queues(), name, &wire::Queue::name);
    return found == reply.status().queues().end() ? wire::Queue{} : *found;
  }

  void hang_up() { core_->hang_up("peer"); }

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

  // Batches of one job each, with their names as payloads, which arrive in one turn.
  void submit_together(const std::vector<std::string>& names) {
    std::vector<wire::Request> requests;
    for (const std::string& name : names) {
      wire::Request& request =
          requests.emplace_back(batch(name, "q", 1, [&](int, wire::JobOptions& options) {
            options.set_idempotency_key(name);
          }));
      request.mutable_submit()->mutable_parts(0)->set_payloads(0, name);
    }
    post_together(std::move(requests));
  }

  // Runs one turn, and returns the id of the last.
  std::uint64_t post_together(std::vector<wire::Request> requests) {
    std::deque<std::string> frames;
    std::vector<Incoming> arrived;
    for (wire::Request& request : requests) {
      request.set_id(++requests_);
      request.set_version(wire::VERSION_CURRENT);
      arrived.push_back(
          {Channel::clients, "peer", frames.emplace_back(request.SerializeAsString())});
    }
    turn(arrived);
    return requests_;
  }

  // From protobuf's text format. A Submit gets a submitter.
  static wire::Request parse(const std::string& text) {
    wire::Request request;
    REQUIRE(google::protobuf::TextFormat::ParseFromString(text, &request));
    if (request.has_submit() && request.submit().submitter() == 0) {
      request.mutable_submit()->set_submitter(1);
    }
    return request;
  }
  wire::Reply ask(const std::string& text) { return ask(parse(text)); }

  // Reports the run of one job that is held, which must be alone in its entry.
  void end_job(std::uint64_t id, wire::Run::End end = wire::Run::SUCCEEDED,
               const std::string& more_output = {}) {
    const auto found = std::ranges::find(held, id, &wire::Lease::first_job);
    REQUIRE((found != held.end() && found->payloads_size() == 1));
    const wire::Lease lease = std::move(*found);
    held.erase(found);
    report({lease}, end, more_output);
  }

  // The consumer asks for a page of the results of a job's prerequisites.
  wire::FetchedResults fetch_results(const wire::FetchResults& page) {
    wire::FromConsumer message;
    message.set_session(session_);
    message.set_handshake(1);
    *message.mutable_fetch_results() = page;
    send(Channel::jobs, message);
    return std::exchange(fetched_, {});
  }

  // All that is stored, after a power cut. It boots again.
  Changes stored_rows() {
    lose_power(1);
    boot();  // Which moves the journal into the tables.
    lose_power(1);
    Changes rows = test::all_rows(*disk.opener()());
    boot();
    return rows;
  }

  wire::Job show(std::uint64_t id) {
    wire::Request request;
    request.mutable_show()->set_id(id);
    return ask(request).job();
  }

  // In one message.
  void report_held_jobs(wire::Run::End end = wire::Run::SUCCEEDED) {
    report(std::exchange(held, {}), end);
  }

  void report(const std::vector<wire::Lease>& leases, wire::Run::End end,
              const std::string& more_output = {}) {
    if (leases.empty()) return;
    wire::Reports reports;
    reports.set_session(session_);
    reports.set_first_number(reported_.size());
    for (const wire::Lease& lease : leases) {
      for (int i = 0; i < lease.payloads_size(); ++i) {
        wire::Report& report = *reports.add_reports();
        report.set_job(reported_.emplace_back(lease.first_job() + i));
        report.set_lease(lease.token());
        report.mutable_run()->set_end(end);
        report.mutable_run()->set_finished_at(run_ms);
        report.mutable_run()->set_output("did " + lease.payloads(i) + more_output);
        if (end != wire::Run::SUCCEEDED) report.mutable_run()->set_error(lease.payloads(i));
      }
    }
    send(Channel::results, reports);
  }

  test::FakeDisk disk;
  bool remote = false;
  std::int64_t run_ms = 0;  // How long the runs that are reported have taken.
  std::string release;      // The next consumer's.
  Sender sender;            // The key of what is sent from now on.
  std::vector<wire::Lease> held;
  std::vector<std::uint64_t> pushed;     // Jobs, in order.
  std::set<std::uint64_t> acknowledged;  // Jobs.
  std::map<std::uint64_t, wire::Reply> replies;
  std::size_t round_trips = 0;  // Of a remote store, in all turns and in the longest.
  std::size_t most_round_trips = 0;

 private:
  template <class Message>
  void send(Channel channel, Message message) {
    message.set_version(wire::VERSION_CURRENT);
    const std::string bytes = message.SerializeAsString();
    const Incoming arrived{channel, "peer", bytes, sender};
    turn({&arrived, 1});
  }

  void turn(std::span<const Incoming> arrived) {
    round_trips_ = 0;
    for (const Outgoing& sent : core_->turn(now_, arrived)) {
      wire::Reply reply;
      wire::ToConsumer told;
      wire::Acknowledgement stored;
      if (sent.channel == Channel::clients) REQUIRE(reply.ParseFromString(sent.bytes));
      if (sent.channel == Channel::jobs) REQUIRE(told.ParseFromString(sent.bytes));
      if (sent.channel == Channel::results) REQUIRE(stored.ParseFromString(sent.bytes));
      if (reply.id() != 0 && !reply.has_coming_bytes()) replies[reply.id()] = reply;
      if (told.has_results()) fetched_ = told.results();
      for (const wire::Lease& lease : told.push().leases()) {
        held.push_back(lease);
        for (int i = 0; i < lease.payloads_size(); ++i) pushed.push_back(lease.first_job() + i);
      }
      for (std::uint64_t i = 0; i < stored.count(); ++i) {
        acknowledged.insert(reported_.at(stored.first_number() + i));
      }
    }
    round_trips += round_trips_;
    most_round_trips = std::max(most_round_trips, round_trips_);
  }

  spdlog::level::level_enum log_level_ = log().level();
  CoreOptions options_;
  ClockReading now_{{}, 1'800'000'000'000};
  std::optional<Core> core_;
  std::vector<std::uint64_t> reported_;  // Jobs, by the number of their report.
  wire::FetchedResults fetched_;
  std::size_t round_trips_ = 0;
  std::uint64_t requests_ = 0;
  std::uint64_t session_ = 0;
  std::uint64_t submitters_ = 0;
};

}  // namespace drainq::producer
