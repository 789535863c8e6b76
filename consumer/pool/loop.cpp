#include "consumer/pool/loop.h"

#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <future>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>
#include <zmq.hpp>

#include "common/exit_code.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/net/address.h"
#include "common/net/credentials.h"
#include "common/net/link.h"
#include "common/os/descriptor.h"
#include "common/os/poll.h"
#include "common/os/signals.h"
#include "common/sequences.h"
#include "common/text/text.h"
#include "consumer/handlers/cleanup_process.h"
#include "consumer/pool/pool.h"
#include "drainq/consumer.h"

namespace drainq::consumer {
namespace {

constexpr std::chrono::seconds absence_worth_telling{1};
constexpr std::chrono::milliseconds health_interval{500};

// Each look at a socket costs system calls, so only those that are ready get one.
template <class Message>
void receive_all(Link& link, bool has_messages, std::vector<Message>& messages, bool has_events,
                 std::vector<Link::Event>& events) {
  messages.clear();
  for (Message message; has_messages && link.receive(message);) {
    messages.push_back(std::exchange(message, {}));
  }
  if (!has_events && (messages.empty() || !link.checks_users())) return;
  while (const auto event = link.next_event()) events.push_back(*event);
  if (link.is_suspicious() ||
      (link.checks_users() && std::ranges::count(events, Link::Event::connected) > 0)) {
    messages.clear();
  }
}

void feed_event(Core& core, Channel channel, Link::Event event, Time now) {
  if (event == Link::Event::connected) {
    core.connected(channel, now);
  } else if (event == Link::Event::denied && channel == Channel::jobs) {
    core.denied(now);
  } else {
    core.disconnected(channel);
  }
}

// Carries messages between the sockets and the core, and tells the user how the connection is.
class Loop {
 public:
  Loop(LoopGroup& group, std::size_t number, Pool& pool, Signals* signals,
       const CleanupProcess* cleanup)
      : group_(group),
        number_(number),
        pool_(pool),
        signals_(signals),
        cleanup_(cleanup),
        unexplained_since_(Clock::now()),
        complaints_(group.producers.size()) {
    act({.rebuild = {.jobs = true, .results = true}});
  }

