#pragma once

#include <boost/asio/steady_timer.hpp>
#include <cstddef>
#include <list>
#include <optional>
#include <string>

#include "common/net/address.h"
#include "common/os/descriptor.h"
#include "producer/http/connection.h"

namespace drainq::producer::http {

// How many connections the limit on descriptors leaves room for, beside the store and ZeroMQ's
// peers. It warns if that is below max_connections.
std::size_t room_for_connections();

// Accepts connections and owns them. When there is no room, the client that lags most makes some;
// if none lags for long, the new one is told so.
class Listener {
 public:
  // Throws UsageError.
  Listener(asio::io_context& io, const Address& address, std::size_t room, Traffic& traffic);

  void check_lags(Clock::time_point now);

 private:
  struct Client {
    PacedSocket socket;
    std::optional<Task<>> serving;
  };

  void await_clients();
  void admit_clients();
  boost::system::error_code admit();
  Task<> serve(std::list<Client>::iterator client);
  bool drop_slowest();
  void refuse_clients(const std::string& cause);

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
