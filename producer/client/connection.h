#pragma once

#include <drainq/client.h>
#include <drainq/client.pb.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>
#include <zmq.hpp>

#include "common/net/address.h"
#include "common/net/credentials.h"
#include "common/net/link.h"
#include "common/pinned.h"
#include "producer/client/request.h"

namespace drainq::client {

// The producer knows no such job, batch or queue.
class NotFound : public UsageError {
 public:
  using UsageError::UsageError;
};

// The producer does not admit this client's key or its version.
class Rejected : public UnavailableError {
 public:
  using UnavailableError::UnavailableError;
};

// How long a client lets the producer hold a request. Short, so that a silent producer is noticed.
inline constexpr std::uint32_t hold_ms = 1000;

struct ConnectionOptions {
  std::vector<Address> addresses;
  std::optional<Credentials> credentials;
  std::chrono::milliseconds connect_timeout = std::chrono::seconds{30};
  std::function<void(const std::string&)> notice;  // Told of an absent producer, and of its return.
  int interrupt_fd = -1;                           // While it is readable, waits throw Interrupted.
};

// Parses the addresses and loads the credentials. Throws UsageError.
ConnectionOptions resolve(const ClientOptions& options, int interrupt_fd = -1);

// Requests to whichever producer is active. Unanswered ones are sent again, in their order, on
// every new connection.
class Connection : Pinned {
  struct Exchange {
    wire::Request request;
    std::shared_ptr<wire::Reply> reply;
    unsigned sends = 0;
  };

 public:
  // One request, from send() until it is destroyed. It must not outlive its Connection.
  class Call {
   public:
    // Null until the reply is here. Throws for a refusal: NotFound, UsageError or UnavailableError.
    [[nodiscard]] std::shared_ptr<wire::Reply> reply() const;

    // Waits for the reply.
    [[nodiscard]] wire::Reply& await() const;

    // Forgets the reply, whether it is here or still to come, and asks again.
    void repeat() const;

    [[nodiscard]] const wire::Request& request() const { return exchange().request; }

    // Whether it may have been applied once before the time that was answered.
    [[nodiscard]] bool was_resent() const { return exchange().sends > 1; }

   private:
    friend Connection;
    struct Forget {
      std::uint64_t key;
      void operator()(Connection* connection) const { connection->exchanges_.erase(key); }
    };

    Call(Connection& connection, std::uint64_t key) : connection_(&connection, Forget{key}) {}
    [[nodiscard]] Exchange& exchange() const {
      return connection_->exchanges_.at(connection_.get_deleter().key);
    }

    std::unique_ptr<Connection, Forget> connection_;
  };

  explicit Connection(ConnectionOptions options);
  ~Connection();

  // Does not wait. It takes a wire::Request or only its body, and sets the version and the id.
  [[nodiscard]] Call send(wire::Request request);
  [[nodiscard]] Call send(auto body) { return send(request_of(std::move(body))); }

  // Sends and waits. It throws what Call::reply() and wait() throw.
  wire::Reply call(auto question) { return std::move(send(std::move(question)).await()); }

  // Waits until something happens, one of `fds` is readable or `timeout` has passed. Throws
  // Interrupted, or UnavailableError once it has waited `connect_timeout` for a producer in all.
  void wait(std::chrono::milliseconds timeout = std::chrono::seconds{1},
            std::span<const int> fds = {});

 private:
  using Clock = std::chrono::steady_clock;

  void transmit(Exchange& exchange);
  void read_replies();
  void read_events();
  void judge_absence();
  void drop_link(const std::string& trouble);
  [[nodiscard]] bool is_waiting() const;
  [[nodiscard]] Clock::duration allowed_silence() const;

  ConnectionOptions options_;
  std::shared_ptr<zmq::context_t> context_;
  std::optional<Link> link_;
  std::size_t address_ = 0;
  bool connected_ = false;
  Clock::time_point next_attempt_;

  std::map<std::uint64_t, Exchange> exchanges_;  // In the order of send().
  std::uint64_t last_id_ = 0;

  // Both count only time spent in wait(), so a caller that is slow to come back blames nobody.
  Clock::duration silent_{};
  Clock::duration absent_{};
  std::size_t coming_bytes_ = 0;
  unsigned rebuilds_ = 0;
  std::vector<std::string> troubles_;  // The latest at each address.
  bool noticed_ = false;
};

}  // namespace drainq::client
