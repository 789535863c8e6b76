#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "consumer/handlers/fork_server.h"
#include "drainq/consumer.h"

namespace drainq::consumer {

inline constexpr std::string_view payload_placeholder = "{}";

// A handler's command, checked and looked up once.
struct Program {
  // Throws UsageError.
  explicit Program(HandlerCommand handler_command);

  [[nodiscard]] bool takes_payload_as_argument() const;

  // What DRAINQ_FD is in a process with a channel.
  [[nodiscard]] int channel_descriptor() const;

  // Throw UsageError if the files that it had at first have gone or been spoilt. The second is the
  // quick part of the first.
  void check_files() const;
  void check_script() const;

  HandlerCommand command;
  std::string path;
  std::string script;                       // As in `python3 SCRIPT`, or empty.
  std::vector<std::string> environment;     // Ours, less the credentials and what describes a job.
  std::shared_ptr<ForkServer> fork_server;  // Or null.
};

}  // namespace drainq::consumer
