#pragma once

#include <string>

#include "drainq/error.h"
#include "drainq/job.pb.h"

namespace drainq::producer {

// Thrown before a message has changed anything, and answered with a Refusal. Any other UsageError
// is answered as INVALID.
class Refused : public UsageError {
 public:
  Refused(wire::Refusal::Reason reason, const std::string& message)
      : UsageError(message), reason_(reason) {}

  [[nodiscard]] wire::Refusal::Reason reason() const { return reason_; }

 private:
  wire::Refusal::Reason reason_;
};

inline wire::Refusal refusal(wire::Refusal::Reason reason, const std::string& message) {
  wire::Refusal out;
  out.set_reason(reason);
  out.set_message(message);
  return out;
}

inline wire::Refusal refusal(const UsageError& error) {
  const auto* refused = dynamic_cast<const Refused*>(&error);
  return refusal(refused != nullptr ? refused->reason() : wire::Refusal::INVALID, error.what());
}

}  // namespace drainq::producer
