#include "producer/server/server.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <span>
#include <utility>
#include <vector>

#include "common/ids.h"
#include "common/os/descriptor.h"
#include "common/os/poll.h"
#include "common/os/signals.h"
#include "common/text/time_text.h"
#include "producer/conversion/conversion.h"
#include "producer/core/core.h"
#include "producer/server/router.h"

namespace drainq::producer {
namespace {

ClockReading read_clocks() {
  // Unlike steady_clock it runs on while the machine sleeps, as a job's delay must.
  timespec boot{};
  clock_gettime(CLOCK_BOOTTIME, &boot);
  const auto uptime = std::chrono::seconds{boot.tv_sec} + std::chrono::nanoseconds{boot.tv_nsec};
  return {std::chrono::duration_cast<std::chrono::milliseconds>(uptime), unix_ms_now()};
}

}  // namespace

class Server::Loop {
 public:
  Loop(zmq::context_t& context, ServerOptions options)
      : mailbox_(options.mailbox),
        keyring_(options.keyring),
        key_check_(keyring_->keys()->secret_keys.empty()
                       ? nullptr
                       : std::make_unique<KeyCheck>(context, *keyring_)),
        user_check_(key_check_ || !options.users
                        ? nullptr
                        : std::make_unique<UserCheck>(context, *options.users)),
        routers_{bind(context, options.listen, Channel::clients),
                 bind(context, options.listen, Channel::jobs),
                 bind(context, options.listen, Channel::results)},
        core_(
            {.consumer_timeout = options.consumer_timeout,
             .keep = options.keep,
             .seed = random_id(),
             .quarantines = options.quarantines},
            [this, open = converting(std::move(options.open_store))] {
              auto store = open();
              store->time_commits(commit_took_);
              return store;
            },
            read_clocks()) {
    mailbox_->end_turn({}, core_.health());
  }

  void run(const std::stop_token& stop) {
    // A handler that ran on this thread would make even a ZeroMQ call that does not wait fail with
    // EINTR. The kernel picks any thread for a signal that came while the process was stopped.
    block_signals();
    const Wakeup& wakeup = mailbox_->wakeup();
    const std::stop_callback wake{stop, [&] { wakeup.notify(); }};
    std::vector items{readable(wakeup.fd())};
    for (Router& each : routers_) items.push_back(readable(each.socket()));
    const std::size_t first_for_handshakes = items.size();
    if (key_check_) items.push_back(readable(key_check_->fd()));
    if (user_check_) {
      for (const int fd : user_check_->fds()) items.push_back(readable(fd));
    }
    answer_handshakes();

    // Every turn commits and sends all that it owes, so a stop needs only one last turn.
    for (bool last = false; !last;) {
      await_mail(items);
      if (items.front().revents != 0) wakeup.clear();
      last = stop.stop_requested();
      if (key_check_) follow_keys();
      if (std::ranges::any_of(std::span{items}.subspan(first_for_handshakes),
                              [](const zmq::pollitem_t& item) { return item.revents != 0; })) {
        answer_handshakes();
      }
      turn();
    }
  }

 private:
  Router bind(zmq::context_t& context, const Address& listen, Channel channel) const {
    return {context, listen, channel, key_check_.get(), user_check_.get()};
  }

  // While the HTTP thread sends many answers, their clients are already asking again. Other work,
  // such as the reports for their jobs and purging, waits to share that commit.
  void await_mail(std::span<zmq::pollitem_t> items) {
    constexpr std::chrono::milliseconds longest{3};
    if (calls_answered_ >= Mailbox::many_replies) poll(items.first(1), longest);
    poll(items, core_.next_timeout());
  }

  void answer_handshakes() {
    if (key_check_) key_check_->answer();
    if (user_check_) user_check_->answer();
  }

  Router& router(Channel channel) { return routers_.at(static_cast<std::size_t>(channel)); }

  void follow_keys() {
    const auto former = key_check_->refresh();
    if (!former) return;
    router(Channel::clients).follow_keys(*former);
    router(Channel::results).follow_keys(*former);
    if (router(Channel::jobs).follow_keys(*former)) core_.expect_consumers_back();
  }

  void turn() {
    const Mailbox::Post post = mailbox_->begin_turn();
    arrived_.clear();
    for (Router& each : routers_) each.receive(arrived_);
    for (const Mailbox::Letter& letter : post.requests) {
      arrived_.push_back({Channel::clients, route_of(letter.call), letter.bytes, letter.sender});
    }
    std::vector<Outgoing> owed = core_.turn(read_clocks(), arrived_);

    // What someone is waiting for goes first.
    std::vector<Mailbox::Letter> replies;
    for (const Channel channel : {Channel::jobs, Channel::clients, Channel::results}) {
      for (Outgoing& message : owed) {
        if (message.channel != channel) continue;
        if (const auto call = call_of(message.route)) {
          replies.push_back({*call, std::move(message.bytes)});
        } else if (!router(channel).send(message)) {
          core_.undeliverable(message);
        }
      }
    }
    calls_answered_ = replies.size();
    mailbox_->end_turn(std::move(replies), core_.health());

    // Only now, since a request may have come in the same post as its hang-up.
    for (const std::uint64_t call : post.hang_ups) core_.hang_up(route_of(call));
    for (Router& each : routers_) each.release();
    if (const auto took = std::exchange(commit_took_, std::nullopt)) core_.observe_commit(*took);
  }

  std::shared_ptr<Mailbox> mailbox_;
  std::shared_ptr<const Keyring> keyring_;
  std::unique_ptr<KeyCheck> key_check_;
  std::unique_ptr<UserCheck> user_check_;
  std::array<Router, 3> routers_;
  std::optional<std::chrono::nanoseconds> commit_took_;
  Core core_;
  std::vector<Incoming> arrived_;
  std::size_t calls_answered_ = 0;  // By the last turn.
};

Server::Server(zmq::context_t& context, ServerOptions options)
    : loop_(std::make_unique<Loop>(context, std::move(options))) {}

Server::~Server() = default;

void Server::run(const std::stop_token& stop) { loop_->run(stop); }

}  // namespace drainq::producer
