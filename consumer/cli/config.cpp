#include "consumer/cli/config.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <map>
#include <utility>

#include "common/limits.h"
#include "common/net/address.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "common/text/toml_file.h"

namespace drainq::consumer {
namespace {

constexpr std::string_view queue_heading = "[queues.NAME]";

template <class Value>
Value toml_value(const toml::node& node, const char* expected) {
  const auto value = node.value_exact<Value>();
  if (!value) throw UsageError(fmt::format("expected {}", expected));
  return *value;
}

std::string toml_text(const toml::node& node) {
  auto text = toml_value<std::string>(node, "a string in quotes");
  if (text.find('\0') != std::string::npos) throw UsageError("a NUL cannot be part of it");
  return text;
}

bool toml_flag(const toml::node& node) { return toml_value<bool>(node, "true or false"); }

unsigned toml_slots(const toml::node& node) {
  const auto slots = toml_value<std::int64_t>(node, "a whole number");
  if (slots < 1 || slots > limits::slots) {
    throw UsageError(fmt::format("expected a number from 1 to {}", limits::slots));
  }
  return static_cast<unsigned>(slots);
}

int toml_descriptor(const toml::node& node) {
  return static_cast<int>(toml_value<std::int64_t>(node, "a descriptor's number"));
}

std::string toml_duration(const toml::node& node) {
  if (node.is_number()) return fmt::format("{}", node.value_or(-1.0));
  return toml_value<std::string>(node, R"(a duration, such as "30s")");
}

std::string toml_amount(const toml::node& node) {
  return node.is_integer() ? std::to_string(node.value_or(std::int64_t{0})) : toml_text(node);
}

std::string toml_addresses(const toml::node& node) {
  std::string text = toml_text(node);
  parse_addresses(text);
  return text;
}

std::vector<std::string> toml_command(const toml::node& node) {
  if (!node.is_array() || !node.is_homogeneous(toml::node_type::string)) {
    throw UsageError(R"(expected a list of strings, such as ["./resize.sh", "{}"])");
  }
  std::vector<std::string> words;
  for (const toml::node& word : *node.as_array()) words.push_back(toml_text(word));
  return words;
}

template <class Target>
struct TomlKey {
  std::string_view name;
  void (*read)(Target& to, const toml::node& value);
};

// `hint` follows the list of keys, in the complaint about one that is not among them.
template <class Keys, class Target>
void read_key(const Keys& keys, Target& target, std::string_view name, const toml::node& value,
              std::string_view hint) {
  std::string known;
  for (const TomlKey<Target>& key : keys) {
    if (key.name == name) return key.read(target, value);
    known.append(known.empty() ? "" : ", ").append(key.name);
  }
  throw UsageError(fmt::format("unknown key; the keys here are {}{}", known, hint));
}

struct QueueTable : HandlerCommand {
  bool echo = false;
};

constexpr auto queue_keys = std::to_array<TomlKey<QueueTable>>({
    {"command", [](auto& to, auto& value) { to.arguments = toml_command(value); }},
    {"persistent", [](auto& to, auto& value) { to.persistent = toml_flag(value); }},
    {"channel", [](auto& to, auto& value) { to.channel = toml_flag(value); }},
    {"per_process", [](auto& to, auto& value) { to.per_process = toml_slots(value); }},
    {"start_timeout",
     [](auto& to, auto& value) { to.start_timeout = parse_duration(toml_duration(value)); }},
    {"literal_braces", [](auto& to, auto& value) { to.literal_braces = toml_flag(value); }},
    {"slots", [](auto& to, auto& value) { to.slots = toml_slots(value); }},
    {"max_jobs", [](auto& to, auto& value) { to.max_jobs = parse_job_count(toml_amount(value)); }},
    {"max_memory", [](auto& to, auto& value) { to.max_memory = parse_size(toml_amount(value)); }},
    {"on_demand", [](auto& to, auto& value) { to.on_demand = toml_flag(value); }},
    {"own_log", [](auto& to, auto& value) { to.own_log = toml_flag(value); }},
    {"fork_server", [](auto& to, auto& value) { to.fork_server = toml_descriptor(value); }},
    {"echo", [](auto& to, auto& value) { to.echo = toml_flag(value); }},
});

QueueConfig read_queue_table(std::string_view name, const toml::node& table) {
  parse_queue_list(name);
  QueueTable given;
  each_member(table, queue_heading, [&](std::string_view key, const toml::node& value) {
    read_key(queue_keys, given, key, value,
             value.is_table() ? R"(. A name with a dot needs quotes: [queues."a.b"])" : "");
  });
  if (given.echo != given.arguments.empty()) {
    throw UsageError("a queue needs either a command or echo = true");
  }
  if (given.echo && given.slots != 0) throw UsageError("slots of its own are for a command");
  return {.name = std::string{name},
          .command = given.echo ? std::nullopt : std::optional<HandlerCommand>{given},
          .origin = toml_place(table.source())};
}

// In the file's order, which is that of their processes' numbers.
void read_queue_tables(Config& config, const toml::node& tables) {
  std::multimap<toml::source_index, QueueConfig> by_line;
  each_member(tables, queue_heading, [&](std::string_view name, const toml::node& table) {
    by_line.emplace(table.source().begin.line, read_queue_table(name, table));
  });
  for (auto& [line, queue] : by_line) config.queues.push_back(std::move(queue));
}

constexpr auto file_keys = std::to_array<TomlKey<Config>>({
    {"connect", [](auto& to, auto& value) { to.options.connect = toml_addresses(value); }},
    {"jobs_address",
     [](auto& to, auto& value) { to.options.jobs_address = toml_addresses(value); }},
    {"results_address",
     [](auto& to, auto& value) { to.options.results_address = toml_addresses(value); }},
    {"credentials", [](auto& to, auto& value) { to.options.credentials = toml_text(value); }},
    {"name", [](auto& to, auto& value) { to.options.name = toml_text(value); }},
    {"release", [](auto& to, auto& value) { to.options.release = toml_text(value); }},
    {"slots", [](auto& to, auto& value) { to.options.slots = toml_slots(value); }},
    {"grace", [](auto& to, auto& value) { to.options.grace = parse_grace(toml_duration(value)); }},
    {"log_level", [](auto& to, auto& value) { to.log_level = toml_text(value); }},
    {"log_format", [](auto& to, auto& value) { to.log_format = toml_text(value); }},
    {"queues", read_queue_tables},
});

}  // namespace

Config load_config(const std::filesystem::path& file) {
  return parse_config(read_toml_text(file, 1), file);
}

Config parse_config(std::string_view text, const std::string& file_name) {
  const toml::table root = parse_toml(text, file_name);
  Config config;
  each_member(root, queue_heading, [&](std::string_view key, const toml::node& value) {
    read_key(file_keys, config, key, value, ", as in [queues.NAME]");
  });
  if (config.queues.empty()) {
    throw UsageError(fmt::format("{} names no queue: add a [queues.NAME] table with a command",
                                 printable(file_name)));
  }
  return config;
}

std::optional<std::chrono::milliseconds> parse_grace(std::string_view text) {
  if (text == "inf") return std::nullopt;
  return parse_duration(text);
}

std::uint64_t parse_job_count(std::string_view text) {
  text = trim(text);
  std::uint64_t count = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr == end && count > 0) return count;
  throw UsageError(fmt::format("'{}' is not a whole number from 1", printable(text)));
}

std::uint64_t parse_size(std::string_view text) {
  text = trim(text);
  double bytes = 0;
  const char* const end = text.data() + text.size();
  std::string unit{trim({std::from_chars(text.data(), end, bytes).ptr, end})};
  std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto power = std::string_view{"kmgt"}.find(unit.empty() ? '-' : unit.front());
  if (power != std::string_view::npos) {
    unit.erase(0, 1);
    bytes *= std::pow(unit == "b" ? 1000 : 1024, power + 1);
    if (unit.starts_with('i')) unit.erase(0, 1);
  }
  // Celery counts in KiB and others in MiB, so a small number with no unit is surely a mistake.
  if ((unit.empty() || unit == "b") && bytes >= limits::mib && bytes < 0x1p62) {
    return static_cast<std::uint64_t>(bytes);
  }
  throw UsageError(
      fmt::format("'{}' is not a size from 1MiB, such as 500MB or 2GiB", printable(text)));
}

}  // namespace drainq::consumer
