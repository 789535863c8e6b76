#include "producer/server/user_check.h"

#include <spdlog/fmt/fmt.h>

#include <charconv>
#include <cstring>
#include <iterator>
#include <string_view>
#include <utility>
#include <zmq_addon.hpp>

#include "common/log.h"
#include "common/text/text.h"

namespace drainq::producer {

UserCheck::UserCheck(zmq::context_t& context, AllowedUsers allowed)
    : context_(context), allowed_(std::move(allowed)), zap_(context) {}

UserCheck::Guarded UserCheck::require_user(zmq::socket_t& socket) {
  socket.set(zmq::sockopt::zap_domain, "user");
  const std::string events = fmt::format("inproc://drainq-accepted-{}", monitors_.size());
  if (zmq_socket_monitor(socket.handle(), events.c_str(), ZMQ_EVENT_ACCEPTED) != 0) {
    throw zmq::error_t{};
  }
  Guarded guarded{socket.handle()};
  zmq::socket_t& monitor = monitors_.emplace_back(context_, zmq::socket_type::pair);
  monitor.set(zmq::sockopt::linger, 0);
  monitor.set(zmq::sockopt::rcvhwm, 0);  // A full queue would hold up the I/O thread.
  monitor.connect(events);
  return guarded;
}

void UserCheck::answer() {
  zap_.answer([&](const Zap::Handshake& handshake) -> std::optional<std::string> {
    // With no address ZeroMQ notes no descriptor either, and the peer could name one itself.
    if (handshake.address.empty()) return std::nullopt;
    note_connections();
    return std::to_string(next_handshake_++);
  });
  note_connections();
}

std::vector<int> UserCheck::fds() const {
  std::vector all{zap_.fd()};
  for (const zmq::socket_t& monitor : monitors_) all.push_back(monitor.get(zmq::sockopt::fd));
  return all;
}

void UserCheck::note_connections() {
  for (zmq::socket_t& monitor : monitors_) {
    for (std::vector<zmq::message_t> event;
         zmq::recv_multipart(monitor, std::back_inserter(event), zmq::recv_flags::dontwait);
         event.clear()) {
      std::int32_t descriptor = 0;  // It follows the event's 16-bit number.
      std::memcpy(&descriptor, event.front().data<char>() + sizeof(std::uint16_t),
                  sizeof descriptor);
      const std::optional<uid_t> user = kernel_.of(descriptor);
      Owner& known = by_descriptor_[descriptor];
      if (known.user != user) known = {user, next_handshake_};
    }
  }
}

std::string UserCheck::refusal(zmq::message_t& frame) {
  const auto handshake = read_number<std::uint64_t>(Zap::user_id(frame)).value_or(0);
  const auto known = by_descriptor_.find(zmq_msg_get(frame.handle(), ZMQ_SRCFD));
  if (known == by_descriptor_.end() || handshake < known->second.first_handshake) {
    return "the connection has ended";
  }
  std::string why = allowed_.refusal(known->second.user);
  constexpr std::size_t most_logged = 1000;
  if (!why.empty() && logged_.size() < most_logged && logged_.insert(known->second.user).second) {
    log().warn("refused a connection: {}", why);
  }
  return why;
}

}  // namespace drainq::producer
