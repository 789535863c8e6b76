#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <string>

#include "common/limits.h"
#include "common/text/text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/output/table.h"
#include "producer/cli/output/wording.h"

namespace drainq::cli {
namespace {

void print_queues(std::string& out, const wire::StatusReport& report) {
  if (report.queues().empty()) {
    out += "No queues yet: `drainq submit QUEUE PAYLOAD` makes one.\n";
    return;
  }
  Table table{
      {"QUEUE", "WAITING", "RUNNING", "SUCCEEDED", "FAILED", "CANCELLED", "OLDEST", "LIMITS"}};
  for (const auto& queue : report.queues()) {
    const auto& counts = queue.counts();
    table.add(queue.name(), counts.waiting(),
              counts.running() - std::min(counts.running(), queue.prefetched()), counts.succeeded(),
              counts.failed(), counts.cancelled(),
              queue.has_oldest_waiting_ms() ? describe_ms(queue.oldest_waiting_ms()) : "-",
              describe_limits(queue));
  }
  table.print(out);
}

void print_tenants(std::string& out, const wire::Queue& queue) {
  if (queue.tenants().empty()) return;
  Table table{{"TENANT", "READY", "RUNNING", "LIMITS"}};
  for (const auto& tenant : queue.tenants()) {
    table.add(tenant.name().empty() ? "(none)" : printable(tenant.name(), limits::name_bytes),
              tenant.ready(), tenant.running(), describe_limits(tenant));
  }
  table.print(out += '\n');
}

void print_consumers(std::string& out, const wire::StatusReport& report) {
  if (report.consumers().empty()) {
    out += "No consumers are connected.\n";
    return;
  }
  const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : printable(text); };
  Table table{{"CONSUMER", "SLOTS", "RUNNING", "STATE", "FAILED", "UPTIME", "ADDRESS", "VERSION",
               "QUEUES"}};
  for (const auto& consumer : report.consumers()) {
    table.add(describe_consumer(consumer.name(), consumer.release()), consumer.slots(),
              std::min(consumer.running(), consumer.slots()),
              consumer.drained() && consumer.running() == 0 ? "drained"
              : consumer.draining()                         ? "draining"
              : !consumer.quarantined().empty()             ? "quarantined"
              : consumer.trouble().empty()                  ? "active"
                                                            : "unready",
              fmt::format("{}/{}", consumer.recent_failures(), consumer.recent_attempts()),
              consumer.has_uptime_ms() ? describe_ms(consumer.uptime_ms()) : "-",
              or_dash(consumer.address()), or_dash(consumer.version()),
              fmt::join(consumer.queues(), ", "));
  }
  table.print(out);
}

std::string describe_failing(const wire::Queue& queue) {
  const auto recent = fmt::format("{} of {} failed in the last minute; ", queue.recent_failures(),
                                  count_of(queue.recent_attempts(), "attempt"));
  return fmt::format("queue {}: {}job {} failed {}: {}", queue.name(),
                     queue.recent_failures() == 0 ? "" : recent, queue.last_error_job(),
                     describe_ago(queue.last_error_at()),
                     printable(queue.last_error(), limits::preview_bytes));
}

// What the tables do not show.
std::string status_notes(const wire::StatusReport& report) {
  std::string notes;
  for (const auto& queue : report.queues()) {
    // A store that fails has dropped every consumer.
    if (queue.blocked_by() != wire::BLOCKER_NONE && report.store() == "ok") {
      notes += fmt::format("Blocked: {}\n", explain_blocker(queue.blocked_by(), queue.name()));
    }
    // A long backoff outlasts the minute that is counted.
    if (queue.last_error_job() != 0 && queue.recent_failures() + queue.delayed() != 0) {
      notes += fmt::format("Failing: {}\n", describe_failing(queue));
    }
    if (queue.suspects() != 0) {
      notes += fmt::format(
          "Suspects: queue {} has {} whose consumer was lost twice; such jobs run apart\n",
          queue.name(), count_of(queue.suspects(), "waiting job"));
    }
    if (queue.prefetched() != 0) {
      notes += fmt::format("Prefetched: consumers hold {} of queue {} for their next free slots\n",
                           count_of(queue.prefetched(), "more job"), queue.name());
    }
  }
  for (const auto& consumer : report.consumers()) {
    for (const auto& queue : consumer.quarantined()) {
      notes += fmt::format(
          "Quarantined: consumer {} fails far more than its peers on queue {}, and gets only "
          "probes\n",
          printable(consumer.name()), queue);
    }
    if (consumer.trouble().empty()) continue;
    notes += fmt::format("Unready: consumer {}: {}\n", printable(consumer.name()),
                         printable(consumer.trouble()));
  }
  for (const auto& release : report.releases()) {
    if (release.verdict() == wire::VERDICT_PROVEN || release.consumers() == 0) continue;
    notes += fmt::format("Release: {}\n", describe_release(release));
  }
  return notes;
}

void print_status(std::string& out, const wire::StatusReport& report) {
  if (report.store() == "standby") {
    out += "This producer is a standby: ask the active one, or give --connect both addresses.\n";
    return;
  }
  // A store that fails has no consumers, and no queues if it cannot be read: that is not emptiness.
  const bool failing = report.store() != "ok";
  if (failing) {
    out += fmt::format("The store is not ready: {}\n", printable(report.store()));
    if (report.queues().empty()) return;
    out += '\n';
  }
  if (!report.store_warning().empty()) {
    out += fmt::format("Warning: {}.\n\n", printable(report.store_warning()));
  }
  for (const auto& batch : report.batches()) {
    out += fmt::format("Batch {} on queue {}: {}{}{}\n\n", batch.name(), batch.queue(),
                       describe_counts(batch.counts()),
                       batch.sealed() ? "" : "; its input is still open",
                       batch.stopped() ? "; stopped by --max-failures" : "");
  }
  print_queues(out, report);
  for (const auto& queue : report.queues()) print_tenants(out, queue);
  if (!failing && (report.batches().empty() || !report.consumers().empty())) {
    print_consumers(out += '\n', report);
  }
  if (const auto notes = status_notes(report); !notes.empty()) out += '\n' + notes;
}

void status(client::Connection& connection, Console& console, wire::Status& query) {
  if (!query.batch().empty()) check_name("batch", query.batch());
  if (!query.queue().empty()) check_name("queue", query.queue());
  query.set_tenants(!query.queue().empty());
  const auto reply = connection.call(query);
  console.json() ? console.print_json(reply.status()) : print_status(console.out(), reply.status());
}

}  // namespace

Command status_command() {
  Command command{"status",
                  "Show queues and consumers, and why a queue is not moving",
                  {"drainq status", "drainq status --batch photos --json"}};
  wire::Status& query = command.talks(status);
  command.flag("--batch", "NAME", "Only this batch and its queue", into(*query.mutable_batch()));
  command
      .flag("--queue", "NAME", "Only this queue, with its busiest tenants",
            into(*query.mutable_queue()))
      .excludes = {"--batch"};
  return command;
}

}  // namespace drainq::cli
