#pragma once

#include <spdlog/fmt/fmt.h>

#include <cstdint>
#include <cstring>
#include <iterator>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>
#include <zmq.hpp>
#include <zmq_addon.hpp>

#include "common/log.h"
#include "common/net/connection_owners.h"
#include "common/text/text.h"
#include "producer/access/allowed_users.h"
#include "producer/server/zap.h"

namespace drainq::producer {

// Guards the sockets of a producer that has no keys, by the user who has made each connection.
//
// A message names only its connection's descriptor, which may be another connection's by the time
// it is read. So the kernel is asked while the handshake waits for us: a connection that sends
// anything later still had its descriptor then. Each handshake also gets a number, which its
// messages bear, and which tells them from those of the descriptor's next connection.
//
// The context must have one I/O thread, so that word of a connection comes before its handshake.
class UserCheck {
  struct StopEvents {
    void operator()(void* socket) const { zmq_socket_monitor(socket, nullptr, 0); }
  };

 public:
  using Guarded = std::unique_ptr<void, StopEvents>;

  UserCheck(zmq::context_t& context, AllowedUsers allowed)
      : context_(context), allowed_(std::move(allowed)), zap_(context) {}

  // Before the socket is bound. The result must go before the socket does.
  [[nodiscard]] Guarded require_user(zmq::socket_t& socket) {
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

  // Answers the handshakes that are waiting. Call it at first, and when one of fds() is readable.
  void answer() {
    zap_.answer([&](const Zap::Handshake& handshake) -> std::optional<std::string> {
      // With no address ZeroMQ notes no descriptor either, and the peer could name one itself.
      if (handshake.address.empty()) return std::nullopt;
      note_connections();
      return std::to_string(next_handshake_++);
    });
    note_connections();
  }

  [[nodiscard]] std::vector<int> fds() const {
    std::vector all{zap_.fd()};
    for (const zmq::socket_t& monitor : monitors_) all.push_back(monitor.get(zmq::sockopt::fd));
    return all;
  }

  // Why the sender is refused, which is logged once. Empty if it is admitted.
  std::string refusal(zmq::message_t& frame) {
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

 private:
  // The latest connections on one descriptor, as far back as they had one owner.
  struct Owner {
    std::optional<uid_t> user;
    std::uint64_t first_handshake = 0;
  };

  void note_connections() {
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

  zmq::context_t& context_;
  AllowedUsers allowed_;
  ConnectionOwners kernel_;
  Zap zap_;
  std::vector<zmq::socket_t> monitors_;
  std::unordered_map<int, Owner> by_descriptor_;
  std::uint64_t next_handshake_ = 1;
  std::set<std::optional<uid_t>> logged_;
};

}  // namespace drainq::producer
