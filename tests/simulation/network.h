#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/net/address.h"
#include "producer/core/core.h"
#include "tests/simulation/world.h"

namespace drainq::simulation {

class Network;

// How long after its connection has broken a message may still be held up.
inline constexpr Time longest_straggle{300};

// A DEALER and the way from it to one of the producer's sockets, as ZeroMQ behaves: in order on one
// connection, reconnecting by itself, and keeping unsent and unread messages when it does.
class Socket {
 public:
  enum class Event : std::uint8_t { connected, disconnected };

  // `wake` is called when there is something in `events` or `inbox`.
  Socket(Network& network, std::string name, Channel channel, std::function<void()> wake);

  void send(std::string bytes);

  // Destroys the DEALER and makes a new one.
  void rebuild();
  void close();

  // Breaks the connection, and lets no new one through before `until`.
  void reset(Time until);

  // Breaks the connection under some of the messages that are sent before `until`.
  void reset_in_traffic(Time until);

  // Holds up everything, word of a closed connection too, without closing it.
  void stall(Time until);

  producer::Sender sender;  // Its key, if it has one.
  std::deque<Event> events;
  std::deque<std::string> inbox;

 private:
  friend class Network;

  // One direction of a connection.
  struct Pipe {
    std::deque<std::string> messages;
    Time last_due{};
    Time held_until{};
  };

  void connect();
  void disconnect();
  void lose_tail(Pipe& pipe);
  void carry(const std::shared_ptr<Pipe>& pipe, std::string bytes,
             std::function<void(std::string)> deliver);
  void arrive(std::shared_ptr<Pipe> pipe, Time due, std::function<void(std::string)> deliver);
  void tell(Event event);

  Network& network_;
  World& world_;
  std::string name_;
  Channel channel_;
  std::function<void()> wake_;
  bool open_ = true;
  bool connecting_ = false;
  producer::Route route_;  // Empty without a connection.
  std::deque<std::string> unsent_;
  std::shared_ptr<Pipe> up_ = std::make_shared<Pipe>();
  std::shared_ptr<Pipe> down_ = std::make_shared<Pipe>();
  Time blocked_until_{};
  Time stalled_until_{};
  Time fragile_until_{};
  int resets_left_ = 0;
};

// The producer's three ROUTERs, and every socket that connects to them.
class Network {
 public:
  struct Arrival {
    Channel channel;
    producer::Route route;
    std::string bytes;
    producer::Sender sender;
  };

  Network(World& world, Time latency) : world_(world), latency_(latency) {}

  // `wake` is called when there is something in `arrivals`.
  void bind(std::function<void()> wake);
  void unbind();

  // False if the producer can tell that the route is gone.
  bool send(const producer::Outgoing& message);

  std::vector<Arrival> arrivals;

 private:
  friend class Socket;

  World& world_;
  Time latency_;                // The most that an undisturbed message takes.
  std::function<void()> wake_;  // Empty while nothing is bound.
  std::uint64_t bindings_ = 0;
  std::uint64_t connections_ = 0;
  std::vector<Socket*> sockets_;
  std::map<producer::Route, Socket*> routes_;
};

}  // namespace drainq::simulation
