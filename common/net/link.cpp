#include "common/net/link.h"

#include <google/protobuf/message_lite.h>
#include <spdlog/fmt/fmt.h>

#include <cerrno>
#include <cstring>
#include <tuple>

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

}  // namespace

zmq::message_t to_frame(const google::protobuf::MessageLite& message) {
  zmq::message_t frame{message.ByteSizeLong()};
  std::ignore = message.SerializeWithCachedSizesToArray(frame.data<std::uint8_t>());
  return frame;
}

Link::Link(zmq::context_t& context, const Address& address,
           const std::optional<Credentials>& credentials)
    : socket_(context, zmq::socket_type::dealer), monitor_(context, zmq::socket_type::pair) {
  // The protocols bound what is in flight, so no high-water mark has to.
  for (auto* socket : {&socket_, &monitor_}) {
    socket->set(zmq::sockopt::linger, 0);
    socket->set(zmq::sockopt::sndhwm, 0);
    socket->set(zmq::sockopt::rcvhwm, 0);
  }
  socket_.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(limits::reply_bytes));
  socket_.set(zmq::sockopt::reconnect_ivl, first_reconnect_ms);
  socket_.set(zmq::sockopt::reconnect_ivl_max, longest_reconnect_ms);
  socket_.set(zmq::sockopt::ipv6, address.is_ipv6());
  if (credentials) {
    socket_.set(zmq::sockopt::curve_serverkey, credentials->producer_key);
    socket_.set(zmq::sockopt::curve_publickey, credentials->public_key);
    socket_.set(zmq::sockopt::curve_secretkey, credentials->secret_key);
  }

  const auto events = fmt::format("inproc://drainq-link-{:x}", random_id());
  if (zmq_socket_monitor(socket_.handle(), events.c_str(),
                         ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH |
                             ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL |
                             ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | ZMQ_EVENT_DISCONNECTED |
                             ZMQ_EVENT_CONNECT_RETRIED) != 0) {
    throw zmq::error_t{};
  }
  despite_signals([&] { return zmq_connect(monitor_.handle(), events.c_str()); });
  despite_signals([&] { return zmq_connect(socket_.handle(), address.endpoint().c_str()); });
}

// An event sent after monitor_ has closed would block the I/O thread.
Link::~Link() { zmq_socket_monitor(socket_.handle(), nullptr, 0); }

void Link::send(const google::protobuf::MessageLite& message) {
  // It is dropped only when the socket has given up, which an event has told the owner.
  auto frame = to_frame(message);
  despite_signals([&] { return zmq_msg_send(frame.handle(), socket_.handle(), ZMQ_DONTWAIT); });
}

bool Link::receive(google::protobuf::MessageLite& message) {
  zmq::message_t frame;
  while (receive_frame(socket_, frame)) {
    if (frame.more()) {
      skip_rest_of_message(socket_);
    } else if (parse_frame(frame.to_string_view(), message)) {
      return true;
    }
  }
  return false;
}

std::optional<Link::Event> Link::next_event() {
  zmq::message_t frame;
  if (!receive_frame(monitor_, frame)) return std::nullopt;
  skip_rest_of_message(monitor_);
  std::uint16_t event = 0;
  std::memcpy(&event, frame.data(), sizeof event);
  switch (event) {
    case ZMQ_EVENT_HANDSHAKE_SUCCEEDED:
      broken_handshakes_ = 0;
      return Event::connected;
    case ZMQ_EVENT_HANDSHAKE_FAILED_AUTH:
      return Event::denied;
    case ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL:
      return Event::mismatched;
    case ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL:
      return ++broken_handshakes_ < telling_handshakes ? Event::disconnected : Event::mismatched;
    default:
      return Event::disconnected;
  }
}

std::array<zmq::pollitem_t, 2> Link::poll_items() {
  return {readable(socket_), readable(monitor_)};
}

std::string explain_rejection(Link::Event event, const std::optional<Credentials>& credentials) {
  if (event == Link::Event::denied) {
    return "the producer does not admit this key: give --credentials the file for this role from "
           "the same `drainq keygen` as the producer's";
  }
  return fmt::format(
      "the connection opens but its handshake fails: {}, or what listens there is not a running "
      "producer",
      credentials ? "the producer may have other credentials than these, or none"
                  : "the producer may need a key (give --credentials FILE)");
}

}  // namespace drainq
