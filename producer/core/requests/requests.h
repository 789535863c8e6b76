#pragma once

#include <chrono>
#include <list>
#include <optional>

#include "producer/core/engine.h"

namespace drainq::producer {

// The clients socket: requests from their arrival to their answer. They outlive an Engine, so a
// client that waits for results does not notice a reload of the store.
class Requests {
 public:
  Requests(Outbox& outbox, const Metrics& metrics) : outbox_(outbox), metrics_(metrics) {}

  // Throws UsageError.
  void add(Route route, wire::Request request, Moment now);

  // A turn applies the requests that change something before it dispatches, and answers the others
  // after. With a `failure`, `engine` can only be read, or is null.
  void apply_changes(Engine& engine, Moment now);
  void answer(Engine* engine, const std::optional<wire::Refusal>& failure, Moment now);

  void hang_up(const Route& route) {
    pending_.remove_if([&](const Pending& each) { return each.watch && each.route == route; });
  }

  // The turn's answers are sent, or they are lost with its commit and must be given again.
  void confirm();
  void rewind();

  [[nodiscard]] std::chrono::milliseconds patience(Moment now) const;

 private:
  // What a held request waits for: a job to become final or, without one, any change to a batch.
  struct Watch {
    JobId job = 0;
    BatchNumber batch = 0;
  };

  struct Pending {
    Route route;
    wire::Request request;
    std::chrono::milliseconds hold_until{};
    std::optional<Watch> watch;  // Absent when it is to be looked at.
    // Its batch's retries when it was first held, if few: a client is told of those at once.
    std::optional<std::uint64_t> retries_told;
    bool answered = false;
  };

  void serve(Engine& engine, Pending& pending, Moment now);
  static void respond(Engine& engine, Pending& pending, bool may_hold, wire::Reply& reply);
  static bool is_stirred(Engine& engine, const Pending& pending);
  void send(Pending& pending, wire::Reply& reply);

  Outbox& outbox_;
  const Metrics& metrics_;
  std::list<Pending> pending_;
  std::optional<wire::Refusal> failure_;
  std::size_t replied_bytes_ = 0;  // In this turn.
};

}  // namespace drainq::producer
