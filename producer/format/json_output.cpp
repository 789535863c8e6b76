#include "producer/format/json_output.h"

#include <drainq/answers.pb.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cstdint>

#include "common/job_option_table.h"
#include "common/limits.h"
#include "common/text/json.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/format/json_object.h"

namespace drainq::format {
namespace {

using google::protobuf::Message;

double as_seconds(std::uint64_t milliseconds) { return static_cast<double>(milliseconds) / 1000; }

void add_run(JsonObject& object, const wire::Run& run) {
  object.bytes_if_any("error", run.error());
  if (run.exit_code() != 0) object.value("exit_code", run.exit_code());
  object.bytes_if_any("stderr", run.stderr_tail());
  if (run.stderr_cut()) object.value("stderr_cut", true);
  object.bytes_if_any("consumer", run.consumer());
  object.bytes_if_any("release", run.release());
  object.time_if_any("started_at", run.started_at());
  object.time_if_any("finished_at", run.finished_at());
}

void append_run(std::string& out, const wire::Run& run) {
  JsonObject object{out};
  object.value("attempt", run.attempt());
  object.text("end", name_of(run.end()));
  add_run(object, run);
}

// In the form that a job record takes, durations in seconds.
void append_options(std::string& out, wire::JobOptions options) {
  // These two are always there.
  if (!options.has_attempts()) options.set_attempts(limits::default_attempts);
  options.set_priority(options.priority());

  JsonObject object{out};
  for (const auto& option : job_options) {
    if (!option.field.has(options)) continue;
    const auto value = option.field.get(options);
    switch (option.kind_in(options)) {
      case JobOption::Kind::attempts:
      case JobOption::Kind::number:
        object.value(option.name, value.number);
        break;
      case JobOption::Kind::duration:
        object.value(option.name, as_seconds(value.number));
        break;
      case JobOption::Kind::time:
        object.text(option.name, format_time(value.number));
        break;
      case JobOption::Kind::yes_no:
        object.value(option.name, value.number != 0);
        break;
      case JobOption::Kind::jobs:
      case JobOption::Kind::batches:
        object.array(option.name, option.items(options), [&](const std::string& item) {
          option.kind == JobOption::Kind::jobs ? void(out += item) : append_json_string(out, item);
        });
        break;
      case JobOption::Kind::headers:
        append_headers(object.key(option.name), options.headers());
        break;
      default:
        object.bytes(option.name, value.text);
        break;
    }
  }
  object.bytes_if_any("schedule", options.schedule());
  object.time_if_any("scheduled_at", options.scheduled_at());
}

template <class Number>
void append_number(std::string& out, const JsonMember& member, Number number) {
  if (member.form == JsonMember::Form::plain) {
    out += fmt::format_int{number}.c_str();
  } else if (member.form == JsonMember::Form::time) {
    append_json_string(out, format_time(number));
  } else if (member.form == JsonMember::Form::seconds) {
    out += fmt::to_string(as_seconds(number));
  } else if (const auto width = member.field->options().GetExtension(wire::json_hex)) {
    out += fmt::format(R"("{:0{}x}")", number, width);
  } else {
    out += fmt::format(R"("{}")", number);
  }
}

void append_value(std::string& out, const Message& message, const JsonMember& member,
                  const JobFields& jobs) {
  using Field = google::protobuf::FieldDescriptor;
  const auto& from = *message.GetReflection();
  switch (const Field* const field = member.field; field->cpp_type()) {
    case Field::CPPTYPE_MESSAGE:
      return append_json(out, from.GetMessage(message, field), jobs);
    case Field::CPPTYPE_STRING:
      return append_json_string(out, from.GetString(message, field));
    case Field::CPPTYPE_ENUM:
      return append_json_string(out, word_among(member.words, from.GetEnumValue(message, field)));
    case Field::CPPTYPE_BOOL:
      out += from.GetBool(message, field) ? "true" : "false";
      return;
    case Field::CPPTYPE_DOUBLE:
      out += fmt::to_string(from.GetDouble(message, field));
      return;
    case Field::CPPTYPE_FLOAT:
      out += fmt::to_string(from.GetFloat(message, field));
      return;
    case Field::CPPTYPE_INT32:
      return append_number(out, member, from.GetInt32(message, field));
    case Field::CPPTYPE_INT64:
      return append_number(out, member, from.GetInt64(message, field));
    case Field::CPPTYPE_UINT32:
      return append_number(out, member, from.GetUInt32(message, field));
    case Field::CPPTYPE_UINT64:
      return append_number(out, member, from.GetUInt64(message, field));
  }
}

// A repeated field must have messages or strings.
void add_member(JsonObject& object, const Message& outer, const JsonMember& member,
                const JobFields& jobs) {
  const Message* message = &outer;
  for (const auto* flat : member.within) {
    message = &message->GetReflection()->GetMessage(*message, flat);
  }
  const auto& from = *message->GetReflection();
  const auto* const field = member.field;
  if ((member.is(wire::Json::IF_ANY) || member.is(wire::Json::OR_NULL)) &&
      (field->is_repeated() ? from.FieldSize(*message, field) == 0
                            : !from.HasField(*message, field))) {
    if (member.is(wire::Json::OR_NULL)) object.key(member.key) += "null";
  } else if (member.form == JsonMember::Form::bytes) {
    object.bytes(member.key, from.GetString(*message, field));
  } else if (!field->is_repeated()) {
    append_value(object.key(member.key), *message, member, jobs);
  } else {
    std::string& out = object.key(member.key) += '[';
    for (int index = 0, count = from.FieldSize(*message, field); index < count; ++index) {
      if (index > 0) out += ',';
      member.form == JsonMember::Form::object
          ? append_json(out, from.GetRepeatedMessage(*message, field, index), jobs)
          : append_json_string(out, from.GetRepeatedString(*message, field, index));
    }
    out += ']';
  }
}

void add_members(JsonObject& object, const Message& message, const JobFields& jobs) {
  for (const JsonMember& member : json_members(*message.GetDescriptor())) {
    if (!member.is(wire::Json::BY_HAND)) add_member(object, message, member, jobs);
  }
  if (const auto* queue = dynamic_cast<const wire::Queue*>(&message)) {
    object.text("breaker", queue->breaker_open() ? "open" : queue->breaker() ? "closed" : "off");
  } else if (const auto* schedule = dynamic_cast<const wire::Schedule*>(&message)) {
    const wire::ScheduleSpec& spec = schedule->spec();
    object.text("tz", spec.tz().empty() ? "UTC" : spec.tz());
    object.bytes(schedule->payload_cut() ? "payload_start" : "payload", spec.payload());
  }
}

}  // namespace

std::string_view word_among(const std::vector<std::string>& words, int number) {
  if (static_cast<std::size_t>(number) >= words.size() || words[number].empty()) return "unknown";
  return words[number];
}

int number_among(const std::vector<std::string>& words, std::string_view what,
                 std::string_view word) {
  const auto found = std::ranges::find(words, word);
  if (found != words.end() && !word.empty()) return static_cast<int>(found - words.begin());
  std::vector<std::string> others{words.begin(), words.end() - 1};
  std::erase(others, "");
  throw UsageError{fmt::format("{} is {} or {}, not '{}'", what, fmt::join(others, ", "),
                               words.back(), printable(word, limits::name_bytes))};
}

void append_json(std::string& out, const Message& message, const JobFields& jobs) {
  if (const auto* job = dynamic_cast<const wire::Job*>(&message)) {
    append_json(out, *job, jobs);
  } else if (const auto* run = dynamic_cast<const wire::Run*>(&message)) {
    append_run(out, *run);
  } else if (const auto* options = dynamic_cast<const wire::JobOptions*>(&message)) {
    append_options(out, *options);
  } else {
    JsonObject object{out};
    add_members(object, message, jobs);
  }
}

// This runs for each job of a list or of a batch's results, so only the details use reflection.
void append_json(std::string& out, const wire::Job& job, const JobFields& fields) {
  JsonObject object{out};
  object.value("id", job.id());
  object.text("batch", fields.batch != nullptr ? fields.batch->name() : job.batch());
  object.value("index", job.index());
  object.text("queue", fields.batch != nullptr ? fields.batch->queue() : job.queue());
  object.text("state", name_of(job.state()));
  object.value("attempts", job.attempts());
  if (is_final(job.state())) {
    if (fields.output) {
      object.bytes(job.output_cut() ? "output_start" : "output", job.outcome().output());
    }
    add_run(object, job.outcome());
  } else {
    object.bytes_if_any("consumer", job.consumer());
    object.bytes_if_any("release", job.release());
    object.bytes_if_any("progress", job.progress());
    object.time_if_any("due_at", job.due_at());
    if (job.state() == wire::STATE_RUNNING) object.value("prefetched", job.prefetched());
    object.time_if_any("started_at", job.started_at());
    if (job.has_last_run()) append_run(object.key("last_run"), job.last_run());
  }
  object.time_if_any("submitted_at", job.submitted_at());
  if (fields.payload) object.bytes(job.payload_cut() ? "payload_start" : "payload", job.payload());
  if (fields.details || job.has_options()) append_options(object.key("options"), job.options());
  if (!fields.details) return;
  for (const JsonMember& member : json_members(*wire::Job::descriptor())) {
    if (member.is(wire::Json::DETAIL)) add_member(object, job, member, fields);
  }
}

void append_json(std::string& out, const wire::Schedule& schedule, std::string_view change) {
  JsonObject object{out};
  add_members(object, schedule, {});
  if (!change.empty()) object.text("change", change);
}

void append_json(std::string& out, const wire::Delete& request, const wire::Deletion& deletion) {
  answer::Deletion told;
  told.set_queue(request.queue());
  told.set_batch(request.batch());
  const wire::Counts& counts = *told.mutable_counts() = deletion.counts();
  told.set_jobs(counts.waiting() + counts.running() + counts.succeeded() + counts.failed() +
                counts.cancelled());
  told.set_dry_run(request.action() == wire::Delete::COUNT);
  told.set_complete(deletion.complete());
  append_json(out, told);
}

}  // namespace drainq::format
