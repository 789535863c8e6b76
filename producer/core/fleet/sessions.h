#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "producer/core/fleet/drains.h"
#include "producer/core/lifecycle/lifecycle.h"
#include "producer/core/send_buffer.h"
#include "producer/core/verdicts/verdicts.h"

namespace drainq::producer {

// A consumer's pool of slots, as the producer knows it. Only its leases are stored.
struct Session {
  SessionId id{};
  SessionId part_of{};  // See wire::Hello.
  std::uint64_t handshake = 0;
  std::string name;
  std::string release;
  std::string owner;     // The holder of the key that it last said hello with, if any.
  Route route;           // Empty until it says hello, and again when a send to it has failed.
  bool left = false;     // It said goodbye, and is remembered only to recognise stale hellos.
  std::int64_t due = 0;  // When it is lost, in time spent listening.

  std::vector<std::string> queues;
  std::vector<std::string> open_queues;  // Those that it takes jobs of now, sorted.
  std::uint32_t slots = 0;
  wire::Credit credit;
  std::uint64_t pushed_jobs = 0;  // In this handshake.
  std::uint64_t pushed_bytes = 0;

  std::string address;
  std::string version;
  std::optional<std::int64_t> started;  // When its process began, on the queue clock.
  RecentAttempts recent;

  LeaseToken last_lease{};  // For taking turns with other sessions.

  [[nodiscard]] bool present() const { return !route.empty() && !left; }
};

// The jobs socket: handshakes, credit, heartbeats, and deciding that a consumer is lost.
class Sessions : public UsesJobs {
 public:
  // The holders of stored leases get `timeout` to come back.
  Sessions(Jobs& jobs, Lifecycle& lifecycle, Verdicts& verdicts, SendBuffer& send_buffer,
           std::chrono::milliseconds timeout);

  // Starts a turn, `elapsed` after the last.
  void advance(std::chrono::milliseconds elapsed);

  // Throws UsageError.
  void receive(const Incoming& from, const wire::FromConsumer& message);
  void undeliverable(const Outgoing& message);

  // Call it after all that has arrived was received.
  void judge_silence();
  void send_heartbeats();

  // Counts the turn's ended runs for their consumers.
  void observe();

  // A drained session gets no jobs. One that is not known can only be let back.
  void set_drained(SessionId id, bool drained);
  [[nodiscard]] const Drains& drains() const { return drains_; }
  [[nodiscard]] std::int64_t listened() const { return listened_; }  // In milliseconds.
  // Whether the consumers of the last producer have had the time to find this one.
  [[nodiscard]] bool gathered() const { return listened_ >= limits::reconnect_window.count(); }

  // Asks a running job's consumer for its stderr. See wire::Tail.
  void ask_for_log(Job job, std::uint64_t offset, bool wait);

  // Makes its answers news, for the requests that wait for them.
  void receive_logs(const wire::Reports& reports);

  // Cancels those that wait. The others run: it marks them as cancelled, and tells their consumers.
  void cancel(std::span<const Job> jobs, const std::string& error = "cancelled");

  // Has every consumer send again what was not acknowledged.
  void ask_again();

  // After the producer itself has closed their connections.
  void expect_back();

  // Whether a running job waits at its consumer for a slot, and how many of each queue do.
  [[nodiscard]] bool prefetched(Job job) const;
  [[nodiscard]] std::map<const Queue*, std::uint64_t> prefetched() const;

  bool serves(const std::string& queue);
  std::map<SessionId, Session>& all() { return sessions_; }
  [[nodiscard]] std::chrono::milliseconds next_timeout() const;

 private:
  void greet(Session& session, const wire::Hello& hello);
  wire::Stop reconcile(const Session& session, const wire::Hello& hello);
  void accept_credit(Session& session, const wire::Credit& credit, bool fresh);
  void open_queues(Session& session);
  [[nodiscard]] std::vector<Job> held_by(SessionId session) const;
  void tell(const Session& session, wire::ToConsumer message);

  Drains drains_{ledger_};
  Leases& leases_ = jobs_.leases;
  Lifecycle& lifecycle_;
  Verdicts& verdicts_;
  SendBuffer& send_buffer_;
  std::chrono::milliseconds timeout_;
  std::map<SessionId, Session> sessions_;
  std::optional<std::set<std::string>> served_;  // Worked out again after a change.
  std::int64_t listened_ = 0;
  std::int64_t next_due_ = 0;  // No session is lost before this.
  std::int64_t next_probe_ = 0;
  std::int64_t next_heartbeat_ = 0;
};

}  // namespace drainq::producer
