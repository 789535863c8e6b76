#pragma once

#include <chrono>
#include <map>
#include <set>
#include <string>

#include "producer/core/jobs/jobs.h"
#include "producer/core/messages.h"
#include "producer/core/requests/waiters.h"
#include "producer/core/send_buffer.h"

namespace drainq::producer {

// What it takes to answer requests, on one opening of the store.
struct Answerer {
  const RequestKinds& kinds;
  Ledger& ledger;
  Jobs& jobs;
};

// The clients socket: requests from their arrival to their answer. They outlive a reload of the
// store, so a client that waits for results does not notice one.
//
// Changes are applied in the order of their arrival, as many as a turn has room for. A question is
// answered after the changes that came before it on its connection.
class Requests {
 public:
  Requests(SendBuffer& send_buffer, const Metrics& metrics)
      : send_buffer_(send_buffer), metrics_(metrics) {}

  // With no store that can be read there are no `kinds`, and this turn refuses it. Throws
  // UsageError.
  void add(Pending pending, const RequestKinds* kinds, ClockReading now);
  void hang_up(const Route& route);

  // A turn applies the changes before it dispatches, and answers the questions after.
  void apply_changes(const Answerer& with, std::string store_warning, ClockReading now);
  void answer(const Answerer& with, ClockReading now);

  // For a turn with no store that can be written. `with` is null if it cannot be read either. With
  // `may_make_room`, cancels and deletions are not refused until they have been tried.
  void answer_failing(const Answerer* with, const wire::Refusal& failure, bool may_make_room,
                      ClockReading now);
  // Applies those. Returns whether there were any.
  bool make_room(const Answerer& with, ClockReading now);
  [[nodiscard]] bool has_room_makers() const { return !room_makers_.empty(); }

  // The turn's answers are sent, or they are lost with its commit and must be given again.
  void confirm();
  void rewind();

  [[nodiscard]] std::chrono::milliseconds next_timeout(ClockReading now) const;

 private:
  void serve(const Answerer& with, PendingRequests& requests, ClockReading now);
  Progress respond(const Answerer& with, Pending& pending, const Budget& budget, ClockReading now);
  void send(const Pending& pending, wire::Reply& reply);

  SendBuffer& send_buffer_;
  const Metrics& metrics_;
  std::uint64_t arrivals_ = 0;
  std::size_t bytes_ = 0;  // Of the changes and the large questions that are not confirmed.
  PendingRequests changes_;
  PendingRequests questions_;
  PendingRequests room_makers_;
  Waiters waiters_;
  PendingRequests answered_;
  std::map<Route, std::uint64_t> behind_;  // Each one's first change that this turn has left.
  std::set<Route> resting_;  // Of those, the ones where that change waits only for time to pass.
  std::string store_ = "ok";
  std::string store_warning_;
};

// What a status and a health check say of a store with this failure.
std::string store_text(const wire::Refusal& failure);

}  // namespace drainq::producer
