#pragma once

#include <cstddef>
#include <map>
#include <memory>

#include "producer/core/parts.h"

namespace drainq::producer {

// The jobs that one turn leases to one session, and the messages that carry them.
class Shipment : public UsesParts {
 public:
  Shipment(Parts& parts, Session& session) : UsesParts(parts), session_(session) {}

  // Starts a ready job, and counts it against the session's credit.
  void add(Job job);
  void send();

 private:
  Lease& lease_for(Job job);
  wire::Lease& entry_for(Job job, const Lease& lease);

  Session& session_;
  std::map<std::pair<const Chunk*, const Queue*>, Lease*> leases_;

  std::unique_ptr<Arena> arena_;  // These are of the message that is being filled.
  wire::ToConsumer* message_ = nullptr;
  wire::Lease* entry_ = nullptr;
  std::size_t bytes_ = 0;
  Job previous_;
};

}  // namespace drainq::producer
