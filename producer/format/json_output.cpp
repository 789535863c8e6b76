#include "producer/format/json_output.h"

#include <spdlog/fmt/fmt.h>

#include <cstdint>

#include "common/limits.h"
#include "common/text/json.h"
#include "common/text/time_text.h"
#include "producer/format/job_options.h"
#include "producer/format/json_object.h"
#include "producer/format/schedule_fields.h"

namespace drainq::client {
namespace {

double as_seconds(std::uint64_t milliseconds) { return static_cast<double>(milliseconds) / 1000; }

void add_blocker(JsonObject& object, wire::Blocker blocker) {
  object.text_or_null("blocked_by", name_of(blocker));
}

void add_counts(JsonObject& object, const wire::Counts& counts) {
  object.value("waiting", counts.waiting());
  object.value("running", counts.running());
  object.value("succeeded", counts.succeeded());
  object.value("failed", counts.failed());
  object.value("cancelled", counts.cancelled());
}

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
      case JobOption::Kind::headers: {
        const JsonObject headers{object.key(option.name)};
        for (const wire::Header& header : options.headers()) {
          append_json_string(out.back() == '{' ? out : out += ',', header.name());
          append_json_string(out += ':', header.value());
        }
        break;
      }
      default:
        object.bytes(option.name, value.text);
        break;
    }
  }
  object.bytes_if_any("schedule", options.schedule());
  object.time_if_any("scheduled_at", options.scheduled_at());
}

void add_neighbours(JsonObject& object, std::string& out, const std::string& name,
                    const wire::Neighbours& neighbours) {
  object.array(name, neighbours.first(), [&](const wire::Neighbours::Neighbour& each) {
    JsonObject entry{out};
    entry.value_or_null("id", each.job() != 0, each.job());
    entry.text_or_null("batch", each.batch());
    entry.text_or_null("queue", each.queue());
    entry.text_or_null("state",
                       each.state() != wire::STATE_UNSPECIFIED ? name_of(each.state()) : "");
    entry.value("jobs", each.jobs());
    entry.value("input_ended", each.input_ended());
  });
  object.value("more_" + name, neighbours.more());
}

template <class Limited>
void add_limits(JsonObject& object, const Limited& limited) {
  object.value("paused", limited.paused());
  object.value_or_null("concurrency", limited.concurrency() != 0, limited.concurrency());
  object.value_or_null("rate", limited.rate() != 0, limited.rate());
  object.time_if_any("snoozed_until", limited.snoozed_until());
}

void append_tenant(std::string& out, const wire::Tenant& tenant) {
  JsonObject object{out};
  object.bytes("name", tenant.name());
  object.value("ready", tenant.ready());
  object.value("running", tenant.running());
  add_limits(object, tenant);
}

void append_totals(std::string& out, const wire::QueueMetrics& metrics) {
  JsonObject object{out};
  object.value("submitted", metrics.submitted());
  object.value("succeeded", metrics.succeeded());
  object.value("failed", metrics.failed());
  object.value("cancelled", metrics.cancelled());
  object.value("retries", metrics.retries());
  object.value("crashes", metrics.crashes());
  object.value("hand_backs", metrics.hand_backs());
}

}  // namespace

std::string_view name_of(wire::State state) {
  switch (state) {
    case wire::STATE_WAITING:
      return "waiting";
    case wire::STATE_RUNNING:
      return "running";
    case wire::STATE_SUCCEEDED:
      return "succeeded";
    case wire::STATE_FAILED:
      return "failed";
    case wire::STATE_CANCELLED:
      return "cancelled";
    default:
      return "unknown";
  }
}

std::string_view name_of(wire::Blocker blocker) {
  switch (blocker) {
    case wire::BLOCKER_NONE:
      return "";
    case wire::BLOCKER_PAUSED:
      return "paused";
    case wire::BLOCKER_NO_CONSUMER:
      return "no_consumer";
    case wire::BLOCKER_RATE:
      return "rate";
    case wire::BLOCKER_CONCURRENCY:
      return "concurrency";
    case wire::BLOCKER_GROUP:
      return "group";
    case wire::BLOCKER_TENANT:
      return "tenant";
    case wire::BLOCKER_DEPENDENCY:
      return "dependency";
    case wire::BLOCKER_DELAY:
      return "delay";
    case wire::BLOCKER_SNOOZE:
      return "snooze";
    case wire::BLOCKER_BREAKER:
      return "breaker";
    default:
      return "unknown";
  }
}

