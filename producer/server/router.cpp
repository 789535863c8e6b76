#include "producer/server/router.h"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/fmt/fmt.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <utility>

#include "common/net/lookup.h"
#include "common/net/parse.h"
#include "common/os/descriptor.h"
#include "common/text/text.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/send_buffer.h"
#include "producer/server/mailbox.h"

namespace drainq::producer {
namespace {

// ZeroMQ resolves a name when it connects, but not when it binds.
Address resolved(Address address) {
  if (address.port == 0 || address.is_ipv6()) return address;
  address.host = with_prefix("cannot listen on " + printable(address.text()),
                             [&] { return addresses_of(address.host, AF_INET).at(0); });
  return address;
}

// ZeroMQ deletes whatever is at a path before it binds there, which is right only for the socket
// that a dead producer left.
void check_path_is_free(const Address& address) {
  std::error_code unreadable;
  const auto found = std::filesystem::symlink_status(address.host, unreadable);
  if (!exists(found)) return;
  sockaddr_un name{.sun_family = AF_UNIX};
  address.host.copy(name.sun_path, sizeof name.sun_path - 1);
  const Descriptor probe{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (is_socket(found) &&
      ::connect(probe.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0 &&
      errno == ECONNREFUSED) {
    return;
  }
  throw UsageError{fmt::format("cannot listen on {}: the path is in use by {}. Choose another",
                               printable(address.text()),
                               is_socket(found) ? "a running program" : "a file")};
}

}  // namespace

Route route_of(std::uint64_t call) {
  Route route(1 + sizeof call, '\0');
  std::memcpy(&route[1], &call, sizeof call);
  return route;
}

std::optional<std::uint64_t> call_of(const Route& route) {
  std::uint64_t call = 0;
  if (route.size() != 1 + sizeof call || route[0] != '\0') return std::nullopt;
  std::memcpy(&call, &route[1], sizeof call);
  return call;
}

Router::Router(zmq::context_t& context, const Address& listen, Channel channel,
               const KeyCheck* key_check, UserCheck* user_check)
    : channel_(channel),
      local_(listen.port == 0),
      key_check_(key_check),
      user_check_(user_check),
      socket_(context, zmq::socket_type::router) {
  const Address address = listen.at(channel);
  if (address.port == 0) check_path_is_free(address);
  socket_.set(zmq::sockopt::router_mandatory, true);
  socket_.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(limits::message_bytes));
  socket_.set(zmq::sockopt::ipv6, address.is_ipv6());
  socket_.set(zmq::sockopt::backlog, 1024);
  // What is owed at a stop gets this long to leave.
  socket_.set(zmq::sockopt::linger, 1000);
  // A peer that sends too fast is slowed by TCP. One that does not read loses its replies, or its
  // handshake. ZeroMQ learns of progress lazily, so these are well above what is ever in flight.
  socket_.set(zmq::sockopt::rcvhwm, static_cast<int>(limits::requests_in_flight));
  socket_.set(zmq::sockopt::sndhwm, channel == Channel::clients
                                        ? 4 * static_cast<int>(limits::small_requests_in_flight)
                                        : 4096);

  try {
    if (key_check == nullptr) {
      if (user_check != nullptr) guarded_ = user_check->require_user(socket_);
      socket_.bind(resolved(address).endpoint());
      // Any user may connect, to be admitted or to be told why not.
      if (user_check != nullptr && local_) {
        ::fchmodat(AT_FDCWD, address.host.c_str(), DEFFILEMODE, AT_SYMLINK_NOFOLLOW);
      }
    } else {
      KeyCheck::require_key(socket_, channel);
      listeners_.emplace(socket_, resolved(address))
          .answer_with(key_check->keys().secret_keys, false);
    }
  } catch (const zmq::error_t& error) {
    throw UsageError{fmt::format(
        "cannot listen on {}: {}{}", printable(address.text()), error.what(),
        error.num() == EADDRINUSE
            ? ". Is another producer running? Choose three free ports in a row with --listen"
            : "")};
  }
}

bool Router::follow_keys(const Keys& former) {
  return listeners_->answer_with(key_check_->keys().secret_keys,
                                 KeyCheck::has_revoked(former, channel_));
}

// ZeroMQ reads only so many messages ahead for a connection, which bounds the memory of large ones.
// So a client that has reached that may have more small ones, which should share this commit.
bool Router::await_rest(const std::map<Route, std::size_t>& taken) {
  const auto held_back = [](const auto& each) {
    return each.second >= limits::requests_in_flight / 2;
  };
  if (std::ranges::none_of(taken, held_back)) return false;
  pollfd news{.fd = socket_.get(zmq::sockopt::fd), .events = POLLIN};
  constexpr timespec moment{.tv_nsec = 200'000};
  return ::ppoll(&news, 1, &moment, nullptr) > 0;
}

void Router::receive(std::vector<Incoming>& arrived) {
  std::size_t bytes = 0;
  zmq::message_t route;
  std::map<Route, std::size_t> taken;
  const auto latest = std::chrono::steady_clock::now() + std::chrono::milliseconds{2};
  const auto next = [&] {
    return socket_.recv(route, zmq::recv_flags::dontwait) ||
           (std::chrono::steady_clock::now() < latest && await_rest(std::exchange(taken, {})) &&
            socket_.recv(route, zmq::recv_flags::dontwait));
  };
  for (std::size_t count = 0; count < turn_messages && bytes < turn_bytes && next(); ++count) {
    zmq::message_t frame;
    std::size_t frames = 0;
    for (bool more = route.more(); more && socket_.recv(frame, zmq::recv_flags::dontwait);
         more = frame.more()) {
      ++frames;
      bytes += frame.size();
    }
    Route from = route.to_string();
    if (channel_ == Channel::clients) ++taken[from];
    if (frames != 1 || call_of(from)) continue;
    if (const auto why = user_check_ != nullptr ? user_check_->refusal(frame) : ""; !why.empty()) {
      refuse(from, frame.to_string_view(), why);
      continue;
    }
    Sender sender = key_check_ != nullptr ? key_check_->sender_of(frame, channel_) : nullptr;
    if (key_check_ != nullptr && !sender) continue;
    // It lasts as long as the frame does.
    const char* peer =
        channel_ == Channel::jobs ? zmq_msg_gets(frame.handle(), "Peer-Address") : "";
    frames_.push_back(std::move(frame));
    arrived.push_back({channel_, std::move(from), frames_.back().to_string_view(),
                       std::move(sender), local_ || peer == nullptr ? "local" : peer});
  }
}

// It is a refusal in drainq's protocol, since a refused handshake could not carry the reason.
void Router::refuse(const Route& route, std::string_view bytes, const std::string& why) {
  std::uint64_t number = 0;
  if (wire::Request request; channel_ == Channel::clients && parse_frame(bytes, request)) {
    number = request.id();
  }
  if (wire::FromConsumer message; channel_ == Channel::jobs && parse_frame(bytes, message)) {
    number = message.handshake();
  }
  SendBuffer send_buffer;
  send_buffer.refuse(channel_, route, number, refusal(wire::Refusal::FORBIDDEN, why));
  for (Outgoing& message : send_buffer.take()) send(message);
}

// The high-water mark counts messages, and credit bounds only a consumer's bytes. So all but the
// smallest are watched until ZeroMQ frees them, and a client gets no more while too many wait.
std::optional<zmq::message_t> Router::frame_of(Outgoing& message) {
  constexpr std::size_t unwatched_bytes = 512;
  if (message.bytes.size() <= unwatched_bytes) return zmq::message_t{message.bytes};
  std::shared_ptr<UnsentBytes>& waiting = unsent_[message.route];
  if (!waiting) waiting = std::make_shared<UnsentBytes>();
  if (channel_ == Channel::clients && *waiting >= limits::reply_bytes) return std::nullopt;

  struct Unsent {
    std::string bytes;
    std::shared_ptr<UnsentBytes> total;
  };
  const auto sent = [](void* /*bytes*/, void* hint) {
    const std::unique_ptr<Unsent> unsent{static_cast<Unsent*>(hint)};
    *unsent->total -= unsent->bytes.size();
  };
  *waiting += message.bytes.size();
  auto* unsent = new Unsent{std::move(message.bytes), waiting};
  return zmq::message_t{unsent->bytes.data(), unsent->bytes.size(), sent, unsent};
}

void Router::release() {
  frames_.clear();
  std::erase_if(unsent_, [](const auto& entry) { return *entry.second == 0; });
}

bool Router::send(Outgoing& message) {
  auto frame = frame_of(message);
  if (!frame) return false;
  try {
    if (socket_.send(zmq::buffer(message.route),
                     zmq::send_flags::sndmore | zmq::send_flags::dontwait) &&
        socket_.send(*frame, zmq::send_flags::dontwait)) {
      return true;
    }
  } catch (const zmq::error_t& error) {
    if (error.num() != EHOSTUNREACH) throw;
  }
  if (channel_ == Channel::jobs) message.bytes = frame->to_string();
  return false;
}

}  // namespace drainq::producer