  // Returns the last turn's actions, which have the exit code.
  Actions run() {
    for (;;) {
      Pool::Turn turn = pool_.turn([this](Core& core, Time now) { feed(core, now); });
      act(turn.actions);
      narrate(turn);
      if (turn.actions.exit_code) return std::move(turn.actions);
      if (cleanup_ != nullptr) cleanup_->reap_orphans();
      wait(turn.actions.max_wait);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  void wait(Time max_wait) {
    const auto [jobs, jobs_events, jobs_lookup] = jobs_->poll_items();
    const auto [results, results_events, results_lookup] = results_->poll_items();
    std::array items{jobs,
                     jobs_events,
                     results,
                     results_events,
                     readable(pool_.wakeup().fd()),
                     readable(!draining_      ? group_.drain.fd()
                              : !grace_ended_ ? group_.end_grace.fd()
                                              : -1),
                     readable(signals_ != nullptr ? signals_->fd() : -1),
                     jobs_lookup,
                     results_lookup};
    poll(items, std::chrono::ceil<std::chrono::milliseconds>(max_wait));

    const auto ready = [&](std::size_t item) { return items[item].revents != 0; };
    receive_all(*jobs_, ready(0), messages_, ready(1) || ready(7), jobs_events_);
    receive_all(*results_, ready(2), acknowledgements_, ready(3) || ready(8), results_events_);
    if (ready(4)) pool_.wakeup().clear();
    while (const auto signal = ready(6) ? signals_->next() : std::nullopt) {
      if (*signal == SIGINT && group_.drain.raised()) group_.end_grace.raise();
      group_.drain.raise();
    }
    take_up_new_key();
    if (speaks_) voice_complaints();
  }

  // The core then sees only two lost connections, and no denial that would make it drain.
  void take_up_new_key() {
    const auto seen = [this](Link::Event event) {
      return std::ranges::count(jobs_events_, event) + std::ranges::count(results_events_, event) >
             0;
    };
    const bool denied = seen(Link::Event::denied);
    if (!(denied || seen(Link::Event::disconnected)) || !renew_credentials(credentials_, denied))
      return;
    log().info("going on with the new keys in {}", printable(credentials_->file.string()));
    jobs_events_ = results_events_ = {Link::Event::disconnected};
    act({.rebuild = {.jobs = true, .results = true, .address = producer_}});
  }

  void feed(Core& core, Time now) {
    if (core.draining()) group_.drain.raise();
    if (group_.drain.raised() && !std::exchange(draining_, true) && !core.draining()) {
      core.drain(now);
      if (speaks_ || core.work().running() > 0) drain_began_with_ = core.work().running();
    }
    if (group_.end_grace.raised() && !std::exchange(grace_ended_, true)) core.end_grace(now);

    for (const auto event : std::exchange(jobs_events_, {})) {
      feed_event(core, Channel::jobs, event, now);
    }
    for (const auto event : std::exchange(results_events_, {})) {
      feed_event(core, Channel::results, event, now);
    }
    for (auto& each : acknowledgements_) core.receive(std::move(each), now);
    for (auto& message : messages_) core.receive(std::move(message), now);
  }

  void act(const Actions& actions) {
    producer_ = actions.rebuild.address;
    const Producer& producer = group_.producers[producer_];
    if (actions.rebuild.jobs) jobs_.emplace(context_, producer.jobs, credentials_, &producer_user_);
    if (actions.rebuild.results) {
      results_.emplace(context_, producer.results, credentials_, &producer_user_);
    }
    for (const auto& message : actions.to_results) results_->send(*message);
    for (const auto& message : actions.to_jobs) jobs_->send(message);
  }

  // ---- For the user

  void voice_complaints() {
    const auto complain = [this](const std::string& problem) {
      unexplained_since_.reset();
      if (std::exchange(complaints_[producer_], problem) == problem) return;
      log().warn("{}: {}", group_.producers[producer_].label, problem);
    };
    for (const Link::Event event : jobs_events_) {
      if (event == Link::Event::stranger) {
        if (!jobs_->objection().empty()) complain(jobs_->objection());
      } else if (event != Link::Event::connected && event != Link::Event::disconnected) {
        complain(explain_rejection(event, credentials_));
      }
    }
    for (const wire::ToConsumer& message : messages_) {
      if (!message.has_refusal()) continue;
      complain("the producer refused this consumer: " +
               printable(message.refusal().message(), limits::error_bytes));
    }
  }

  void tell_absence() const {
    if (in_touch_) {
      log().warn("taking no jobs: the producer answers, but not its results socket at {}",
                 group_.producers[producer_].results.text());
      return;
    }
    log().warn("waiting for the producer at {}: is `drainq serve` running there?",
               fmt::join(mapped(group_.producers, &Producer::label), " or "));
  }

  void narrate(const Pool::Turn& turn) {
    const auto now = Clock::now();
    if (const auto running = std::exchange(drain_began_with_, std::nullopt)) {
      log().info("draining: taking no more jobs, and waiting for {} running", *running);
    }
    if (turn.actions.exit_code) return;

    const bool connected = turn.in_touch && turn.can_report;
    if (connected && !connected_) {
      if (speaks_) log().info("connected to the producer at {}", group_.producers[producer_].label);
      unexplained_since_.reset();
      complaints_[producer_].clear();
    } else if ((!connected && connected_) || (!connected && turn.in_touch && !in_touch_)) {
      unexplained_since_ = now;
    }
    connected_ = connected;
    in_touch_ = turn.in_touch;
    if (unexplained_since_ && now - *unexplained_since_ >= absence_worth_telling) {
      unexplained_since_.reset();
      if (speaks_) tell_absence();
    }

    PoolHealth health{connected && turn.handlers_started && turn.trouble.empty(), turn.trouble};
    if (health != health_ || now - health_told_at_ >= health_interval) {
      health_ = std::move(health);
      health_told_at_ = now;
      tell_health();
    }
  }

  void tell_health() {
    PoolHealth all{.healthy = true};
    {
      const std::scoped_lock lock{group_.health_mutex};
      group_.health[number_] = health_;
      if (!speaks_) return;
      for (const PoolHealth& each : group_.health) {
        all.healthy = all.healthy && each.healthy;
        if (all.trouble.empty()) all.trouble = each.trouble;
      }
    }
    const bool is_news = std::exchange(told_trouble_, all.trouble) != all.trouble;
    if (is_news && group_.options.on_trouble) group_.options.on_trouble(all.trouble);
    if (group_.options.on_health) group_.options.on_health(all.healthy);
  }

  LoopGroup& group_;
  std::size_t number_;
  bool speaks_ = number_ == 0;
  std::optional<Credentials> credentials_ = group_.credentials;
  Pool& pool_;
  Signals* signals_;
  const CleanupProcess* cleanup_;

  zmq::context_t context_;
  std::size_t producer_ = 0;
  ProducerUser producer_user_;
  std::optional<Link> jobs_;
  std::optional<Link> results_;

  // Read before the pool's lock is taken, and fed to the core under it.
  std::vector<Link::Event> jobs_events_;
  std::vector<Link::Event> results_events_;
  std::vector<wire::ToConsumer> messages_;
  std::vector<wire::Acknowledgement> acknowledgements_;
  bool draining_ = false;
  bool grace_ended_ = false;
  std::optional<std::size_t> drain_began_with_;  // So many running jobs; until it is logged.

  bool in_touch_ = false;
  bool connected_ = false;  // On both sockets.
  PoolHealth health_;
  std::string told_trouble_;
  Clock::time_point health_told_at_;
  std::optional<Clock::time_point> unexplained_since_;  // Out of touch, and not yet said.
  std::vector<std::string> complaints_;  // The latest for each producer, so as not to repeat it.
};

}  // namespace

Actions run_loops(LoopGroup& loops, std::deque<Pool>& pools, Signals* signals,
                  const CleanupProcess* cleanup) {
  loops.health.assign(pools.size(), {});
  const auto run = [&](std::size_t pool) {
    try {
      return Loop{loops, pool, pools[pool], signals, cleanup}.run();
    } catch (...) {
      loops.drain.raise();
      throw;
    }
  };
  std::vector<std::future<Actions>> others;
  for (std::size_t pool = 1; pool < pools.size(); ++pool) {
    others.push_back(std::async(std::launch::async, run, pool));
  }
  Actions last = run(0);
  loops.drain.raise();
  for (auto& each : others) {
    const Actions other = each.get();
    last.max_wait = std::min(last.max_wait, other.max_wait);
    if (other.exit_code != exit_code::done && last.exit_code != exit_code::unavailable) {
      last.exit_code = other.exit_code;
    }
  }
  return last;
}

}  // namespace drainq::consumer
