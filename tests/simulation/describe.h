#pragma once

#include <string>
#include <string_view>

#include "producer/core/core.h"
#include "tests/simulation/world.h"

namespace drainq::simulation {

template <class Message>
Message parsed(std::string_view bytes) {
  Message message;
  require(message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
          "a message does not parse");
  return message;
}

// One line for a trace.
std::string describe(const producer::Incoming& message);
std::string describe(const producer::Outgoing& message);

}  // namespace drainq::simulation
