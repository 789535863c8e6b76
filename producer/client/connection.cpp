#include "producer/client/connection.h"

#include <google/protobuf/arena.h>
#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <mutex>
#include <utility>

#include "common/hold.h"
#include "common/limits.h"
#include "common/os/poll.h"
#include "common/text/text.h"
#include "common/text/time_text.h"

namespace drainq::client {
namespace {

constexpr std::chrono::milliseconds attempt_interval{100};
constexpr std::chrono::milliseconds notice_after{1000};
// An address that fails again gets this long, since it takes a few handshakes to tell a wrong key.
constexpr std::chrono::milliseconds second_look{500};
constexpr auto silence_borne = limits::silence(limits::default_consumer_timeout);

// A context has a thread for its I/O. One thread for many connections sends and receives for them
// all at each wake. A forked child has none of its parent's threads, so it starts afresh.
std::shared_ptr<zmq::context_t> shared_context() {
  constexpr long most_sharing = 64;  // Well within the sockets that a context can have.
  struct Shared {
    pid_t process;
    std::weak_ptr<zmq::context_t> context;
  };
  static std::mutex mutex;
  static std::vector<Shared> all;

  const std::scoped_lock lock{mutex};
  std::erase_if(all, [](const Shared& each) { return each.context.expired(); });
  const pid_t process = getpid();
  for (const Shared& each : all) {
    if (each.process != process || each.context.use_count() >= most_sharing) continue;
    if (auto context = each.context.lock()) return context;
  }
  auto context = std::make_shared<zmq::context_t>();
  all.push_back({process, context});
  return context;
}

// On an arena of its own, since a page of results is thousands of small objects.
std::shared_ptr<wire::Reply> new_reply() {
  const auto arena = std::make_shared<google::protobuf::Arena>();
  return {arena, wire::Reply::default_instance().New(arena.get())};
}

std::string refusal_text(const wire::Refusal& refusal) {
  return printable(refusal.message(), limits::error_bytes);
}

bool is_passing(const wire::Refusal& refusal) {
  return refusal.reason() == wire::Refusal::STANDBY || refusal.reason() == wire::Refusal::BUSY ||
         refusal.reason() == wire::Refusal::STORE_FAILED;
}

[[noreturn]] void throw_refusal(const wire::Refusal& refusal) {
  switch (refusal.reason()) {
    case wire::Refusal::NOT_FOUND:
      throw NotFound(refusal_text(refusal));
    case wire::Refusal::INVALID:
    case wire::Refusal::CONFLICT:
    case wire::Refusal::FORBIDDEN:
      throw UsageError(refusal_text(refusal));
    case wire::Refusal::WRONG_VERSION:
      throw Rejected(refusal_text(refusal));
    default:
      throw UnavailableError(refusal_text(refusal));
  }
}

}  // namespace

ConnectionOptions resolve(const ClientOptions& options, int interrupt_fd) {
  ConnectionOptions resolved{.addresses = parse_addresses(options.connect),
                             .connect_timeout = options.connect_timeout,
                             .interrupt_fd = interrupt_fd};
  if (!options.credentials.empty()) {
    resolved.credentials = load_credentials(options.credentials, Role::client);
  }
  return resolved;
}

std::shared_ptr<wire::Reply> Connection::Call::reply() const {
  auto& reply = exchange().reply;
  if (!reply) return nullptr;
  if (reply->has_refusal()) throw_refusal(reply->refusal());
  return reply;
}

wire::Reply& Connection::Call::await() const {
  while (true) {
    if (const auto answer = reply()) return *answer;
    connection_->wait();
  }
}

void Connection::Call::repeat() const {
  exchange().reply.reset();
  connection_->transmit(exchange());
}

Connection::Connection(ConnectionOptions options)
    : options_(std::move(options)),
      context_(shared_context()),
      troubles_(options_.addresses.size()) {}

Connection::~Connection() {
  // An idle link to an absent producer piles up events, which would hold up its closing.
  while (link_ && link_->next_event()) {
  }
}

Connection::Call Connection::send(wire::Request request) {
  if (!is_waiting()) silent_ = {};
  const auto key = ++last_id_;
  auto& exchange = exchanges_[key];
  Call call{*this, key};
  exchange.request = std::move(request);
  exchange.request.set_version(wire::VERSION_CURRENT);
  transmit(exchange);
  return call;
}

void Connection::transmit(Exchange& exchange) {
  // Each sending has an id of its own, so the reply to an earlier one is not taken for its reply.
  exchange.request.set_id(++last_id_);
  if (!connected_) return;
  ++exchange.sends;
  link_->send(exchange.request);
}

void Connection::wait(std::chrono::milliseconds timeout, std::span<const int> fds) {
  const bool waiting = is_waiting();
  const auto start = Clock::now();
  if (waiting && !link_ && start >= next_attempt_) {
    link_.emplace(*context_, options_.addresses[address_], options_.credentials);
  }
  if (waiting) timeout = std::min(timeout, attempt_interval * (connected_ ? 5 : 1));

  std::vector<zmq::pollitem_t> items;
  items.reserve(4 + fds.size());
  if (link_) std::ranges::copy(link_->poll_items(), std::back_inserter(items));
  for (const int fd : fds) items.push_back(readable(fd));
  if (options_.interrupt_fd >= 0) items.push_back(readable(options_.interrupt_fd));
  drainq::poll(items, timeout);
  if (options_.interrupt_fd >= 0 && items.back().revents != 0) throw Interrupted();

  if (waiting) {
    // A process that was suspended was not listening for longer than it meant to.
    const auto listened =
        std::min<Clock::duration>(Clock::now() - start, timeout + attempt_interval);
    if (link_) silent_ += listened;
    if (!connected_) absent_ += listened;
  }
  if (link_) {
    const bool has_events = items[1].revents != 0 || items[2].revents != 0;
    if (has_events || items[0].revents != 0) read_replies();
    if (has_events) read_events();
  }
  if (is_waiting()) judge_absence();
}

void Connection::read_replies() {
  while (link_) {
    auto owner = new_reply();
    auto& reply = *owner;
    if (!link_->receive(reply)) return;
    silent_ = {};
    coming_bytes_ = reply.coming_bytes();
    if (reply.body_case() == wire::Reply::kComingBytes) continue;
    if (reply.has_refusal() && reply.refusal().reason() == wire::Refusal::WRONG_VERSION) {
      throw_refusal(reply.refusal());
    }
    const auto found = std::ranges::find(exchanges_, reply.id(),
                                         [](const auto& each) { return each.second.request.id(); });
    if (found == exchanges_.end()) continue;

    if (reply.has_refusal() && is_passing(reply.refusal())) {
      if (reply.refusal().reason() != wire::Refusal::STORE_FAILED) --found->second.sends;
      drop_link(refusal_text(reply.refusal()));
    } else if (options_.addresses.size() > 1 && reply.status().store() == "standby") {
      drop_link("it is a standby");
    } else {
      found->second.reply = std::move(owner);
      absent_ = {};
      rebuilds_ = 0;
      for (auto& trouble : troubles_) trouble.clear();
      if (std::exchange(noticed_, false)) {
        options_.notice("reached the producer at " + options_.addresses[address_].text());
      }
      if (!is_waiting()) return;
    }
  }
}

void Connection::read_events() {
  while (link_) {
    const auto event = link_->next_event();
    if (!event) return;
    if (*event != Link::Event::connected &&
        renew_credentials(options_.credentials, *event == Link::Event::denied)) {
      return drop_link("the key file has changed");
    }
    switch (*event) {
      case Link::Event::connected:
        connected_ = true;
        silent_ = {};
        for (auto& [key, exchange] : exchanges_) {
          if (!exchange.reply) transmit(exchange);
        }
        break;
      case Link::Event::stranger:  // Only a consumer checks.
      case Link::Event::disconnected:
        if (connected_) {
          drop_link("the connection was lost");
        } else if (troubles_[address_].empty() || silent_ > second_look) {
          drop_link("cannot connect");
        }
        break;
      case Link::Event::mismatched:
      case Link::Event::hung_up:
        drop_link(explain_rejection(*event, options_.credentials));
        break;
      case Link::Event::denied: {
        const auto cause = fmt::format("{}: {}", options_.addresses[address_].text(),
                                       explain_rejection(*event, options_.credentials));
        drop_link(cause);
        throw Rejected(cause);
      }
    }
  }
}

void Connection::judge_absence() {
  if (link_ && silent_ > allowed_silence()) {
    if (connected_) {
      absent_ += silence_borne;
      ++rebuilds_;
    }
    drop_link("no answer");
  }
  const bool tried_all = std::ranges::none_of(troubles_, &std::string::empty);
  const bool gives_up = absent_ > options_.connect_timeout && (tried_all || absent_ > notice_after);
  const bool notices = absent_ > notice_after && !noticed_ && options_.notice;
  if (!gives_up && !notices) return;

  std::string where;
  for (std::size_t i = 0; i < troubles_.size(); ++i) {
    where += fmt::format("{}{} ({})", i == 0 ? "" : " or ", options_.addresses[i].text(),
                         troubles_[i].empty() ? "no answer" : troubles_[i]);
  }
  const auto timeout = format_duration(options_.connect_timeout);
  if (gives_up) {
    absent_ = {};
    const auto cause = fmt::format(
        "gave up after {} on the producer at {}; check that `drainq serve` is running "
        "there and is well, or name another with --connect",
        timeout, where);
    const auto wrong_key = explain_rejection(Link::Event::mismatched, options_.credentials);
    if (std::ranges::count(troubles_, wrong_key) != 0) throw Rejected(cause);
    throw UnavailableError(cause);
  }
  noticed_ = true;
  options_.notice(fmt::format("waiting up to {} for the producer at {}", timeout, where));
}

// A new socket, and not ZeroMQ's own reconnection: what was queued for the old one goes with it.
void Connection::drop_link(const std::string& trouble) {
  while (link_->next_event()) {
  }
  link_.reset();
  connected_ = false;
  silent_ = {};
  coming_bytes_ = 0;
  troubles_[address_] = trouble;
  address_ = (address_ + 1) % options_.addresses.size();
  next_attempt_ = Clock::now() + (address_ == 0 ? attempt_interval : std::chrono::milliseconds{0});
}

bool Connection::is_waiting() const {
  return std::ranges::any_of(exchanges_, [](const auto& each) { return !each.second.reply; });
}

Connection::Clock::duration Connection::allowed_silence() const {
  // The usual case, which need not measure the requests.
  if (!connected_ || silent_ <= silence_borne) return silence_borne;

  std::size_t bytes = coming_bytes_ + limits::announced_bytes;
  auto hold = limits::hold;
  for (const auto& [key, exchange] : exchanges_) {
    if (exchange.reply) continue;
    const auto& request = exchange.request;
    bytes += request.ByteSizeLong();
    hold = std::min(hold, hold_of(request));
  }
  return silence_borne + hold + limits::transfer_allowance(bytes, rebuilds_);
}

}  // namespace drainq::client
