#include "consumer/handlers/persistent_process.h"

#include <poll.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "common/limits.h"
#include "common/log.h"
#include "common/text/json.h"
#include "common/text/text.h"
#include "common/text/time_text.h"

namespace drainq::consumer {
namespace {

// JSON may spend six bytes on one.
constexpr std::size_t answer_line_bytes = (6 * limits::output_bytes) + limits::mib;
constexpr std::size_t logged_line_bytes = 2 * limits::kib;
constexpr auto no_deadline = Child::Clock::time_point::max();

using Fields = std::vector<JsonField>;

JsonField* find_member(Fields& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &JsonField::name);
  return found == fields.end() ? nullptr : &*found;
}

// The member `name`, read as a payload is, or `name`_base64.
std::optional<std::string> take_bytes_member(Fields& fields, const std::string& name) {
  if (JsonField* plain = find_member(fields, name)) return std::move(plain->text);
  if (const JsonField* coded = find_member(fields, name + "_base64")) {
    return from_base64(coded->text);
  }
  return std::nullopt;
}

bool says_ready(std::string_view line) {
  try {
    Fields fields = parse_json_record(line);
    const JsonField* ready = find_member(fields, "ready");
    return ready != nullptr && ready->text == "true";
  } catch (const UsageError&) {
    return false;
  }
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

// Unlike a structured log line, which may have an "error" too.
bool has_only_answer_members(const Fields& fields) {
  constexpr std::array<std::string_view, 4> names{"output", "output_base64", "error", "retry"};
  return std::ranges::all_of(
      fields, [&](const JsonField& field) { return std::ranges::count(names, field.name) != 0; });
}

std::string job_line(const Job& job, std::string_view queue) {
  std::string line = fmt::format(R"({{"id":{},"queue":"{}","attempt":{},"lease":{},)", job.id,
                                 queue, job.attempt, raw(job.lease));
  append_json_bytes(line, "payload", job.payload);
  line += ',';
  if (job.checkpoint) {
    append_json_bytes(line, "checkpoint", *job.checkpoint);
  } else {
    line += R"("checkpoint":null)";
  }
  line += "}\n";
  return line;
}

}  // namespace

PersistentProcess::PersistentProcess(const Post& post, std::size_t slot, const Program& program,
                                     Guardian::Entry& entry)
    : post_(post),
      slot_(slot),
      child_(program, nullptr, std::array{"DRAINQ_QUEUE=" + post.queue_name}, entry) {}

void PersistentProcess::await_ready(std::chrono::milliseconds timeout,
                                    const std::stop_token& stop) {
  const std::stop_callback on_stop{stop, [this] { wakeup_.notify(); }};
  const auto deadline = Child::Clock::now() + timeout;
  while (!stop.stop_requested()) {
    pump(deadline, true);
    while (const auto line = next_line()) {
      if (says_ready(*line)) return log_errors();
      log_stray(*line);
    }
    if (ended_) throw Error("ended before it was ready: " + explain_end());
    if (line_too_long()) throw Error("printed an endless line before it was ready");
    if (Child::Clock::now() >= deadline) {
      throw Error(fmt::format(
          R"(did not print {{"ready":true}} within {} (--start-timeout); does it flush stdout?)",
          format_duration(timeout)));
    }
  }
}

wire::Run PersistentProcess::run(const Job& job, const std::stop_token& stop) {
  const std::stop_callback on_stop{stop, [this] { wakeup_.notify(); }};
  {
    const std::scoped_lock lock{errors_mutex_};
    errors_.clear();
  }
  request_ = job_line(job, post_.queue_name);
  child_.feed(request_, false);

  std::optional<wire::Run> run;
  while (!run && !ended_) {
    if (stop.stop_requested()) child_.terminate();
    pump(no_deadline, child_.terminating());
    while (!run) {
      const auto line = next_line();
      if (!line) break;
      run = interpret(*line, job.id);
    }
    if (!run && line_too_long()) {
      run = broken(fmt::format("printed a line that is over the limit of {} MiB",
                               answer_line_bytes / limits::mib));
    }
  }

  if (child_.terminating()) {
    proved_itself_ = true;
    if (!run || run->end() != wire::Run::SUCCEEDED) run = ended(wire::Run::INTERRUPTED);
  } else if (!run) {
    const bool unread = child_.input().unread_bytes() + child_.unsent_bytes() >= request_.size();
    run = unread ? ended(wire::Run::HANDED_BACK)
                 : ended(wire::Run::FAILED, "the handler died: " + explain_end());
  }
  if (ended_ || child_.terminating() || child_.unsent_bytes() > 0) usable_ = false;
  if (!usable_) child_.kill();

  log_errors();
  const std::scoped_lock lock{errors_mutex_};
  errors_.move_to(*run);
  return std::move(*run);
}

// A spoilt answer fails the attempt: were it only logged, the job would wait for ever for another.
std::optional<wire::Run> PersistentProcess::interpret(std::string_view line, JobId job) {
  const auto spoilt = [&](std::string_view fault) {
    return broken(
        fmt::format("gave an answer that {}: {}", fault, printable(line, limits::preview_bytes)));
  };
  Fields fields;
  bool is_note = false;
  std::optional<std::string> output;
  std::optional<std::string> checkpoint;
  try {
    fields = parse_json_record(line);
    is_note = std::ranges::any_of(fields, [](const JsonField& field) {
      return field.name == "progress" || field.name.starts_with("checkpoint");
    });
    std::erase_if(fields, [](const JsonField& field) {
      return field.type == JsonField::Type::null && field.name != "output";
    });
    output = take_bytes_member(fields, "output");
    checkpoint = take_bytes_member(fields, "checkpoint");
  } catch (const UsageError& error) {
    if (resembles_an_answer(line)) {
      return spoilt(
          fmt::format("cannot be read as one JSON object on a line of its own ({})", error.what()));
    }
  }
  const JsonField* id = find_member(fields, "id");
  const JsonField* error = find_member(fields, "error");
  JsonField* progress = find_member(fields, "progress");
  const bool answers = output || error != nullptr;
  const bool ours = id != nullptr && id->text == std::to_string(job);
  if (id != nullptr && answers && !ours) {
    return broken(fmt::format("answered with the wrong id: {} while it had job {}",
                              printable(id->text, limits::preview_bytes), job));
  }
  if (id == nullptr && answers && has_only_answer_members(fields)) {
    return spoilt(R"(lacks the job's "id")");
  }
  if (ours && !answers && !is_note) return spoilt(R"(has neither "output" nor "error")");
  if (!ours || !(answers || checkpoint || progress != nullptr)) {
    log_stray(line);
    return std::nullopt;
  }

  if (progress != nullptr) post_.host.progress(slot_, std::move(progress->text));
  if (checkpoint && checkpoint->size() > limits::checkpoint_bytes) {
    usable_ = false;
    return checkpoint_too_large();
  }
  if (checkpoint) post_.host.checkpoint(slot_, std::move(*checkpoint));
  if (!answers) return std::nullopt;

  proved_itself_ = true;
  if (error == nullptr) return succeeded(std::move(*output));
  const JsonField* retry = find_member(fields, "retry");
  const bool for_good = retry != nullptr && retry->text == "false";
  return ended(for_good ? wire::Run::FAILED_FOR_GOOD : wire::Run::FAILED, error->text);
}

wire::Run PersistentProcess::broken(std::string_view cause) {
  usable_ = false;
  log().warn("the handler of {} {}", post_.queue_name, cause);
  return ended(wire::Run::FAILED, fmt::format("the handler {}", cause));
}

void PersistentProcess::watch(const std::stop_token& stop) {
  const std::stop_callback on_stop{stop, [this] { watch_wakeup_.notify(); }};
  std::array<pollfd, 3> watched{{{child_.exit_fd(), POLLIN, 0},
                                 {child_.errors().read_end(), POLLIN, 0},
                                 {watch_wakeup_.fd(), POLLIN, 0}}};
  while (watched[0].revents == 0 && !stop.stop_requested()) {
    ::poll(watched.data(), watched.size(), -1);
    log_errors();
  }
}

std::string PersistentProcess::finish(Child::Clock::time_point deadline) {
  child_.feed({}, true);
  while (!ended_) {
    const bool late = Child::Clock::now() >= deadline || line_too_long();
    if (late) child_.kill();
    pump(late ? no_deadline : deadline, true);
    while (const auto line = next_line()) log_stray(*line);
  }
  return explain_end();
}

void PersistentProcess::pump(Child::Clock::time_point deadline, bool watch_errors) {
  const Child::Events events = child_.wait(wakeup_, deadline, watch_errors);
  ended_ = events.ended;
  lines_.erase(0, consumed_);
  searched_ -= std::exchange(consumed_, 0);
  if (events.output) child_.output().read_into(lines_);
  if (events.errors) log_errors();
}

std::optional<std::string_view> PersistentProcess::next_line() {
  const std::size_t end = lines_.find('\n', searched_);
  if (end == std::string::npos) {
    searched_ = lines_.size();
    return std::nullopt;
  }
  const std::string_view line = std::string_view{lines_}.substr(consumed_, end - consumed_);
  consumed_ = searched_ = end + 1;
  return line;
}

bool PersistentProcess::line_too_long() const {
  return lines_.size() - consumed_ > answer_line_bytes;
}

void PersistentProcess::log_stray(std::string_view line) const {
  if (line.find_first_not_of(" \t\r") == std::string_view::npos) return;
  log().warn("the handler of {} printed a line that is not an answer: {}", post_.queue_name,
             printable(line, logged_line_bytes));
}

void PersistentProcess::log_errors() {
  const std::scoped_lock lock{errors_mutex_};
  const std::size_t known = error_line_.size();
  child_.errors().read_into(error_line_);
  std::string_view rest = error_line_;
  errors_.append(rest.substr(known));
  for (;;) {
    const std::size_t end = rest.find('\n');
    if (end == std::string_view::npos && rest.size() <= logged_line_bytes) break;
    log().info("{}: {}", post_.queue_name, printable(rest.substr(0, end), logged_line_bytes));
    rest.remove_prefix(end == std::string_view::npos ? rest.size() : end + 1);
  }
  error_line_.erase(0, error_line_.size() - rest.size());
}

std::string PersistentProcess::explain_end() {
  log_errors();
  const std::scoped_lock lock{errors_mutex_};
  return errors_.explain(child_.describe_end());
}

}  // namespace drainq::consumer
