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
#include "common/sequences.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "common/text/toml_file.h"

namespace drainq::consumer {
namespace {

using enum Option::Kind;

constexpr std::string_view queue_heading = "[queues.NAME]";

// ---- The options

std::string_view as_given(std::string_view given) { return given; }

bool is_true(std::string_view given) { return given == "true"; }

unsigned parse_slots(std::string_view given) {
  given = trim(given);
  const auto slots = read_number<unsigned>(given.substr(given.starts_with('+') ? 1 : 0));
  if (slots >= 1U && slots <= limits::slots) return *slots;
  throw UsageError(fmt::format("expected a number from 1 to {}", limits::slots));
}

int parse_descriptor(std::string_view given) {
  if (const auto descriptor = read_number<int>(given)) return *descriptor;
  throw UsageError("expected a descriptor's number");
}

std::optional<std::chrono::milliseconds> parse_grace(std::string_view given) {
  if (given == "inf") return std::nullopt;
  return parse_duration(given);
}

std::uint64_t parse_job_count(std::string_view given) {
  if (const auto count = read_number<std::uint64_t>(trim(given)); count > 0U) return *count;
  throw UsageError(fmt::format("'{}' is not a whole number from 1", printable(trim(given))));
}

template <auto Member, auto Parse = as_given>
constexpr Option::Field of_consumer{
    false, [](Config& to, QueueConfig&, std::string_view given) { to.*Member = Parse(given); }};

template <auto Member, auto Parse = is_true>
constexpr Option::Field of_queue{
    true, [](Config&, QueueConfig& to, std::string_view given) { to.*Member = Parse(given); }};

constexpr auto option_rows = std::to_array<Option>({
    {"slots", number, of_consumer<&Config::slots, parse_slots>, "N",
     "Jobs at a time [the usable CPUs; with --persistent, what one process takes]"},
    {"grace", duration, of_consumer<&Config::grace, parse_grace>, "DURATION",
     "How long running jobs may go on in a drain, or inf [25s]"},
    {"name", text, of_consumer<&Config::name>, "NAME", "A label for status [the host's name]"},
    {"release", text, of_consumer<&Config::release>, "LABEL",
     "A label for the code; a new one gets few jobs until it is proven"},
    {"persistent", yes_no, of_queue<&QueueConfig::persistent>, "",
     "Keep COMMAND running, and speak JSON lines with it"},
    {"channel", yes_no, of_queue<&QueueConfig::channel>, "",
     "Speak on the socket in DRAINQ_FD, not on its stdin and stdout"},
    {"per_process", number, of_queue<&QueueConfig::per_process, parse_slots>, "N",
     "Give each persistent process up to N jobs at a time"},
    {"start_timeout", duration, of_queue<&QueueConfig::start_timeout, parse_duration>, "DURATION",
     "How long a persistent handler may take to be ready [5m]"},
    {"max_jobs", amount, of_queue<&QueueConfig::max_jobs, parse_job_count>, "N",
     "Replace a persistent process after so many jobs"},
    {"max_memory", amount, of_queue<&QueueConfig::max_memory, parse_size>, "SIZE",
     "Replace a persistent process that has more resident memory, as in 2GiB"},
    {"literal_braces", yes_no, of_queue<&QueueConfig::literal_braces>, "",
     "Allow {} inside a longer argument, as plain text"},
    {"echo", yes_no, of_queue<&QueueConfig::echo>, "",
     "Return each payload, in place of a COMMAND"},
    {"slots", number, of_queue<&QueueConfig::slots, parse_slots>},
    {"on_demand", yes_no, of_queue<&QueueConfig::on_demand>},
    {"own_log", yes_no, of_queue<&QueueConfig::own_log>},
    {"fork_server", number, of_queue<&QueueConfig::fork_server, parse_descriptor>},
    {"connect", addresses, of_consumer<&Config::connect>, "HOST:PORT",
     "The producer; several, with commas, for standbys [127.0.0.1:7750]"},
    {"jobs_address", addresses, of_consumer<&Config::jobs_address>, "HOST:PORT",
     "In place of PORT+1, behind a port mapping"},
    {"results_address", addresses, of_consumer<&Config::results_address>, "HOST:PORT",
     "In place of PORT+2"},
    {"credentials", text, of_consumer<&Config::credentials>, "FILE",
     "consumer.key from `drainq keygen`"},
    {"log_level", text, of_consumer<&Config::log_level>, "LEVEL",
     "trace, debug, info, warn, error or off [info]"},
    {"log_format", text, of_consumer<&Config::log_format>, "FORMAT", "text or json [text]"},
});

// ---- The file

template <class Value>
Value toml_value(const toml::node& node, const char* expected) {
  const auto value = node.value_exact<Value>();
  if (!value) throw UsageError(fmt::format("expected {}", expected));
  return *value;
}

std::string toml_string(const toml::node& node) {
  auto string = toml_value<std::string>(node, "a string in quotes");
  if (string.find('\0') != std::string::npos) throw UsageError("a NUL cannot be part of it");
  return string;
}

// The value as a command line would have it.
std::string as_typed(const toml::node& node, Option::Kind kind) {
  if (kind == yes_no) return toml_value<bool>(node, "true or false") ? "true" : "false";
  if (kind == number || (kind == amount && node.is_integer())) {
    return std::to_string(toml_value<std::int64_t>(node, "a whole number"));
  }
  if (kind == duration && node.is_number()) return fmt::format("{}", node.value_or(-1.0));
  if (kind == duration) return toml_value<std::string>(node, R"(a duration, such as "30s")");
  if (kind == addresses) parse_addresses(toml_string(node));
  return toml_string(node);
}

// Of a key in a queue's table, or at the top.
const Option& find_option(std::string_view key, bool in_queue, const toml::node& value) {
  std::string known = in_queue ? "command" : "";
  for (const Option& option : option_rows) {
    if (option.field.of_queue != in_queue) continue;
    if (option.key == key) return option;
    add_clause(known, option.key);
  }
  if (!in_queue) add_clause(known, "queues, as in [queues.NAME]");
  if (in_queue && value.is_table()) known += R"(. A name with a dot needs quotes: [queues."a.b"])";
  throw UsageError("unknown key; the keys here are " + known);
}

QueueConfig read_queue_table(Config& config, std::string_view name, const toml::node& table) {
  parse_queue_list(name);
  QueueConfig queue{.name = std::string{name}, .origin = toml_place(table.source())};
  each_member(table, queue_heading, [&](std::string_view key, const toml::node& value) {
    if (key != "command") {
      const Option& option = find_option(key, true, value);
      return option.field.set(config, queue, as_typed(value, option.kind));
    }
    if (!value.is_array() || !value.is_homogeneous(toml::node_type::string)) {
      throw UsageError(R"(expected a list of strings, such as ["./resize.sh", "{}"])");
    }
    queue.arguments = mapped(*value.as_array(), toml_string);
  });
  if (queue.echo != queue.arguments.empty()) {
    throw UsageError("a queue needs either a command or echo = true");
  }
  if (queue.echo && queue.slots != 0) throw UsageError("slots of its own are for a command");
  return queue;
}

// In the file's order, which is that of their processes' numbers.
void read_queue_tables(Config& config, const toml::node& tables) {
  std::multimap<toml::source_index, QueueConfig> by_line;
  each_member(tables, queue_heading, [&](std::string_view name, const toml::node& table) {
    by_line.emplace(table.source().begin.line, read_queue_table(config, name, table));
  });
  for (auto& [line, queue] : by_line) config.queues.push_back(std::move(queue));
}

}  // namespace

constinit const std::span<const Option> all_options = option_rows;

Config load_config(const std::filesystem::path& file) {
  return parse_config(read_toml_text(file, 1), file);
}

Config parse_config(std::string_view content, const std::string& file_name) {
  const toml::table root = parse_toml(content, file_name);
  Config config;
  each_member(root, queue_heading, [&](std::string_view key, const toml::node& value) {
    if (key == "queues") return read_queue_tables(config, value);
    const Option& option = find_option(key, false, value);
    QueueConfig none;
    option.field.set(config, none, as_typed(value, option.kind));
  });
  if (config.queues.empty()) {
    throw UsageError(fmt::format("{} names no queue: add a [queues.NAME] table with a command",
                                 printable(file_name)));
  }
  return config;
}

std::uint64_t parse_size(std::string_view given) {
  given = trim(given);
  double bytes = 0;
  const char* const end = given.data() + given.size();
  std::string unit{trim({std::from_chars(given.data(), end, bytes).ptr, end})};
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
      fmt::format("'{}' is not a size from 1MiB, such as 500MB or 2GiB", printable(given)));
}

}  // namespace drainq::consumer