std::string_view name_of(wire::Run::End end) {
  switch (end) {
    case wire::Run::SUCCEEDED:
      return "succeeded";
    case wire::Run::FAILED:
    case wire::Run::FAILED_FOR_GOOD:
      return "failed";
    case wire::Run::HANDED_BACK:
      return "handed_back";
    case wire::Run::INTERRUPTED:
      return "interrupted";
    case wire::Run::SNOOZED:
      return "snoozed";
    case wire::Run::LOST:
      return "lost";
    case wire::Run::CANCELLED:
      return "cancelled";
    default:
      return "unknown";
  }
}

std::string_view name_of(wire::Verdict verdict) {
  switch (verdict) {
    case wire::VERDICT_PROVEN:
      return "proven";
    case wire::VERDICT_TRIAL:
      return "trial";
    case wire::VERDICT_REJECTED:
      return "rejected";
    default:
      return "unknown";
  }
}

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

  add_blocker(object, job.blocked_by());
  add_neighbours(object, out, "prerequisites", job.prerequisites());
  add_neighbours(object, out, "awaiting", job.awaiting());
  add_neighbours(object, out, "dependents", job.dependents());
  object.value("crashes", job.crashes());
  if (job.has_checkpoint_bytes()) object.value("checkpoint_bytes", job.checkpoint_bytes());
  object.array("runs", job.runs(), [&](const wire::Run& run) { append_run(out, run); });
}

void append_json(std::string& out, const wire::JobOptions& options) {
  append_options(out, options);
}

void append_json(std::string& out, const wire::Schedule& schedule, std::string_view change) {
  const wire::ScheduleSpec& spec = schedule.spec();
  JsonObject object{out};
  const auto time = [&](std::string_view name, std::int64_t at) {
    object.text_or_null(name, at == 0 ? "" : format_time(at));
  };
  object.text("name", spec.name());
  if (!change.empty()) object.text("change", change);
  object.text_or_null("owner", spec.owner());
  object.bytes_if_any("former_owner", schedule.former_owner());
  object.text("queue", spec.queue());
  object.text_or_null("cron", spec.cron());
  object.value_or_null("every", spec.has_every_ms(), as_seconds(spec.every_ms()));
  object.text("tz", spec.tz().empty() ? "UTC" : spec.tz());
  object.text("missed", name_of(spec.missed()));
  object.text("overlap", name_of(spec.overlap()));
  object.bytes(schedule.payload_cut() ? "payload_start" : "payload", spec.payload());
  append_options(object.key("options"), spec.options());
  object.value("paused", schedule.paused());
  time("next_at", schedule.next_at());
  time("held_at", schedule.held_at());
  object.value_or_null("last_job", schedule.last_job() != 0, schedule.last_job());
  time("last_scheduled_at", schedule.last_scheduled_at());
  time("succeeded_at", schedule.succeeded_at());
  object.value_or_null("overdue_seconds", schedule.has_overdue_ms(),
                       as_seconds(schedule.overdue_ms()));
  object.text_or_null("trouble", schedule.trouble());
  if (object.key("last_outcome"); schedule.has_outcome()) {
    JsonObject outcome{out};
    outcome.value("job", schedule.outcome().job());
    outcome.text("state", name_of(schedule.outcome().state()));
    outcome.text("finished_at", format_time(schedule.outcome().finished_at()));
    outcome.text_or_null("error", schedule.outcome().error());
  } else {
    out += "null";
  }
  if (object.key("last_skip"); schedule.has_skip()) {
    JsonObject skip{out};
    skip.text("reason", name_of(schedule.skip().reason()));
    skip.text("first_at", format_time(schedule.skip().first_at()));
    skip.text("last_at", format_time(schedule.skip().last_at()));
  } else {
    out += "null";
  }
}

void append_json(std::string& out, const wire::Batch& batch) {
  JsonObject object{out};
  object.text("name", batch.name());
  object.text("queue", batch.queue());
  add_counts(object, batch.counts());
  object.value("duplicates", batch.duplicates());
  object.value("retries", batch.retries());
  object.value("sealed", batch.sealed());
  object.value("stopped", batch.stopped());
  object.time_if_any("created_at", batch.created_at());
  add_blocker(object, batch.blocked_by());
}

