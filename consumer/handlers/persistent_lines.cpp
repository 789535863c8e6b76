#include "consumer/handlers/persistent_lines.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "common/limits.h"
#include "common/text/json.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "consumer/handlers/handler.h"
#include "drainq/error.h"

namespace drainq::consumer {
namespace {

using Fields = std::vector<JsonField>;

constexpr std::array<std::string_view, 6> answer_members{"snooze",        "scope", "output",
                                                         "output_base64", "error", "retry"};
constexpr std::array<std::string_view, 4> note_members{"checkpoint", "checkpoint_base64",
                                                       "progress", "log"};

bool is_answer_member(const JsonField& field) {
  return std::ranges::count(answer_members, field.name) != 0;
}

bool is_note_member(const JsonField& field) {
  return std::ranges::count(note_members, field.name) != 0;
}

JsonField* find_member(Fields& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &JsonField::name);
  return found == fields.end() ? nullptr : &*found;
}

std::optional<std::string> take_member(Fields& fields, std::string_view name) {
  JsonField* field = find_member(fields, name);
  if (field == nullptr) return std::nullopt;
  return std::move(field->text);
}

// The member `name`, read as a payload is, or `name`_base64.
std::optional<std::string> take_bytes_member(Fields& fields, const std::string& name) {
  if (auto plain = take_member(fields, name)) return plain;
  if (const auto coded = take_member(fields, name + "_base64")) return from_base64(*coded);
  return std::nullopt;
}

// For a line that is not JSON: an answer that is cut short, has text in front of it, or is in
// Python's notation.
bool resembles_an_answer(std::string_view line) {
  const auto has = [&](std::string_view part) { return line.find(part) != std::string_view::npos; };
  const auto has_key = [&](std::string_view key) {
    return has(fmt::format(R"("{}":)", key)) || has(fmt::format("'{}':", key));
  };
  if (line.starts_with('{') && has(R"("id")")) return true;
  return has_key("id") && (has_key("output") || has_key("output_base64") || has_key("error"));
}

// The members of `line` with each NaN and Infinity, which Python writes, read as `stand_in`.
Fields parse_with_stand_in(std::string_view line, char stand_in) {
  std::string mended;
  bool quoted = false;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const std::string_view rest = line.substr(i);
    if (!quoted && (rest.starts_with("NaN") || rest.starts_with("Infinity"))) {
      mended += stand_in;
      i = line.find(rest[0] == 'N' ? 'N' : 'y', i + 1);
      continue;
    }
    mended += line[i];
    if (line[i] == '"') quoted = !quoted;
    if (line[i] == '\\' && rest.size() > 1) mended += line[++i];
  }
  return parse_json_record(mended);
}

// If such numbers are all that is wrong with the line, its job and the member can be named.
HandlerLine explain_unreadable(std::string_view line, std::string_view reason) {
  try {
    Fields fields = parse_with_stand_in(line, '1');
    const Fields others = parse_with_stand_in(line, '2');
    const auto odd =
        std::ranges::mismatch(fields, others, {}, &JsonField::text, &JsonField::text).in1;
    std::string fault =
        odd == fields.end()
            ? fmt::format("cannot be read ({})", reason)
            : fmt::format(R"(cannot be read, for its "{}" has NaN or Infinity, which JSON lacks)",
                          printable(odd->name, limits::name_bytes));
    return {.id = take_member(fields, "id"),
            .fault = std::move(fault),
            .meant_to_end = std::ranges::any_of(fields, is_answer_member)};
  } catch (const UsageError&) {
    return {.fault =
                fmt::format("cannot be read as one JSON object on a line of its own ({})", reason)};
  }
}

std::vector<std::string> remark_on(const Fields& fields) {
  std::vector<std::string> remarks;
  for (const JsonField& field : fields) {
    if (field.name == "retry" && field.text != "true" && field.text != "false") {
      remarks.emplace_back(R"(a "retry" that is neither true nor false, and counts as true)");
    } else if (field.name != "id" && field.name != "stopped" && !is_answer_member(field) &&
               !is_note_member(field)) {
      remarks.push_back(fmt::format(R"(the unknown member "{}", which is ignored)",
                                    printable(field.name, limits::name_bytes)));
    }
  }
  return remarks;
}

HandlerLine read_members(Fields fields) {
  HandlerLine said{.is_note = std::ranges::any_of(fields, is_note_member)};
  std::erase_if(fields, [](const JsonField& field) {
    return field.type == JsonField::Type::null && field.name != "output";
  });
  said.remarks = remark_on(fields);
  said.id = take_member(fields, "id");
  said.stopped = take_member(fields, "stopped") == "true";
  said.checkpoint = take_bytes_member(fields, "checkpoint");
  said.progress = take_member(fields, "progress");
  said.log = take_member(fields, "log");
  std::optional<std::string> output = take_bytes_member(fields, "output");
  if (const auto snooze = take_member(fields, "snooze")) {
    said.answer = snoozed(*snooze, take_member(fields, "scope").value_or("job"));
  } else if (const auto error = take_member(fields, "error")) {
    const bool for_good = take_member(fields, "retry") == "false";
    said.answer = ended(for_good ? wire::Run::FAILED_FOR_GOOD : wire::Run::FAILED, *error);
  } else if (output) {
    said.answer = succeeded(std::move(*output));
  }
  // Unlike a structured log line, which may have an "error" too.
  if (!said.id && said.answer && std::ranges::all_of(fields, is_answer_member)) {
    said.fault = R"(lacks the job's "id")";
  }
  return said;
}

void append_optional(std::string& out, std::string_view key, const std::string* bytes) {
  out += ',';
  if (bytes != nullptr) {
    append_json_bytes(out, key, *bytes);
  } else {
    out.append("\"").append(key).append("\":null");
  }
}

}  // namespace

void append_job_line(std::string& out, const Job& job, std::string_view queue) {
  fmt::format_to(std::back_inserter(out), R"({{"id":{},"queue":"{}","attempt":{},"lease":{},)",
                 job.id, queue, job.attempt, raw(job.lease));
  append_json_bytes(out, "payload", job.payload);
  const auto& [batch, group, max_attempts, tenant, traceparent, scheduled_at, with_results] =
      *job.labels;
  append_optional(out, "checkpoint", job.checkpoint ? &*job.checkpoint : nullptr);
  append_optional(out, "batch", batch.empty() ? nullptr : &batch);
  append_optional(out, "group", group.empty() ? nullptr : &group);
  append_optional(out, "tenant", tenant.empty() ? nullptr : &tenant);
  append_optional(out, "traceparent", traceparent.empty() ? nullptr : &traceparent);
  const std::string time = scheduled_at != 0 ? format_time(scheduled_at) : std::string{};
  append_optional(out, "scheduled_at", time.empty() ? nullptr : &time);
  append_optional(out, "results_file", with_results ? &job.results_file : nullptr);
  out += R"(,"max_attempts":)";
  out += max_attempts == 0 ? "null" : std::to_string(max_attempts);
  out += "}\n";
}

void append_stop_line(std::string& out, JobId job) {
  out += fmt::format("{{\"id\":{},\"stop\":true}}\n", job);
}

bool says_ready(std::string_view line) {
  try {
    Fields fields = parse_json_record(line);
    return take_member(fields, "ready") == "true";
  } catch (const UsageError&) {
    return false;
  }
}

HandlerLine read_handler_line(std::string_view line) {
  try {
    return read_members(parse_json_record(line));
  } catch (const UsageError& error) {
    return resembles_an_answer(line) ? explain_unreadable(line, error.what()) : HandlerLine{};
  }
}

}  // namespace drainq::consumer
