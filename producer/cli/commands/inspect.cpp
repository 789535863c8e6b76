#include "producer/cli/commands/inspect.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "common/exit_code.h"
#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/cli/output/table.h"
#include "producer/cli/output/wording.h"
#include "producer/format/json_output.h"

namespace drainq::cli {
namespace {

template <class Number>
std::string ms_text(Number milliseconds) {
  return format_duration(std::chrono::milliseconds{milliseconds});
}

void print_queues(std::string& out, const wire::StatusReport& report) {
  if (report.queues().empty()) {
    out += "No queues yet: `drainq submit QUEUE PAYLOAD` makes one.\n";
    return;
  }
  Table table{
      {"QUEUE", "WAITING", "RUNNING", "SUCCEEDED", "FAILED", "CANCELLED", "OLDEST", "LIMITS"}};
  for (const auto& queue : report.queues()) {
    const auto& counts = queue.counts();
    table.add({queue.name(), std::to_string(counts.waiting()), std::to_string(counts.running()),
               std::to_string(counts.succeeded()), std::to_string(counts.failed()),
               std::to_string(counts.cancelled()),
               queue.has_oldest_waiting_ms() ? ms_text(queue.oldest_waiting_ms()) : "-",
               describe_limits(queue)});
  }
  table.print(out);
}

void print_consumers(std::string& out, const wire::StatusReport& report) {
  if (report.consumers().empty()) {
    out += "No consumers are connected.\n";
    return;
  }
  Table table{{"CONSUMER", "SLOTS", "RUNNING", "STATE", "QUEUES"}};
  for (const auto& consumer : report.consumers()) {
    std::string queues;
    for (const auto& queue : consumer.queues()) queues.append(queues.empty() ? "" : ", ") += queue;
    table.add({printable(consumer.name()), std::to_string(consumer.slots()),
               std::to_string(consumer.running()), consumer.draining() ? "draining" : "active",
               queues});
  }
  table.print(out);
}

void print_status(std::string& out, const wire::StatusReport& report) {
  if (report.store() == "standby") {
    out += "This producer is a standby: ask the active one, or give --connect both addresses.\n";
    return;
  }
  // A store that fails has no consumers, and no queues if it cannot be read: that is not emptiness.
  const bool failing = report.store() != "ok";
  if (failing) {
    out += fmt::format("The store is failing: {}\n", printable(report.store()));
    if (report.queues().empty()) return;
    out += '\n';
  }
  for (const auto& batch : report.batches()) {
    out += fmt::format("Batch {} on queue {}: {}{}{}\n\n", batch.name(), batch.queue(),
                       describe_counts(batch.counts()),
                       batch.sealed() ? "" : "; its input is still open",
                       batch.stopped() ? "; stopped by --max-failures" : "");
  }
  print_queues(out, report);
  if (!failing) print_consumers(out += '\n', report);
  std::string reasons;
  for (const auto& queue : report.queues()) {
    if (queue.blocked_by() == wire::BLOCKER_NONE) continue;
    reasons += fmt::format("Blocked: {}\n", explain_blocker(queue.blocked_by(), queue.name()));
  }
  if (!reasons.empty()) out += '\n' + reasons;
}

// Shows text that may be long and have many lines, each line in a row of its own.
void add_text(Table& table, std::string label, std::string_view text) {
  constexpr std::size_t shown_bytes = 4 * limits::kib;
  for (auto rest = text.substr(0, shown_bytes); !rest.empty();) {
    const auto line = rest.substr(0, rest.find('\n'));
    table.add({std::exchange(label, {}), printable(line)});
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  if (text.size() > shown_bytes) {
    table.add({"", fmt::format("... ({} bytes in all; --json has them)", text.size())});
  }
}

void add_options(Table& table, const wire::JobOptions& options) {
  if (options.priority() != 0) table.add({"priority", std::to_string(options.priority())});
  if (options.job_timeout_ms() != 0) table.add({"job timeout", ms_text(options.job_timeout_ms())});
  add_text(table, "group", options.group());
  add_text(table, "idempotency key", options.idempotency_key());
}

void print_runs(std::string& out, const wire::Job& job) {
  Table table{{"ATTEMPT", "END", "CONSUMER", "STARTED", "TOOK", "ERROR"}};
  const auto add = [&](const wire::Run& run) {
    const bool started = run.started_at() != 0;
    table.add(
        {std::to_string(run.attempt()), std::string{client::name_of(run.end())},
         run.consumer().empty() ? "-" : printable(run.consumer()),
         started ? format_time(run.started_at()) : "-",
         started ? ms_text(std::max<std::int64_t>(run.finished_at() - run.started_at(), 0)) : "-",
         printable(run.error())});
  };
  const bool ran_last = !job.outcome().consumer().empty();
  for (const auto& run : job.runs()) add(run);
  if (ran_last) add(job.outcome());
  if (ran_last || !job.runs().empty()) table.print(out += '\n');
}

void print_job(std::string& out, const wire::Job& job) {
  const auto& options = job.options();
  const auto& outcome = job.outcome();
  Table table{{"job", std::to_string(job.id())}};
  table.add({"state", std::string{client::name_of(job.state())}});
  if (job.blocked_by() != wire::BLOCKER_NONE) {
    table.add({"blocked", explain_blocker(job.blocked_by(), job.queue())});
  }
  table.add({"queue", job.queue()});
  table.add({"batch", fmt::format("{}, index {}", job.batch(), job.index())});
  table.add({"attempts",
             fmt::format("{} of {}", job.attempts(),
                         options.has_attempts() ? options.attempts() : limits::default_attempts)});
  if (job.crashes() != 0) table.add({"crashes", std::to_string(job.crashes())});
  add_options(table, options);
  table.add({"submitted", format_time(job.submitted_at())});
  if (job.due_at() != 0) table.add({"due", format_time(job.due_at())});
  if (outcome.finished_at() != 0) table.add({"finished", format_time(outcome.finished_at())});
  add_text(table, "consumer", job.consumer());
  add_text(table, "progress", job.progress());
  if (job.has_checkpoint_bytes())
    table.add({"checkpoint", count_of(job.checkpoint_bytes(), "byte")});
  add_text(table, "payload", job.payload());
  add_text(table, "output", outcome.output());
  add_text(table, "error", outcome.error());
  add_text(table, outcome.stderr_cut() ? "stderr (cut)" : "stderr", outcome.stderr_tail());
  table.print(out);
  print_runs(out, job);
}

}  // namespace

int status(client::Connection& connection, Console& console, const std::string& batch, bool json) {
  if (!batch.empty()) check_name("batch", batch);
  wire::Request request;
  request.mutable_status()->set_batch(batch);
  const auto reply = connection.call(std::move(request));
  if (json) {
    client::append_json(console.out(), reply.status());
    console.out() += '\n';
  } else {
    print_status(console.out(), reply.status());
  }
  return exit_code::done;
}

int show(client::Connection& connection, Console& console, std::uint64_t id, bool json) {
  wire::Request request;
  request.mutable_show()->set_id(id);
  const auto reply = connection.call(std::move(request));
  if (json) {
    client::append_json(console.out(), reply.job(), {.payload = true, .details = true});
    console.out() += '\n';
  } else {
    print_job(console.out(), reply.job());
  }
  return exit_code::done;
}

}  // namespace drainq::cli