void append_json(std::string& out, const wire::Queue& queue) {
  JsonObject object{out};
  object.text("name", queue.name());
  add_counts(object, queue.counts());
  object.value_or_null("oldest_waiting_seconds", queue.has_oldest_waiting_ms(),
                       as_seconds(queue.oldest_waiting_ms()));
  add_blocker(object, queue.blocked_by());
  object.value("slots_wanted", queue.slots_wanted());
  object.value("delayed", queue.delayed());
  object.value("prefetched", queue.prefetched());
  object.value("suspects", queue.suspects());
  object.value("recent_attempts", queue.recent_attempts());
  object.value("recent_failures", queue.recent_failures());
  const bool has_failed = queue.last_error_job() != 0;
  object.text_or_null("last_error", queue.last_error());
  object.text_or_null("last_error_at", has_failed ? format_time(queue.last_error_at()) : "");
  object.value_or_null("last_error_job", has_failed, queue.last_error_job());
  add_limits(object, queue);
  object.value_or_null("tenant_concurrency", queue.tenant_concurrency() != 0,
                       queue.tenant_concurrency());
  object.value_or_null("tenant_rate", queue.tenant_rate() != 0, queue.tenant_rate());
  if (!queue.tenants().empty()) {
    object.array("tenants", queue.tenants(),
                 [&](const auto& tenant) { append_tenant(out, tenant); });
  }
  object.text("breaker", queue.breaker_open() ? "open" : queue.breaker() ? "closed" : "off");
  if (queue.has_metrics()) append_totals(object.key("totals"), queue.metrics());
}

void append_json(std::string& out, const wire::Consumer& consumer) {
  JsonObject object{out};
  object.text("name", consumer.name());
  object.array("queues", consumer.queues(),
               [&](const std::string& queue) { append_json_string(out, queue); });
  object.value("slots", consumer.slots());
  object.value("running", consumer.running());
  object.value("draining", consumer.draining());
  object.text_or_null("trouble", consumer.trouble());
  object.text_or_null("release", consumer.release());
  object.array("quarantined", consumer.quarantined(),
               [&](const std::string& queue) { append_json_string(out, queue); });
  object.value("drained", consumer.drained());
  object.text_or_null("address", consumer.address());
  object.text_or_null("version", consumer.version());
  object.value_or_null("uptime_seconds", consumer.has_uptime_ms(),
                       as_seconds(consumer.uptime_ms()));
  object.value("recent_attempts", consumer.recent_attempts());
  object.value("recent_failures", consumer.recent_failures());
  object.text("session", fmt::format("{:016x}", consumer.session()));
}

void append_json(std::string& out, const wire::Release& release) {
  JsonObject object{out};
  object.text_or_null("name", release.name());
  object.text("queue", release.queue());
  object.text("verdict", name_of(release.verdict()));
  object.value("succeeded", release.succeeded());
  object.value("failed", release.failed());
  object.value("control_succeeded", release.control_succeeded());
  object.value("control_failed", release.control_failed());
  object.value("overruled", release.overruled());
  object.value("consumers", release.consumers());
}

void append_json(std::string& out, const wire::ReleaseReport& report) {
  JsonObject object{out};
  if (report.verdict() != wire::VERDICT_UNSPECIFIED)
    object.text("verdict", name_of(report.verdict()));
  object.array("releases", report.releases(),
               [&](const wire::Release& release) { append_json(out, release); });
}

void append_json(std::string& out, const wire::StatusReport& report) {
  JsonObject object{out};
  const auto append_each = [&](const auto& item) { append_json(out, item); };
  object.text("store", report.store());
  if (!report.store_warning().empty()) object.text("store_warning", report.store_warning());
  object.array("queues", report.queues(), append_each);
  object.array("consumers", report.consumers(), append_each);
  object.array("releases", report.releases(), append_each);
  if (!report.overdue_schedules().empty()) {
    object.array("overdue_schedules", report.overdue_schedules(), append_each);
  }
  if (!report.batches().empty()) object.array("batches", report.batches(), append_each);
  if (!report.failures().empty()) {
    object.array("failures", report.failures(), [&](const wire::Job& job) {
      append_json(out, job, {.output = false, .payload = true});
    });
  }
}

}  // namespace drainq::client
