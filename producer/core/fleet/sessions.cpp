#include "producer/core/fleet/sessions.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <utility>

#include "common/log.h"
#include "common/text/text.h"

namespace drainq::producer {
namespace {

void check_hello(const wire::Hello& hello) {
  if (hello.queues_size() > static_cast<int>(limits::queues_per_consumer)) {
    throw UsageError{
        fmt::format("a consumer may serve {} queues at most", limits::queues_per_consumer)};
  }
  for (const std::string& queue : hello.queues()) check_name("queue", queue);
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

Sessions::Sessions(Books& books, Lifecycle& lifecycle, Outbox& outbox,
                   std::chrono::milliseconds timeout)
    : books_(books), lifecycle_(lifecycle), outbox_(outbox), timeout_(timeout) {
  for (const auto& [token, lease] : books.leases.all()) {
    Session& session = sessions_[lease.session()];
    session.holder = {lease.session(), std::max(session.holder.handshake, lease.record.handshake()),
                      lease.record.consumer()};
    session.due = timeout.count();
  }
}

void Sessions::advance(std::chrono::milliseconds elapsed) {
  // A turn never waits longer than this, so the rest went on a slow commit or a pause, when no
  // consumer could have been heard.
  constexpr std::chrono::milliseconds slack{20};
  listened_ += std::min(elapsed, patience() + slack).count();
}

std::chrono::milliseconds Sessions::patience() const {
  std::int64_t until = std::min(next_probe_, next_heartbeat_);
  for (const auto& [id, session] : sessions_) until = std::min(until, session.due);
  return std::chrono::milliseconds{std::max<std::int64_t>(until - listened_, 0)};
}

void Sessions::tell(const Session& session, wire::ToConsumer message) {
  if (!session.route.empty()) {
    outbox_.tell(session.route, session.holder.handshake, std::move(message));
  }
}

void Sessions::receive(const Route& route, const wire::FromConsumer& message) {
  const SessionId id{message.session()};
  const auto known = sessions_.find(id);
  const std::uint64_t latest = known == sessions_.end() ? 0 : known->second.holder.handshake;

  if (message.has_hello()) {
    if (message.handshake() <= latest) return;
    check_hello(message.hello());
    if (known == sessions_.end() && sessions_.size() >= limits::consumers) {
      throw UsageError{fmt::format("there are {} consumers already", limits::consumers)};
    }
    Session& session = sessions_[id];
    session.holder = {id, message.handshake(),
                      message.hello().name().substr(0, limits::name_bytes)};
    session.route = route;
    greet(session, message.hello());
  } else if (message.handshake() < latest) {
    return;
  } else if (message.handshake() == latest && latest != 0 && known->second.route == route) {
    accept_credit(known->second, message.credit());
  } else {
    wire::ToConsumer again;
    again.mutable_hello_again();
    outbox_.tell(route, message.handshake(), std::move(again));
  }
}

void Sessions::greet(Session& session, const wire::Hello& hello) {
  if (hello.goodbye() && !session.left) {
    log().info("consumer {} left", printable(session.holder.name));
  } else if (!hello.goodbye() && session.queues.empty()) {
    log().info("consumer {} joined with {} slots", printable(session.holder.name), hello.slots());
  }
  session.left = hello.goodbye();
  session.queues.assign(hello.queues().begin(), hello.queues().end());
  session.slots = hello.slots();
  session.pushed_jobs = 0;
  session.pushed_bytes = 0;
  served_.reset();
  accept_credit(session, hello.credit());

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
  std::set<std::pair<LeaseToken, JobId>> listed;
  for (const wire::LeasedJobs& held : hello.held()) {
    const Lease* lease = books_.leases.find(session.holder.session, held.lease());
    wire::LeasedJobs unwanted;
    unwanted.set_lease(held.lease());
    for (const JobId job : held.jobs()) {
      const bool owned = lease != nullptr && lease->has(job, Lease::held);
      if (owned) listed.emplace(lease->token, job);
      if (!owned || lease->has(job, Lease::cancelled)) unwanted.add_jobs(job);
    }
    if (unwanted.jobs_size() > 0) *stop.add_leases() = std::move(unwanted);
  }
  for (Lease* lease : books_.leases.of(session.holder.session)) {
    lifecycle_.revoke(*lease, wire::Run::HANDED_BACK,
                      [&](JobId job) { return !listed.contains({lease->token, job}); });
  }
  return stop;
}

void Sessions::accept_credit(Session& session, const wire::Credit& credit) {
  // The session keeps even the fields that this producer does not know.
  if (credit.closed_queues_size() > static_cast<int>(limits::queues_per_consumer) ||
      credit.ByteSizeLong() > 2 * limits::queues_per_consumer * limits::name_bytes) {
    return;
  }
  session.due = listened_ + timeout_.count();
  session.credit = credit;
  std::vector<std::string> open;
  if (!session.left && !credit.draining()) {
    std::ranges::copy_if(session.queues, std::back_inserter(open), [&](const std::string& queue) {
      return std::ranges::find(credit.closed_queues(), queue) == credit.closed_queues().end();
    });
  }
  if (open != session.open_queues) served_.reset();
  session.open_queues = std::move(open);
}

void Sessions::undeliverable(const Outgoing& message) {
  for (auto& [id, session] : sessions_) {
    if (session.route != message.route) continue;
    session.route.clear();
    session.due = std::min(session.due, listened_ + limits::reconnect_window.count());
    served_.reset();
  }
  // Jobs that never left need not wait to learn the consumer's fate.
  wire::ToConsumer unsent;
  if (!unsent.ParseFromString(message.bytes)) return;
  for (const wire::Lease& pushed : unsent.push().leases()) {
    const auto lease = books_.leases.all().find(LeaseToken{pushed.token()});
    if (lease == books_.leases.all().end()) continue;
    lifecycle_.revoke(*books_.leases.find(lease->second.session(), pushed.token()),
                      wire::Run::HANDED_BACK, [](JobId) { return true; });
  }
}

void Sessions::judge_silence() {
  std::erase_if(sessions_, [&](const auto& entry) {
    const auto& [id, session] = entry;
    if (session.due > listened_) return false;
    if (!session.left) {
      log().warn("consumer {} is lost; {} of its jobs will run again",
                 printable(session.holder.name), books_.leases.holding(id).jobs);
    }
    for (Lease* lease : books_.leases.of(id)) {
      lifecycle_.revoke(*lease, wire::Run::LOST, [](JobId) { return true; });
    }
    served_.reset();
    return true;
  });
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
    if ((heartbeat && !session.left) || books_.leases.holding(id).jobs > 0) tell(session, message);
  }
}

void Sessions::cancel(Lease& lease, JobId first, JobId last) {
  wire::ToConsumer message;
  wire::LeasedJobs& stop = *message.mutable_stop()->add_leases();
  stop.set_lease(raw(lease.token));
  for (JobId job = first; job <= last; ++job) {
    if (!lease.has(job, Lease::held)) continue;
    books_.leases.mark(lease, job, Lease::cancelled);
    stop.add_jobs(job);
  }
  if (stop.jobs_size() > 0) tell(sessions_.at(lease.session()), std::move(message));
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
