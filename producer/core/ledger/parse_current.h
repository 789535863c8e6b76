#pragma once

#include <spdlog/fmt/fmt.h>

#include <string_view>

#include "common/net/parse.h"
#include "producer/core/ledger/refused.h"

namespace drainq::producer {

// Throws UsageError, but not before it has called `look`.
template <class Message, class Look>
void parse_current(std::string_view bytes, Message& message, const Look& look) {
  const bool parsed = parse_frame(bytes, message);
  look();
  if (message.version() != wire::VERSION_CURRENT && (parsed || message.version() != 0)) {
    throw Refused{wire::Refusal::WRONG_VERSION,
                  fmt::format("the producer speaks protocol version {}, not {}: upgrade the older "
                              "of the two",
                              static_cast<int>(wire::VERSION_CURRENT), message.version())};
  }
  if (!parsed) throw UsageError{"the message is not of drainq's protocol for this socket"};
}

}  // namespace drainq::producer
