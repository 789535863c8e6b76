#include "consumer/handlers/step_lines.h"

#include <spdlog/fmt/fmt.h>

#include <array>
#include <string_view>
#include <utility>

#include "common/text/text.h"
#include "common/text/time_text.h"
#include "consumer/core/job.h"

namespace drainq::consumer {
namespace {

// Returns whether it is known.
bool read_step_member(JsonField& field, wire::StepCall& call) {
  wire::Step& step = *call.mutable_step();
  const std::string_view name = field.name;
  const bool on = field.text == "true";
  const auto store = [&](wire::Step::Status status) {
    call.set_action(wire::StepCall::STORE);
    if (step.status() != wire::Step::FAILED) step.set_status(status);
  };
  if (name == "step") {
    step.set_name(field.text);
  } else if (name == "done" || name == "done_base64") {
    store(wire::Step::DONE);
    step.set_result(name == "done" ? std::move(field.text) : from_base64(field.text));
  } else if (name == "failed") {
    store(wire::Step::FAILED);
    step.set_error(ended(wire::Run::FAILED, field.text).error());
  } else if (name == "drop" || name == "submitted") {
    if (on) call.set_action(wire::StepCall::DROP);
    if (on && name == "submitted") step.set_status(wire::Step::DONE);
  } else if (name == "undo") {
    step.set_undo(field.text);
  } else if (name == "undo_options_base64") {
    if (!step.mutable_undo_options()->ParseFromString(from_base64(field.text))) return false;
  } else if (name == "sleep" || name == "timeout") {
    if (name == "sleep") step.set_kind(wire::Step::SLEEP);
    call.set_timeout_ms(parse_duration(field.text).count());
  } else if (name == "signals" || name == "beside") {
    if (field.type != JsonField::Type::array) throw UsageError{"expected an array of names"};
    if (name == "signals") step.set_kind(wire::Step::SIGNAL);
    auto& names = name == "signals" ? *step.mutable_signals() : *call.mutable_beside();
    for (const JsonField& each : parse_json_array(field.text)) *names.Add() = each.text;
  } else if (name == "submit") {
    if (on) step.set_kind(wire::Step::SUBMIT);
  } else if (name == "children") {
    step.set_kind(wire::Step::CHILDREN);
    step.set_batch(field.text);
  } else if (name == "ahead") {
    if (on) call.set_ahead_from(0);
  } else if (name == "alone") {
    call.set_alone(on);
  } else {
    return name == "id";
  }
  return true;
}

// What the handler is told of a step that has ended, or of one that it is to run.
void append_outcome(std::string& out, const wire::Step& step, bool stored) {
  constexpr std::array<std::string_view, 5> words{"run", "", "done", "failed", "timed_out"};
  constexpr std::array<std::string_view, 5> kinds{"work", "sleep", "signal", "submit", "children"};
  append_json_string(out += R"("step":)", step.name());
  out.append(R"(,"status":")").append(words.at(step.status())) += '"';
  if (stored && step.kind() != wire::Step::WORK) {
    out.append(R"(,"kind":")").append(kinds.at(step.kind())) += '"';
  }
  if (step.has_result()) append_json_bytes(out += ',', "result", step.result());
  if (!step.error().empty()) append_json_string(out += R"(,"error":)", step.error());
  if (!step.signal().empty()) append_json_string(out += R"(,"signal":)", step.signal());
  if (!step.batch().empty()) append_json_string(out += R"(,"batch":)", step.batch());
  if (step.job() != 0) out += fmt::format(R"(,"job":{})", step.job());
}

}  // namespace

StepLine read_step_line(std::vector<JsonField>& fields) {
  StepLine said;
  for (JsonField& field : fields) {
    if (field.type == JsonField::Type::null) continue;
    try {
      if (!read_step_member(field, said.call)) throw UsageError{"a step's line has no such member"};
    } catch (const UsageError& error) {
      said.fault =
          fmt::format(R"("{}": {})", printable(field.name, limits::name_bytes), error.what());
    }
  }
  return said;
}

void append_step_line(std::string& out, JobId job, const wire::StepAnswer& answer) {
  out.append(R"({"id":)").append(fmt::format_int{job}.c_str()) += ',';
  if (answer.suspend() || answer.has_refusal()) {
    append_json_string(out += R"("step":)", answer.step().name());
    out += answer.suspend()                                       ? R"(,"status":"suspend")"
           : answer.refusal().reason() == wire::Refusal::CONFLICT ? R"(,"status":"stop")"
                                                                  : R"(,"status":"refused")";
    if (answer.has_refusal()) append_json_string(out += R"(,"error":)", answer.refusal().message());
  } else {
    append_outcome(out, answer.step(), false);
  }
  if (!answer.key().empty()) append_json_string(out += R"(,"key":)", answer.key());
  for (const wire::Step& step : answer.ahead()) {
    out += &step == &answer.ahead(0) ? R"(,"ahead":[{)" : ",{";
    append_outcome(out, step, true);
    out += '}';
  }
  out += answer.ahead().empty() ? "}\n" : "]}\n";
}

}  // namespace drainq::consumer
