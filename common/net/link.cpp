#include "common/net/link.h"

#include <google/protobuf/message_lite.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <tuple>
#include <utility>

#include "common/ids.h"
#include "common/limits.h"
#include "common/net/parse.h"
#include "common/os/poll.h"

namespace drainq {
namespace {

constexpr int first_reconnect_ms = 50;
constexpr int longest_reconnect_ms = 200;  // ZeroMQ adds up to first_reconnect_ms of jitter.

// A producer with another key just hangs up, and so, once or twice, does one that is being killed.
constexpr unsigned telling_handshakes = 3;

// When a name has more than one address to try, since a network may drop one without a word.
constexpr int connect_timeout_ms = 1000;
constexpr std::chrono::milliseconds lookup_interval{longest_reconnect_ms};

// A signal can interrupt even a call that does not wait.
template <class Call>
bool despite_signals(Call call) {
  for (;;) {
    if (call() >= 0) return true;
    if (zmq_errno() == EAGAIN) return false;
    if (zmq_errno() != EINTR) throw zmq::error_t{};
  }
}

bool receive_frame(zmq::socket_t& socket, zmq::message_t& frame) {
  return despite_signals(
      [&] { return zmq_msg_recv(frame.handle(), socket.handle(), ZMQ_DONTWAIT); });
}

void skip_rest_of_message(zmq::socket_t& socket) {
  zmq::message_t frame;
  while (receive_frame(socket, frame) && frame.more()) {
  }
}

// Once a socket has been found empty, this tells of its next message. Polling the socket itself
// would cost several system calls more.
zmq::pollitem_t next_input(zmq::socket_t& socket) { return readable(socket.get(zmq::sockopt::fd)); }

// A ZeroMQ socket starts to greet, with this byte, before it has heard anything.
bool was_greeted(zmq::socket_t& probe) {
  for (zmq::message_t frame; receive_frame(probe, frame);) {
    if (!frame.more() && frame.to_string_view().starts_with('\xff')) return true;
  }
  return false;
}

}  // namespace

zmq::message_t to_frame(const google::protobuf::MessageLite& message) {
  zmq::message_t frame{message.ByteSizeLong()};
  std::ignore = message.SerializeWithCachedSizesToArray(frame.data<std::uint8_t>());
  return frame;
}

Link::Link(zmq::context_t& context, const Address& address,
           const std::optional<Credentials>& credentials, ProducerUser* user)
    : context_(context),
      address_(address),
      credentials_(credentials),
      user_(!credentials && address.is_local() ? user : nullptr) {
  open();
  if (address.is_name()) {
    lookup_.emplace(address.host, std::chrono::milliseconds{0});
  } else {
    aim_at(address);
  }
}

Link::~Link() { stop_events(); }

void Link::open() {
  socket_ = {context_, zmq::socket_type::dealer};
  monitor_ = {context_, zmq::socket_type::pair};
  drained_ = false;
  // The protocols bound what is in flight, so no high-water mark has to.
  for (auto* socket : {&socket_, &monitor_}) {
    socket->set(zmq::sockopt::linger, 0);
    socket->set(zmq::sockopt::sndhwm, 0);
    socket->set(zmq::sockopt::rcvhwm, 0);
  }
  socket_.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(limits::reply_bytes));
  socket_.set(zmq::sockopt::reconnect_ivl, first_reconnect_ms);
  socket_.set(zmq::sockopt::reconnect_ivl_max, longest_reconnect_ms);
  if (credentials_) {
    socket_.set(zmq::sockopt::curve_serverkey, credentials_->producer_key);
    socket_.set(zmq::sockopt::curve_publickey, credentials_->public_key);
    socket_.set(zmq::sockopt::curve_secretkey, credentials_->secret_key);
  }

  const auto events = fmt::format("inproc://drainq-link-{:x}", random_id());
  if (zmq_socket_monitor(socket_.handle(), events.c_str(),
                         ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                             ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
                             ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | ZMQ_EVENT_DISCONNECTED |
                             ZMQ_EVENT_CONNECT_RETRIED |
                             (checks_users() ? ZMQ_EVENT_CONNECTED : 0)) != 0) {
    throw zmq::error_t{};
  }
  despite_signals([&] { return zmq_connect(monitor_.handle(), events.c_str()); });
  has_input(monitor_);  // For next_input.
}

void Link::aim_at(const Address& target) {
  const bool is_one_of_several = target_ || !untried_.empty();
  if (target_) {
    stop_events();
    open();
  }
  target_ = target;
  accepted_ = refused_ = false;
  socket_.set(zmq::sockopt::ipv6, target.is_ipv6());
  if (is_one_of_several) socket_.set(zmq::sockopt::connect_timeout, connect_timeout_ms);
  drained_ = false;
  despite_signals([&] { return zmq_connect(socket_.handle(), target.endpoint().c_str()); });
}

// An event sent after monitor_ has closed would block the I/O thread.
void Link::stop_events() { zmq_socket_monitor(socket_.handle(), nullptr, 0); }

void Link::send(const google::protobuf::MessageLite& message) {
  if (suspicious_) return;
  // Otherwise it is dropped only when the socket has given up, which an event has told the owner.
  auto frame = to_frame(message);
  drained_ = false;
  despite_signals([&] { return zmq_msg_send(frame.handle(), socket_.handle(), ZMQ_DONTWAIT); });
}

