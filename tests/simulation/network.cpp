#include "tests/simulation/network.h"

#include <algorithm>
#include <utility>

namespace drainq::simulation {

Socket::Socket(Network& network, std::string name, Channel channel, std::function<void()> wake)
    : network_(network),
      world_(network.world_),
      name_(std::move(name)),
      channel_(channel),
      wake_(std::move(wake)) {
  network_.sockets_.push_back(this);
  connect();
}

void Socket::send(std::string bytes) {
  if (route_.empty()) {
    unsent_.push_back(std::move(bytes));
    return;
  }
  carry(up_, std::move(bytes), [this, route = route_, binding = network_.bindings_](auto message) {
    if (binding != network_.bindings_) return;
    network_.arrivals.push_back({channel_, route, std::move(message), sender});
    network_.wake_();
  });
}

void Socket::rebuild() {
  world_.trace("{} is rebuilt", name_);
  close();
  open_ = true;
  connect();
}

void Socket::close() {
  open_ = false;
  disconnect();
  down_->messages.clear();
  down_ = std::make_shared<Pipe>();
  unsent_.clear();
  events.clear();
  inbox.clear();
}

void Socket::reset(Time until) {
  world_.trace("FAULT {} is reset until {}", name_, until.count());
  blocked_until_ = std::max(blocked_until_, until);
  disconnect();
}

void Socket::reset_in_traffic(Time until) {
  fragile_until_ = std::max(fragile_until_, until);
  resets_left_ = 200;  // Each brings resends, and those more resets, until it looks like a spin.
}

void Socket::stall(Time until) {
  world_.trace("FAULT {} stalls until {}", name_, until.count());
  stalled_until_ = std::max(stalled_until_, until);
}

void Socket::connect() {
  if (!open_ || connecting_ || !route_.empty()) return;
  connecting_ = true;
  const Time earliest = std::max({world_.now(), blocked_until_, stalled_until_});
  world_.at(earliest + world_.between(1ms, 3 * network_.latency_), [this] {
    connecting_ = false;
    if (!open_ || !network_.wake_) return;
    if (world_.now() < std::max(blocked_until_, stalled_until_)) {
      connect();
      return;
    }
    route_ = fmt::format("{}#{}", name_, ++network_.connections_);
    network_.routes_[route_] = this;
    tell(Event::connected);
    for (auto& bytes : std::exchange(unsent_, {})) send(std::move(bytes));
  });
}

// Of the messages on their way up, the first still arrive on the old route, perhaps after newer
// ones. The next are lost, and the last had not left the DEALER, and go out on the next connection.
void Socket::disconnect() {
  if (route_.empty()) return;
  while (!up_->messages.empty() && world_.chance(30)) {
    unsent_.push_front(std::move(up_->messages.back()));
    up_->messages.pop_back();
  }
  lose_tail(*up_);
  if (world_.chance(60)) up_->held_until = world_.now() + world_.between(0ms, longest_straggle);
  up_ = std::make_shared<Pipe>();

  const auto old = std::exchange(down_, std::make_shared<Pipe>());
  lose_tail(*old);
  std::ranges::move(std::exchange(old->messages, {}), std::back_inserter(inbox));

  world_.at(stalled_until_,
            [this, route = std::exchange(route_, {})] { network_.routes_.erase(route); });
  tell(Event::disconnected);
  connect();
}

void Socket::lose_tail(Pipe& pipe) {
  while (!pipe.messages.empty() && world_.chance(55)) pipe.messages.pop_back();
}

void Socket::carry(const std::shared_ptr<Pipe>& pipe, std::string bytes,
                   std::function<void(std::string)> deliver) {
  pipe->messages.push_back(std::move(bytes));
  pipe->last_due = std::max(pipe->last_due, world_.now() + world_.between(1ms, network_.latency_));
  arrive(pipe, pipe->last_due, std::move(deliver));
  if (world_.now() < fragile_until_ && resets_left_ > 0 && world_.chance(60)) {
    --resets_left_;
    world_.after(world_.between(0ms, network_.latency_ / 2), [this] { reset(world_.now()); });
  }
}

void Socket::arrive(std::shared_ptr<Pipe> pipe, Time due,
                    std::function<void(std::string)> deliver) {
  world_.at(due, [this, pipe = std::move(pipe), deliver = std::move(deliver)]() mutable {
    if (pipe->messages.empty()) return;
    if (const Time until = std::max(stalled_until_, pipe->held_until); world_.now() < until) {
      const Time later = until + world_.between(0ms, network_.latency_);
      arrive(std::move(pipe), later, std::move(deliver));
      return;
    }
    std::string bytes = std::move(pipe->messages.front());
    pipe->messages.pop_front();
    deliver(std::move(bytes));
  });
}

void Socket::tell(Event event) {
  if (!open_) return;
  world_.trace("{} is {}", name_, event == Event::connected ? "connected" : "disconnected");
  events.push_back(event);
  wake_();
}

void Network::bind(std::function<void()> wake) {
  wake_ = std::move(wake);
  for (Socket* socket : sockets_) socket->connect();
}

void Network::unbind() {
  wake_ = nullptr;
  ++bindings_;
  arrivals.clear();
  routes_.clear();
  for (Socket* socket : sockets_) socket->disconnect();
}

bool Network::send(const producer::Outgoing& message) {
  const auto found = routes_.find(message.route);
  if (found == routes_.end()) return false;
  Socket* socket = found->second;
  require(socket->channel_ == message.channel, "a message for {} is on another socket",
          message.route);
  if (socket->route_ == message.route) {
    socket->carry(socket->down_, message.bytes, [socket](std::string bytes) {
      socket->inbox.push_back(std::move(bytes));
      socket->wake_();
    });
  }
  return true;
}

}  // namespace drainq::simulation
