#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/os/files.h"

// Each consumer keeps a locked file in the temporary folder that says until when it may be taken
// for healthy. The lock dies with the process, and the time runs out when its loop stops turning.
// A file that was removed, or is in a private /tmp, is found among the consumer's open files.
namespace drainq::consumer {

class HealthFile {
 public:
  // If the file cannot be made it says so in the log, and the consumer works without.
  HealthFile(const std::string& connect, const std::string& name);

  void update(bool healthy);
  // For the next update. It is one printable line.
  void set_trouble(std::string_view trouble) { trouble_ = trouble; }

 private:
  std::optional<TemporaryFile> record_;
  std::string labels_;
  std::string trouble_;
};

// What is wrong, unless there is a consumer and every one is healthy. `connect` and `name`, if not
// empty, narrow it to the consumers that were started with them.
std::optional<std::string> find_health_problem(const std::string& connect, const std::string& name);

}  // namespace drainq::consumer
