#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "drainq/consumer.h"

namespace drainq::consumer {

inline constexpr std::string_view payload_placeholder = "{}";

// A handler's command, checked and looked up once.
struct Program {
  // Throws UsageError.
  explicit Program(HandlerCommand handler_command);

  [[nodiscard]] bool takes_payload_as_argument() const;

  HandlerCommand command;
  std::string path;
  std::vector<std::string> environment;  // Ours, less the credentials and what describes a job.
};

}  // namespace drainq::consumer
