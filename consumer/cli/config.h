#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "drainq/consumer.h"

namespace drainq::consumer {

struct QueueConfig : HandlerCommand {
  bool echo = false;  // In place of a command.
  std::string name;
  std::string origin;  // Its file and line, for messages.
};

struct Config : ConsumerOptions {
  std::string log_level = "info";
  std::string log_format = "text";
  std::vector<QueueConfig> queues;
};

// An option of drainq-consumer. Its key in consumer.toml, its flag and its variable all come from
// its row in one table.
struct Option {
  // What the file may have for it. An amount is a number or a string.
  enum class Kind : std::uint8_t { yes_no, number, amount, duration, addresses, text };

  struct Field {
    bool of_queue;  // Else it is the consumer's, and at the top of the file.
    void (*set)(Config&, QueueConfig&, std::string_view text);  // Throws UsageError.
  };

  std::string_view key;  // The flag has dashes for underscores, and the variable is DRAINQ_KEY.
  Kind kind;
  Field field;
  std::string_view value_name;
  std::string_view help;  // Empty if only the file can have it.
};

extern const std::span<const Option> all_options;

// Reads a consumer.toml. Throws UsageError, which names the line.
Config load_config(const std::filesystem::path& file);
Config parse_config(std::string_view content, const std::string& file_name);

// 2GB counts in thousands; 2GiB, 2Gi and 2G count in 1,024s.
std::uint64_t parse_size(std::string_view given);

}  // namespace drainq::consumer
