#include "consumer/handlers/persistent_lines.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "common/limits.h"
#include "common/text/json.h"
#include "common/text/text.h"
#include "consumer/handlers/handler.h"
#include "consumer/handlers/labels.h"
#include "drainq/error.h"

namespace drainq::consumer {
namespace {

using Fields = std::vector<JsonField>;

constexpr std::array<std::string_view, 6> answer_members{"snooze",        "scope", "output",
                                                         "output_base64", "error", "retry"};
constexpr std::array<std::string_view, 4> note_members{"checkpoint", "checkpoint_base64",
                                                       "progress", "log"};

constexpr std::size_t most_written_members = 100;

constexpr std::string_view empty_error =
    R"(the handler gave an empty "error" and no "output"; a success needs one, if only "")";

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

// What Go, Java and Rust write for a field that was not set.
bool is_blank(const JsonField& field) {
  if (field.type == JsonField::Type::string) return field.text.empty();
  return field.text == "null" || field.text == "false" || field.text == "0" || field.text == "0.0";
}

// A handler that writes one struct for every line has all its fields on each. This leaves those
// that the line is about.
void drop_unused_members(Fields& fields) {
  using Type = JsonField::Type;
  const auto has = [&](std::string_view name) { return find_member(fields, name) != nullptr; };
  const auto has_value = [&](std::string_view name) {
    return has(name) && find_member(fields, name)->type != Type::null;
  };
  const auto is_filled = [&](std::string_view name) {
    return has(name) && !is_blank(*find_member(fields, name));
  };
  const bool has_output = has_value("output") || has_value("output_base64");
  const bool has_outcome = has_output || has("output") || has("error");
  const bool has_bytes = is_filled("output_base64");
  const bool has_notes = std::ranges::count_if(fields, is_note_member) > 1;
  const bool has_answer = std::ranges::any_of(fields, is_answer_member);
  const bool is_no_outcome = is_filled("stopped");

  std::erase_if(fields, [&](const JsonField& field) {
    if (!is_blank(field)) return false;
    const bool is_text = field.type == Type::string;
    const bool is_null = field.type == Type::null;
    if (field.name == "output") return (is_text || is_null) && (is_no_outcome || has_bytes);
    if (is_null) return true;
    if (field.name == "output_base64") return is_no_outcome;
    // With no output, an empty error may be the message of an exception.
    if (field.name == "error") return !is_text || has_output || is_no_outcome;
    if (field.name == "snooze") return has_outcome;
    if (is_note_member(field)) return has_notes || has_answer;
    return field.name != "id" && field.name != "retry";
  });
}

std::vector<std::string> remark_on(const Fields& fields) {
  std::vector<std::string> remarks;
  for (const JsonField& field : fields) {
    if (field.name == "retry" && field.text != "true" && field.text != "false") {
      remarks.emplace_back(R"(a "retry" that is neither true nor false, and counts as true)");
    } else if (field.name != "id" && field.name != "stopped" && field.name != "retire" &&
               field.name != "more_time" && !is_answer_member(field) && !is_note_member(field)) {
      remarks.push_back(fmt::format(R"(the unknown member "{}", which is ignored)",
                                    printable(field.name, limits::name_bytes)));
    }
  }
  return remarks;
}

HandlerLine read_members(Fields fields) {
  const auto is_other = [](const JsonField& field) {
    return (is_answer_member(field) || is_note_member(field)) &&
           field.type != JsonField::Type::null;
  };
  if (const JsonField* step = find_member(fields, "step");
      step != nullptr && step->type == JsonField::Type::string && !step->text.empty() &&
      find_member(fields, "id") != nullptr && std::ranges::none_of(fields, is_other)) {
    return {.id = take_member(fields, "id"), .step = read_step_line(fields)};
  }
  HandlerLine said{.is_note = std::ranges::any_of(fields, is_note_member),
                   .meant_to_end = std::ranges::any_of(fields, is_answer_member)};
  drop_unused_members(fields);
  said.remarks = remark_on(fields);
  said.id = take_member(fields, "id");
  said.stopped = take_member(fields, "stopped") == "true";
  said.retire = take_member(fields, "retire") == "true";
  said.more_time = take_member(fields, "more_time") == "true";
  said.progress = take_member(fields, "progress");
  said.log = take_member(fields, "log");
  std::optional<std::string> output;
  try {
    said.checkpoint = take_bytes_member(fields, "checkpoint");
    output = take_bytes_member(fields, "output");
  } catch (const UsageError& error) {
    if (said.id) said.fault = fmt::format("cannot be read ({})", error.what());
    return said;
  }
  if (const auto snooze = take_member(fields, "snooze")) {
    said.answer = snoozed(*snooze, take_member(fields, "scope").value_or("job"));
    if (const auto why = take_member(fields, "error"); why && said.answer->error().empty()) {
      said.answer->set_error(ended(wire::Run::SNOOZED, *why).error());
    }
  } else if (const auto error = take_member(fields, "error")) {
    const bool for_good = take_member(fields, "retry") == "false";
    said.answer = ended(for_good ? wire::Run::FAILED_FOR_GOOD : wire::Run::FAILED,
                        error->empty() ? empty_error : *error);
  } else if (output) {
    said.answer = succeeded(std::move(*output));
  }
  // Unlike a structured log line, which may have an "error" too.
  if (!said.id && said.answer && std::ranges::all_of(fields, is_answer_member)) {
    said.fault = R"(lacks the job's "id")";
  }
  return said;
}

struct WrittenMember {
  std::string_view whole;
  std::string_view value;
};

// Finds the members of `object` by its quotation marks and brackets alone. There are none unless it
// closes just where it ends, since it may otherwise hide another job's answer.
std::vector<WrittenMember> split_members(std::string_view object) {
  std::vector<WrittenMember> members;
  std::size_t depth = 0;
  std::size_t start = 1;
  std::size_t value = 1;
  bool quoted = false;
  for (std::size_t at = 0; at < object.size() && members.size() < most_written_members; ++at) {
    const char c = object[at];
    if (c == '"') quoted = !quoted;
    if (quoted) {
      if (c == '\\') ++at;
      continue;
    }
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
    if (depth == 1 && c == ':' && value == start) value = at + 1;
    if (depth == 0 || (depth == 1 && c == ',')) {
      members.push_back({object.substr(start, at - start), trim(object.substr(value, at - value))});
      start = value = at + 1;
    }
    if (depth == 0) return start == object.size() ? members : std::vector<WrittenMember>{};
  }
  return {};
}

// Only people read these, so their text as it was written will do.
bool may_be_garbled(std::string_view name) {
  return name == "error" || name == "log" || name == "progress";
}

// Reads each member by itself, so that the fault is put down to one job, and to one member.
HandlerLine read_damaged(std::string_view line, std::string_view reason) {
  line = trim(line);
  Fields fields;
  std::string fault;
  bool garbled = false;
  for (auto [whole, value] : split_members(line.substr(std::min(line.find('{'), line.size())))) {
    try {
      std::ranges::move(parse_json_record(fmt::format("{{{}}}", whole)),
                        std::back_inserter(fields));
    } catch (const UsageError& error) {
      const std::string_view key = trim(whole.substr(0, whole.find(':')));
      const std::string name{key.size() < 2 ? key : key.substr(1, key.size() - 2)};
      if (value.size() >= 2 && value.starts_with('"')) value = value.substr(1, value.size() - 2);
      fields.push_back({name, JsonField::Type::string, std::string{value}});
      const auto* const invalid = dynamic_cast<const InvalidJson*>(&error);
      if (may_be_garbled(name)) {
        garbled = true;
      } else if (!key.starts_with('"')) {
        fields.pop_back();
        fault = fmt::format("cannot be read ({})", reason);
      } else {
        fault = fmt::format(R"(cannot be read, for its "{}" {} {})",
                            printable(name, limits::name_bytes),
                            invalid != nullptr ? "has" : "is refused:",
                            invalid != nullptr ? invalid->flaw() : error.what());
      }
    }
  }
  if (fault.empty() && garbled && line.starts_with('{')) return read_members(std::move(fields));
  if (fault.empty()) {
    fault = fmt::format("cannot be read as one JSON object on a line of its own ({})", reason);
  }
  return {.id = take_member(fields, "id"),
          .is_note = std::ranges::any_of(fields, is_note_member),
          .meant_to_end = std::ranges::any_of(fields, is_answer_member),
          .fault = std::move(fault)};
}

}  // namespace

void append_job_line(std::string& out, const Job& job, std::string_view queue) {
  fmt::format_to(std::back_inserter(out), R"({{"id":{},"queue":"{}","attempt":{},"lease":{},)",
                 job.id, queue, job.attempt, raw(job.lease));
  append_json_bytes(out, "payload", job.payload);
  if (job.checkpoint) {
    append_json_bytes(out += ',', "checkpoint", *job.checkpoint);
  } else {
    out += R"(,"checkpoint":null)";
  }
  append_labels(out, job);
  if (job.timeout.count() > 0) out += fmt::format(R"(,"job_timeout_ms":{})", job.timeout.count());
  out += "}\n";
}

void append_stop_line(std::string& out, JobId job, StopCause cause) {
  const char* const reason = cause == StopCause::timeout ? "timeout"
                             : cause == StopCause::drain ? "drain"
                                                         : "cancel";
  out += fmt::format(R"({{"id":{},"stop":true,"reason":"{}"}})", job, reason) + '\n';
}

bool says(std::string_view line, std::string_view member) {
  try {
    Fields fields = parse_json_record(line);
    return take_member(fields, member) == "true";
  } catch (const UsageError&) {
    return false;
  }
}

HandlerLine read_handler_line(std::string_view line) {
  try {
    return read_members(parse_json_record(line));
  } catch (const UsageError& error) {
    return resembles_an_answer(line) ? read_damaged(line, error.what()) : HandlerLine{};
  }
}

}  // namespace drainq::consumer