bool Link::receive(google::protobuf::MessageLite& message) {
  zmq::message_t frame;
  drained_ = false;
  while (receive_frame(socket_, frame)) {
    if (frame.more()) {
      skip_rest_of_message(socket_);
    } else if (parse_frame(frame.to_string_view(), message)) {
      return true;
    }
  }
  drained_ = true;
  return false;
}

std::optional<Link::Event> Link::next_event() {
  if (const auto event = next_socket_event()) return event;
  const auto hosts = lookup_ ? lookup_->answer() : std::nullopt;
  if (!hosts) return std::nullopt;
  lookup_.reset();
  if (follow(*hosts)) return std::nullopt;
  lookup_.emplace(address_.host, lookup_interval);
  return Event::disconnected;
}

// Returns false if there is no address to try. While a name has none, its last one stays in use.
bool Link::follow(const std::vector<std::string>& hosts) {
  if (hosts.empty()) return target_.has_value();
  untried_.clear();
  for (const auto& host : hosts) untried_.push_back({.host = host, .port = address_.port});
  const bool stays = target_ && (refused_ ? untried_.front() == *target_
                                          : std::ranges::count(untried_, *target_) != 0);
  if (stays) {
    std::erase(untried_, *target_);
  } else {
    try_elsewhere();
  }
  return true;
}

bool Link::try_elsewhere() {
  if (untried_.empty()) return false;
  const Address next = untried_.front();
  untried_.erase(untried_.begin());
  aim_at(next);
  return true;
}

std::optional<Link::Event> Link::next_socket_event() {
  zmq::message_t frame;
  std::uint16_t event = 0;
  for (;;) {
    if (!receive_frame(monitor_, frame)) return std::nullopt;
    skip_rest_of_message(monitor_);
    std::memcpy(&event, frame.data(), sizeof event);
    if (event != ZMQ_EVENT_CONNECTED) break;
    // From here on, since a peer with an old protocol can send messages with no handshake.
    suspicious_ = true;
    std::memcpy(&descriptor_, frame.data<char>() + sizeof event, sizeof descriptor_);
  }

  // Every attempt ends with this event, whether or not it got a connection.
  if (event != ZMQ_EVENT_CONNECT_RETRIED) {
    accepted_ = true;
    refused_ = false;
  } else if (address_.is_name()) {
    refused_ = !std::exchange(accepted_, false);
    if (refused_ && try_elsewhere()) return std::nullopt;
    if (!lookup_) lookup_.emplace(address_.host, lookup_interval);
  }

  switch (event) {
    case ZMQ_EVENT_HANDSHAKE_SUCCEEDED:
      broken_handshakes_ = 0;
      probe_.close();
      lookup_.reset();
      return checks_users() ? judge_user() : Event::connected;
    case ZMQ_EVENT_HANDSHAKE_FAILED_AUTH:
      return Event::denied;
    case ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL:
      return Event::mismatched;
    case ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL:
      return judge_broken_handshake();
    default:
      return Event::disconnected;
  }
}

Link::Event Link::judge_user() {
  const std::optional<uid_t> user = user_->of(descriptor_);
  // The next event is the connection's end, after which the descriptor may have been another's.
  if (has_input(monitor_)) return Event::disconnected;
  objection_ = user_->meet(address_, user);
  if (!objection_.empty()) return Event::stranger;
  // These may have come by an earlier connection.
  for (zmq::message_t frame; receive_frame(socket_, frame);) {
  }
  drained_ = suspicious_ = false;
  return Event::connected;
}

// ZeroMQ does not say how far a handshake came, so a connection of our own finds out.
Link::Event Link::judge_broken_handshake() {
  const bool greeted = probe_ && was_greeted(probe_);
  probe_ = {context_, zmq::socket_type::stream};
  probe_.set(zmq::sockopt::linger, 0);
  probe_.set(zmq::sockopt::reconnect_ivl, -1);
  probe_.set(zmq::sockopt::rcvhwm, 4);
  probe_.set(zmq::sockopt::ipv6, socket_.get(zmq::sockopt::ipv6));
  const auto endpoint = target_.value_or(address_).endpoint();
  despite_signals([&] { return zmq_connect(probe_.handle(), endpoint.c_str()); });
  if (++broken_handshakes_ < telling_handshakes) return Event::disconnected;
  return greeted ? Event::mismatched : Event::hung_up;
}

std::array<zmq::pollitem_t, 3> Link::poll_items() {
  drained_ = drained_ || !has_input(socket_);
  return {drained_ ? next_input(socket_) : readable(socket_), next_input(monitor_),
          readable(lookup_ ? lookup_->fd() : -1)};
}

std::string explain_rejection(Link::Event event, const std::optional<Credentials>& credentials) {
  if (event == Link::Event::denied) {
    return "the producer does not admit this key: give --credentials the file for this role from "
           "the same `drainq keygen` as the producer's. A new key counts once the producer has had "
           "SIGHUP, and a revoked one no longer";
  }
  if (event == Link::Event::hung_up) {
    return "the connection opens but nothing answers: what listens there is not a running "
           "producer, and may be a proxy with none behind it";
  }
  return credentials ? "the producer answers, but it has other credentials than these, or none"
                     : "the producer answers but refuses the handshake: it may need a key (give "
                       "--credentials FILE)";
}

}  // namespace drainq
