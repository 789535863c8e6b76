#include "producer/http/core_client.h"

#include <array>
#include <optional>
#include <utility>

#include "common/net/link.h"
#include "common/os/poll.h"
#include "producer/http/exchange.h"
#include "producer/server/server.h"

namespace drainq::producer::http {
namespace {

Code code_of(wire::Refusal::Reason reason) {
  switch (reason) {
    case wire::Refusal::INVALID:
    case wire::Refusal::CONFLICT:
      return Code::bad_request;
    case wire::Refusal::NOT_FOUND:
      return Code::not_found;
    default:
      return Code::unavailable;
  }
}

// Skips what comes late for an earlier call on the same socket.
std::optional<wire::Reply> receive_reply(zmq::socket_t& socket, std::uint64_t id) {
  wire::Reply reply;
  for (zmq::message_t frame; socket.recv(frame, zmq::recv_flags::dontwait);) {
    if (reply.ParseFromArray(frame.data(), static_cast<int>(frame.size())) && reply.id() == id &&
        reply.body_case() != wire::Reply::kComingBytes) {
      return reply;
    }
  }
  return std::nullopt;
}

}  // namespace

wire::Reply CoreClient::call(wire::Request request, std::chrono::milliseconds patience) {
  if (give_up_.stop_requested()) throw Refused{Code::unavailable, "the producer is stopping"};
  // Payloads must not pile up in front of a core that is not reading.
  if (stuck_ && request.has_submit()) {
    wire::Request ping;
    ping.mutable_status();
    round_trip(std::move(ping), probe_patience);
  }
  wire::Reply reply = round_trip(std::move(request), patience);
  if (reply.has_refusal()) {
    throw Refused{code_of(reply.refusal().reason()), reply.refusal().message()};
  }
  return reply;
}

zmq::socket_t CoreClient::borrow_socket() {
  const std::lock_guard lock{mutex_};
  if (idle_sockets_.empty()) {
    constexpr int unanswered_requests = 8;
    zmq::socket_t socket{context_, zmq::socket_type::dealer};
    socket.set(zmq::sockopt::linger, 0);
    socket.set(zmq::sockopt::sndhwm, unanswered_requests);
    socket.connect(inproc_clients);
    return socket;
  }
  zmq::socket_t socket = std::move(idle_sockets_.back());
  idle_sockets_.pop_back();
  return socket;
}

wire::Reply CoreClient::round_trip(wire::Request request, std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  const std::uint64_t id = ++last_id_;
  request.set_version(wire::VERSION_CURRENT);
  request.set_id(id);

  zmq::socket_t socket = borrow_socket();
  const bool sent =
      socket.send(to_frame(std::exchange(request, {})), zmq::send_flags::dontwait).has_value();
  std::optional<wire::Reply> reply;
  while (sent && !reply && !give_up_.stop_requested() &&
         std::chrono::steady_clock::now() < deadline) {
    std::array items{readable(socket)};
    poll(items, glance);
    reply = receive_reply(socket, id);
  }
  {
    const std::lock_guard lock{mutex_};
    idle_sockets_.push_back(std::move(socket));
  }
  stuck_ = !reply;
  if (!reply) {
    throw Refused{Code::unavailable,
                  "the producer did not answer in time; it may yet do what was asked"};
  }
  return std::move(*reply);
}

}  // namespace drainq::producer::http
