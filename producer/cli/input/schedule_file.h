#pragma once

#include <drainq/client.pb.h>

#include <filesystem>
#include <string>
#include <vector>

#include "common/job_option_table.h"
#include "common/text/toml_file.h"
#include "producer/format/schedule_fields.h"

namespace drainq::cli {

inline constexpr std::string_view schedule_heading = "[schedules.NAME]";

inline std::string schedule_value(std::string_view key, const toml::node& value) {
  if (const auto* const text = value.as_string()) return text->get();
  if (const auto* const number = value.as_integer()) return std::to_string(number->get());
  if (key == "payload") throw UsageError(R"(expected a string, such as "text" or '{"a":1}')");
  if (value.is_floating_point()) return fmt::format("{}", value.value_or(0.0));
  throw UsageError(fmt::format(
      "expected a string in quotes, or a number{}",
      value.is_table() ? R"(. A name with a dot needs quotes: [schedules."a.b"])" : ""));
}

inline wire::ScheduleSpec read_schedule_table(std::string_view name, const toml::node& table) {
  wire::ScheduleSpec spec;
  spec.set_name(std::string{name});
  each_member(table, schedule_heading, [&](std::string_view key, const toml::node& value) {
    if (key == "headers") {
      return each_member(value, R"({ locale = "de" })", [&](auto header, const toml::node& text) {
        add_header(*spec.mutable_options(), header, schedule_value(key, text));
      });
    }
    key == "payload" ? spec.set_payload(schedule_value(key, value))
                     : format::set_schedule_field(spec, key, schedule_value(key, value));
  });
  format::check_schedule(spec);
  return spec;
}

// The [schedules.NAME] tables of a TOML file, in the order of their names. Throws UsageError.
inline std::vector<wire::ScheduleSpec> read_schedule_file(const std::filesystem::path& file) {
  constexpr std::size_t most_mib = 64;
  const toml::table root = parse_toml(read_toml_text(file, most_mib), file.native());
  std::vector<wire::ScheduleSpec> specs;
  each_member(root, schedule_heading, [&](std::string_view key, const toml::node& tables) {
    if (key != "schedules") throw UsageError("unknown key; the file takes [schedules.NAME] tables");
    each_member(tables, schedule_heading, [&](std::string_view name, const toml::node& table) {
      specs.push_back(read_schedule_table(name, table));
    });
  });
  // A file that a template left empty must not prune everything.
  if (root.empty()) {
    throw UsageError(
        fmt::format("{} is empty: add [schedules.NAME] tables, or [schedules] for none",
                    printable(file.native())));
  }
  return specs;
}

}  // namespace drainq::cli
