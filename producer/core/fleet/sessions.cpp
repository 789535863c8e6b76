#include "producer/core/fleet/sessions.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <utility>

#include "common/log.h"
#include "common/text/text.h"
#include "producer/core/ledger/refused.h"

namespace drainq::producer {
namespace {

void check_hello(const wire::Hello& hello) {
  if (hello.queues_size() > static_cast<int>(limits::queues_per_consumer)) {
    throw UsageError{
        fmt::format("a consumer may serve {} queues at most", limits::queues_per_consumer)};
  }
  for (const std::string& queue : hello.queues()) check_name("queue", queue);
  if (!hello.release().empty()) check_release(hello.release());
  if (hello.slots() > limits::slots) {
    throw UsageError{fmt::format("a consumer may have {} slots at most", limits::slots)};
  }
  std::size_t held = 0;
  for (const wire::LeasedJobs& lease : hello.held()) held += std::max(lease.jobs_size(), 1);
  // Twice the limit: a consumer that was taken for lost may hold its old jobs beside its new ones.
  if (held > 2 * limits::held_jobs) {
    throw UsageError{fmt::format("a consumer may hold {} jobs at most", limits::held_jobs)};
  }
}

}  // namespace

Sessions::Sessions(Jobs& jobs, Lifecycle& lifecycle, Verdicts& verdicts, SendBuffer& send_buffer,
                   std::chrono::milliseconds timeout)
    : UsesJobs(jobs),
      lifecycle_(lifecycle),
      verdicts_(verdicts),
      send_buffer_(send_buffer),
      timeout_(timeout) {
  for (const auto& [token, lease] : leases_.all()) {
    Session& session = sessions_[lease.session()];
    session.id = lease.session();
    session.handshake = std::max(session.handshake, lease.record.handshake());
    session.name = lease.record.consumer();
    session.release = lease.record.release();
    session.owner = lease.record.owner();
    session.due = timeout.count();
  }
}

void Sessions::advance(std::chrono::milliseconds elapsed) {
  // A turn never waits longer than this, so the rest went on a slow commit or a pause, when no
  // consumer could have been heard.
  constexpr std::chrono::milliseconds slack{20};
  listened_ += std::min(elapsed, next_timeout() + slack).count();
}

std::chrono::milliseconds Sessions::next_timeout() const {
  const std::int64_t until = std::min({next_probe_, next_heartbeat_, next_due_});
  return std::chrono::milliseconds{std::max<std::int64_t>(until - listened_, 0)};
}

void Sessions::tell(const Session& session, wire::ToConsumer message) {
  if (!session.route.empty()) {
    send_buffer_.tell(session.route, session.handshake, std::move(message));
  }
}

void Sessions::receive(const Incoming& from, const wire::FromConsumer& message) {
  const Route& route = from.route;
  const SessionId id{message.session()};
  const auto known = sessions_.find(id);
  const std::uint64_t latest = known == sessions_.end() ? 0 : known->second.handshake;

  if (message.has_hello()) {
    if (from.sender && known != sessions_.end() &&
        !from.sender->may_speak_for(known->second.owner)) {
      throw Refused{wire::Refusal::FORBIDDEN,
                    from.sender->label + " is refused: the session is another key's"};
    }
    if (message.handshake() <= latest) return;
    check_hello(message.hello());
    if (known == sessions_.end() && sessions_.size() >= limits::consumers) {
      throw UsageError{fmt::format("there are {} consumers already", limits::consumers)};
    }
    Session& session = sessions_[id];
    session.id = id;
    session.handshake = message.handshake();
    session.name = message.hello().name().substr(0, limits::name_bytes);
    session.owner = from.sender ? from.sender->holder : "";
    session.route = route;
    session.address = from.address;
    greet(session, message.hello());
  } else if (message.handshake() < latest) {
    return;
  } else if (message.handshake() == latest && latest != 0 && known->second.route == route) {
    accept_credit(known->second, message.credit(), false);
  } else {
    wire::ToConsumer again;
    again.mutable_hello_again();
    send_buffer_.tell(route, message.handshake(), std::move(again));
  }
}

void Sessions::greet(Session& session, const wire::Hello& hello) {
  if (hello.goodbye() && !session.left) {
    log().info("consumer {} left", printable(session.name));
  } else if (!hello.goodbye() && session.queues.empty()) {
    log().info("consumer {} joined with {} slots", printable(session.name), hello.slots());
  }
  session.left = hello.goodbye();
  session.queues.assign(hello.queues().begin(), hello.queues().end());
  session.slots = hello.slots();
  session.part_of = SessionId{hello.part_of()};
  session.release = hello.release();
  session.version = hello.program_version().substr(0, limits::name_bytes);
  if (hello.has_uptime_ms()) {
    session.started = meta_.now() - static_cast<std::int64_t>(std::min<std::uint64_t>(
                                        hello.uptime_ms(), limits::duration.count()));
  }
  if (session.left) drains_.remove(session.id);
  session.pushed_jobs = 0;
  session.pushed_bytes = 0;
  served_.reset();
  accept_credit(session, hello.credit(), true);
  next_due_ = std::min(next_due_, session.due);

  wire::ToConsumer welcome;
  welcome.mutable_welcome()->set_consumer_timeout_ms(timeout_.count());
  tell(session, std::move(welcome));

  wire::ToConsumer stop;
  *stop.mutable_stop() = reconcile(session, hello);
  if (stop.stop().leases_size() > 0) tell(session, std::move(stop));
}

// Takes back the jobs that the consumer never got, and returns those that it is to stop. Every
// recorded lease is of an earlier handshake, since a hello that is not the latest was dropped.
wire::Stop Sessions::reconcile(const Session& session, const wire::Hello& hello) {
  wire::Stop stop;
  std::set<JobId> listed;
  for (const wire::LeasedJobs& held : hello.held()) {
    const Lease* lease = leases_.find(session.id, held.lease());
    wire::LeasedJobs unwanted;
    unwanted.set_lease(held.lease());
    for (const JobId job : held.jobs()) {
      const Job owned = lease != nullptr ? lease->job(job) : Job{};
      if (owned) listed.insert(job);
      if (!owned || owned.state().stopping) unwanted.add_jobs(job);
    }
    if (unwanted.jobs_size() > 0) *stop.add_leases() = std::move(unwanted);
  }
  std::vector<Job> missed = held_by(session.id);
  std::erase_if(missed, [&](Job job) { return listed.contains(job.id); });
  lifecycle_.revoke(missed, wire::Run::HANDED_BACK);
  return stop;
}

void Sessions::accept_credit(Session& session, const wire::Credit& credit, bool fresh) {
  // The session keeps even the fields that this producer does not know.
  if (credit.closed_queues_size() > static_cast<int>(limits::queues_per_consumer) ||
      credit.ByteSizeLong() > 2 * limits::queues_per_consumer * limits::name_bytes) {
    return;
  }
  session.due = listened_ + timeout_.count();
  const bool same_queues =
      !fresh && credit.draining() == session.credit.draining() &&
      std::ranges::equal(credit.closed_queues(), session.credit.closed_queues());
  session.credit = credit;
  if (!same_queues) open_queues(session);
}

void Sessions::open_queues(Session& session) {
  const wire::Credit& credit = session.credit;
  std::vector<std::string> open;
  if (!session.left && !credit.draining() && !drains_.has(session.id)) {
    const std::set<std::string_view> closed{credit.closed_queues().begin(),
                                            credit.closed_queues().end()};
    open =
        filtered(session.queues, [&](const std::string& queue) { return !closed.contains(queue); });
  }
  sort_unique(open);
  served_.reset();
  session.open_queues = std::move(open);
  if (session.left) return verdicts_.unseat(session.id);
  verdicts_.seat(session.id, session.name, session.release, session.queues, session.open_queues);
}

void Sessions::set_drained(SessionId id, bool drained) {
  if (drained == drains_.has(id)) return;
  const auto known = sessions_.find(id);
  if (!drained) drains_.remove(id);
  if (known == sessions_.end()) return;
  Session& session = known->second;
  if (drained) {
    stored::Drained record;
    record.set_consumer(session.name);
    record.set_release(session.release);
    record.set_since(meta_.now());
    drains_.add(id, std::move(record));
  }
  log().info("consumer {} {}", printable(session.name),
             drained ? "is drained" : "takes jobs again");
  open_queues(session);
}

void Sessions::observe() {
  const Lease* lease = nullptr;
  Session* session = nullptr;
  for (const EndedRun& run : jobs_.news.ended) {
    const bool failed = run.end == wire::Run::FAILED || run.end == wire::Run::FAILED_FOR_GOOD ||
                        run.end == wire::Run::LOST;
    if (!failed && run.end != wire::Run::SUCCEEDED) continue;
    if (std::exchange(lease, run.lease) != run.lease) {
      const auto known = sessions_.find(lease->session());
      session = known != sessions_.end() ? &known->second : nullptr;
    }
    if (session != nullptr) session->recent.observe(meta_.now(), failed);
  }
}

void Sessions::ask_for_log(Job job, std::uint64_t offset, bool wait) {
  const Lease& lease = *job.state().lease;
  wire::ToConsumer message;
  wire::Tail& tail = *message.mutable_tail();
  tail.set_job(job.id);
  tail.set_lease(raw(lease.token));
  tail.set_offset(offset);
  tail.set_wait(wait);
  tell(sessions_.at(lease.session()), std::move(message));
}

void Sessions::undeliverable(const Outgoing& message) {
  for (auto& [id, session] : sessions_) {
    if (session.route != message.route) continue;
    session.route.clear();
    session.due = std::min(session.due, listened_ + limits::reconnect_window.count());
    next_due_ = std::min(next_due_, session.due);
    served_.reset();
  }
  // Jobs that never left need not wait to learn the consumer's fate.
  wire::ToConsumer unsent;
  if (!unsent.ParseFromString(message.bytes)) return;
  std::vector<Job> jobs;
  for (const wire::Lease& pushed : unsent.push().leases()) {
    const Lease* lease = leases_.find(pushed.token());
    for (int i = 0; lease != nullptr && i < pushed.payloads_size(); ++i) {
      if (const Job job = lease->job(pushed.first_job() + i)) jobs.push_back(job);
    }
  }
  lifecycle_.revoke(jobs, wire::Run::HANDED_BACK);
}

void Sessions::judge_silence() {
  if (listened_ < next_due_) return;
  next_due_ = listened_ + timeout_.count();
  std::vector<Job> lost;
  std::erase_if(sessions_, [&](const auto& entry) {
    const auto& [id, session] = entry;
    if (session.due > listened_) {
      next_due_ = std::min(next_due_, session.due);
      return false;
    }
    if (!session.left) {
      log().warn("consumer {} is lost; {} of its jobs will run again", printable(session.name),
                 leases_.holding(id).jobs);
    }
    std::ranges::copy(held_by(id), std::back_inserter(lost));
    verdicts_.unseat(id);
    served_.reset();
    return true;
  });
  lifecycle_.revoke(lost, wire::Run::LOST);
}

// All sessions share two beats, so that many idle consumers wake the producer no more than one.
// A failed send is the only sign of a closed connection, so holders of jobs get the quicker beat.
void Sessions::send_heartbeats() {
  const bool probe = listened_ >= next_probe_;
  const bool heartbeat = listened_ >= next_heartbeat_;
  if (!probe && !heartbeat) return;
  next_probe_ = listened_ + limits::probe_interval.count();
  if (heartbeat) next_heartbeat_ = listened_ + limits::heartbeat_interval(timeout_).count();

  wire::ToConsumer message;
  message.mutable_heartbeat();
  for (const auto& [id, session] : sessions_) {
    if ((heartbeat && !session.left) || leases_.holding(id).jobs > 0) tell(session, message);
  }
}

void Sessions::receive_logs(const wire::Reports& reports) {
  for (const wire::LogPart& part : reports.logs()) {
    const Lease* lease = leases_.find(SessionId{reports.session()}, part.lease());
    if (lease != nullptr && lease->job(part.job()) &&
        part.text().size() <= 2 * limits::stderr_bytes) {
      jobs_.news.logs.try_emplace(part.job(), part);
    }
  }
}

void Sessions::cancel(std::span<const Job> jobs, const std::string& error) {
  std::map<SessionId, wire::ToConsumer> messages;
  lifecycle_.cancel(filtered(jobs, &Job::waiting), error);
  std::vector<Job> ended;
  for (const Job job : jobs) {
    if (job.final()) continue;
    leases_.mark_stopping(job);
    if (job.state().report_deferred) ended.push_back(job);
    const Lease& lease = *job.state().lease;
    auto& stops = *messages[lease.session()].mutable_stop()->mutable_leases();
    if (stops.empty() || stops.rbegin()->lease() != raw(lease.token)) {
      stops.Add()->set_lease(raw(lease.token));
    }
    stops.rbegin()->add_jobs(job.id);
  }
  for (auto& [session, message] : messages) tell(sessions_.at(session), std::move(message));
  lifecycle_.revoke(ended, wire::Run::HANDED_BACK);
}

void Sessions::ask_again() {
  wire::ToConsumer again;
  again.mutable_hello_again();
  for (const auto& [id, session] : sessions_) {
    if (leases_.holding(id).jobs > 0) tell(session, again);
  }
}

void Sessions::expect_back() {
  for (auto& [id, session] : sessions_) {
    if (!session.present()) continue;
    session.route.clear();
    session.due = listened_ + timeout_.count();
  }
  served_.reset();
}

std::vector<Job> Sessions::held_by(SessionId session) const {
  std::vector<Job> jobs;
  for (const auto& [token, lease] : leases_.holding(session).leases) {
    std::ranges::copy(lease->held(), std::back_inserter(jobs));
  }
  return jobs;
}

// A consumer starts its jobs in the order in which they came, so its oldest fill its slots.
bool Sessions::prefetched(Job job) const {
  const Lease& own = *job.state().lease;
  const std::uint32_t slots = sessions_.at(own.session()).slots;
  if (slots == 0) return false;  // It has not said hello to this producer yet.
  std::uint64_t ahead = 0;
  for (const auto& [token, lease] : own.holding.leases) {
    if (lease == &own || ahead >= slots) break;
    ahead += lease->jobs;
  }
  for (JobId id = own.first; id < job.id && ahead < slots; ++id) ahead += own.job(id) ? 1 : 0;
  return ahead >= slots;
}

std::map<const Queue*, std::uint64_t> Sessions::prefetched() const {
  std::map<const Queue*, std::uint64_t> counts;
  for (const auto& [id, session] : sessions_) {
    if (session.slots == 0) continue;
    std::uint64_t slots = session.slots;
    for (const auto& [token, lease] : leases_.holding(id).leases) {
      const std::uint64_t started = std::min(slots, lease->jobs);
      slots -= started;
      counts[&lease->queue] += lease->jobs - started;
    }
  }
  return counts;
}

bool Sessions::serves(const std::string& queue) {
  if (!served_) {
    served_.emplace();
    for (const auto& [id, session] : sessions_) {
      if (session.present())
        served_->insert(session.open_queues.begin(), session.open_queues.end());
    }
  }
  return served_->contains(queue);
}

}  // namespace drainq::producer
