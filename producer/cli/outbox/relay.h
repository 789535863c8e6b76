#pragma once

#include <chrono>
#include <string>

#include "common/os/signals.h"
#include "producer/client/connection.h"

namespace drainq::cli {

struct RelayOptions {
  std::string database;
  std::chrono::milliseconds poll_interval{20};
};

// Turns the outbox's rows into jobs until a signal comes, and waits out any absence of the database
// or the producer. Throws if there is no outbox at the start, or the producer rejects the key.
void relay_outbox(const RelayOptions& options, client::Connection& connection, Signals& signals);

}  // namespace drainq::cli
