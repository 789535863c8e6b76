#pragma once

#include <poll.h>
#include <spdlog/fmt/fmt.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <cstddef>
#include <exception>
#include <iterator>
#include <list>
#include <optional>
#include <string>
#include <utility>

#include "common/log.h"
#include "common/net/address.h"
#include "common/os/descriptor.h"
#include "drainq/error.h"
#include "producer/http/connection.h"

namespace drainq::producer::http {

// How many connections the limit on descriptors leaves room for, beside the store and ZeroMQ's
// peers. It warns if that is below max_connections.
inline std::size_t room_for_connections() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t for_others = std::min(std::max<rlim_t>(limit.rlim_cur / 4, 48), limit.rlim_cur - 2);
  const std::size_t room = std::min<rlim_t>(limit.rlim_cur - for_others, max_connections);
  if (room < max_connections) {
    log().warn(
        "this process may open only {} files, so HTTP takes {} connections, not {}: raise the hard "
        "limit (ulimit -Hn, or LimitNOFILE) to 16384",
        limit.rlim_cur, room, max_connections);
  }
  return room;
}

using asio::ip::tcp;

// The connections that are open get a turn after this many new ones.
inline constexpr int clients_at_once = 64;

inline tcp::acceptor listen_on(asio::io_context& io, const Address& address) {
  const auto failure = [&](std::string_view cause) {
    return UsageError{fmt::format("cannot listen for HTTP on {}: {}; give --http another HOST:PORT",
                                  address.text(), cause)};
  };
  if (address.port == 0) throw failure("it is not a TCP address");
  try {
    const auto found =
        tcp::resolver{io}.resolve(address.is_ipv6() ? tcp::v6() : tcp::v4(), address.host,
                                  std::to_string(address.port), tcp::resolver::passive);
    tcp::acceptor acceptor{io, found.begin()->endpoint()};
    acceptor.set_option(tcp::no_delay{true});  // Accepted sockets inherit it.
    acceptor.non_blocking(true);
    return acceptor;
  } catch (const boost::system::system_error& error) {
    throw failure(error.code().message());
  }
}

// Accepts connections and owns them. When there is no room, the client that lags most makes some;
// if none lags for long, the new one is told so.
class Listener {
 public:
  // Throws UsageError.
  Listener(asio::io_context& io, const Address& address, std::size_t room, Traffic& traffic)
      : io_(io),
        traffic_(traffic),
        room_(room),
        acceptor_(listen_on(io, address)),
        pause_(io),
        spare_(::dup(acceptor_.native_handle())) {
    await_clients();
  }

  void check_lags(Clock::time_point now) {
    for (Client& client : clients_) client.socket.check_lag(now);
  }

 private:
  struct Client {
    PacedSocket socket;
    std::optional<Task<>> serving;
  };

  void await_clients() {
    acceptor_.async_wait(tcp::acceptor::wait_read, [this](auto /*error*/) { admit_clients(); });
  }

  void admit_clients() {
    for (int count = 0; count < clients_at_once; ++count) {
      pollfd pending{acceptor_.native_handle(), POLLIN, 0};
      if (::poll(&pending, 1, 0) <= 0) {
        traffic_.crowded = false;
        break;
      }
      const auto lack =
          clients_.size() < room_ ? admit() : make_error_code(asio::error::no_descriptors);
      if (!lack || (drop_slowest() && !admit())) {
        traffic_.crowded = false;
        continue;
      }

      if (!std::exchange(traffic_.crowded, true)) crowded_since_ = Clock::now();
      if (Clock::now() - crowded_since_ > crowded_timeout) {
        refuse_clients(clients_.size() < room_ ? lack.message()
                                               : fmt::format("all {} are busy", room_));
      }
      pause_.expires_after(std::chrono::milliseconds{20});
      pause_.async_wait([this](auto /*error*/) { admit_clients(); });
      return;
    }
    await_clients();
  }

  // Gives an error only for lack of room in the system.
  boost::system::error_code admit() {
    boost::system::error_code error;
    Socket socket = acceptor_.accept(io_.get_executor(), error);
    if (error == asio::error::would_block || error == asio::error::connection_aborted) return {};
    if (error) return error;
    clients_.push_back({PacedSocket{std::move(socket)}});
    clients_.back().serving.emplace(serve(std::prev(clients_.end())));
    return {};
  }

  Task<> serve(std::list<Client>::iterator client) {
    try {
      co_await serve_connection(client->socket, traffic_);
    } catch (const std::exception& error) {
      log().error("an HTTP connection failed: {}", error.what());
    }
    asio::post(io_, [this, client] { clients_.erase(client); });
  }

  bool drop_slowest() {
    const auto lag = [now = Clock::now()](const Client& each) { return each.socket.lag(now); };
    const auto slowest = std::ranges::max_element(clients_, {}, lag);
    if (slowest == clients_.end() || lag(*slowest) <= crowded_lag) return false;
    slowest->socket.close();
    return true;
  }

  void refuse_clients(const std::string& cause) {
    const std::string message =
        fmt::format("there is no room for another HTTP connection: {}", cause);
    if (Clock::now() >= next_warning_) {
      log().warn("{}", message);
      next_warning_ = Clock::now() + std::chrono::minutes{1};
    }
    const Response response = error_response(Code::unavailable, message);
    std::string bytes;
    append_head(bytes, response, fmt::format("Content-Length: {}\r\n", response.body.size()),
                false);
    bytes += response.body;

    spare_.close();
    for (int count = 0; count < clients_at_once; ++count) {
      const Descriptor client{
          ::accept4(acceptor_.native_handle(), nullptr, nullptr, SOCK_NONBLOCK)};
      if (!client) break;
      // Closing with the request unread would reset the connection.
      std::array<char, max_head_bytes> request{};
      ::recv(client.get(), request.data(), request.size(), 0);
      ::send(client.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    }
    spare_ = Descriptor{::dup(acceptor_.native_handle())};
  }

  asio::io_context& io_;
  Traffic& traffic_;
  std::size_t room_;
  asio::ip::tcp::acceptor acceptor_;
  asio::steady_timer pause_;
  Descriptor spare_;  // Given up for a moment to tell a refusal, when there is no other.
  Clock::time_point crowded_since_;
  Clock::time_point next_warning_;
  std::list<Client> clients_;
};

}  // namespace drainq::producer::http
