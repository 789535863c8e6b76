#pragma once

#include <cstddef>
#include <map>
#include <string>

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
  [[nodiscard]] bool continues_entry(Job job, const Lease& lease) const;
  void begin_entry(Job job, const Lease& lease);
  void end_entry();

  Session& session_;
  std::map<std::pair<const Chunk*, const Queue*>, Lease*> leases_;

  // The message that is being filled. It is written as bytes, or each payload would be allocated.
  std::string push_;
  wire::Lease entry_;        // Its last, without the payloads.
  std::string entry_bytes_;  // With them. It is not in `push_` yet.
  Job previous_;
};

}  // namespace drainq::producer
