#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drainq/consumer.h"

namespace drainq::consumer {

struct QueueConfig {
  std::string name;
  std::optional<HandlerCommand> command;  // None: echo.
  std::string origin;                     // Its file and line, for messages.
};

struct Config {
  ConsumerOptions options;
  std::string log_level = "info";
  std::string log_format = "text";
  std::vector<QueueConfig> queues;
};

// Reads a consumer.toml. Throws UsageError, which names the line.
Config load_config(const std::filesystem::path& file);
Config parse_config(std::string_view text, const std::string& file_name);

// A duration, or "inf" for none.
std::optional<std::chrono::milliseconds> parse_grace(std::string_view text);

std::uint64_t parse_job_count(std::string_view text);

// 2GB counts in thousands; 2GiB, 2Gi and 2G count in 1,024s.
std::uint64_t parse_size(std::string_view text);

}  // namespace drainq::consumer
