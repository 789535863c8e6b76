#include <absl/strings/str_replace.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>

#include "producer/format/json_output.h"
#include "producer/http/limits.h"
#include "producer/http/route.h"

namespace drainq::producer::http {
namespace {

struct Capacity {
  std::uint64_t consumers = 0;
  std::uint64_t slots = 0;
  std::uint64_t busy_slots = 0;
  std::uint64_t quarantined = 0;  // Consumers.
};

// Writes the samples of one family. Label values need no escaping: they are names and our own
// words.
class Samples {
 public:
  Samples(std::string& out, std::string_view family, std::string_view queue = {})
      : out_(out), family_(family), queue_(queue) {}

  template <class Number>
  void add(Number value, std::string_view label = {}, std::string_view text = {},
           std::string_view suffix = {}) const {
    out_.append(family_).append(suffix);
    if (!queue_.empty()) out_.append("{queue=\"").append(queue_) += '"';
    if (!label.empty()) {
      (out_ += queue_.empty() ? '{' : ',').append(label).append("=\"").append(text) += '"';
    }
    out_ += queue_.empty() && label.empty() ? " " : "} ";
    if constexpr (std::is_integral_v<Number>) {
      const fmt::format_int digits{static_cast<std::uint64_t>(value)};
      out_.append(digits.data(), digits.size());
    } else {
      out_ += fmt::to_string(value);
    }
    out_ += '\n';
  }

  void histogram(const wire::Histogram& from) const {
    if (from.counts().empty()) return;
    std::uint64_t count = 0;
    for (int i = 0; i < from.counts_size(); ++i) {
      count += from.counts(i);
      add(count, "le", i < from.bounds_size() ? fmt::to_string(from.bounds(i)) : "+Inf", "_bucket");
    }
    add(from.sum(), {}, {}, "_sum");
    add(count, {}, {}, "_count");
  }

 private:
  std::string& out_;
  std::string_view family_;
  std::string_view queue_;
};

Samples begin_family(std::string& out, std::string_view name, std::string_view type,
                     std::string_view help) {
  out += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  return {out, name};
}

// What a family reads and writes for one queue.
struct QueueSamples : Samples {
  const wire::Queue& queue;
  const wire::QueueMetrics& totals;
  const Capacity& capacity;
};

struct QueueFamily {
  std::string_view name;
  std::string_view type;
  std::string_view help;
  void (*write)(const QueueSamples&);
};

template <class Counts>
void add_final_states(const Samples& out, const Counts& counts) {
  out.add(counts.succeeded(), "state", "succeeded");
  out.add(counts.failed(), "state", "failed");
  out.add(counts.cancelled(), "state", "cancelled");
}

using Of = const QueueSamples&;

constexpr std::array queue_families{
    QueueFamily{"drainq_jobs", "gauge", "Jobs in the store.",
                [](Of it) {
                  it.add(it.queue.counts().waiting(), "state", "waiting");
                  it.add(it.queue.counts().running(), "state", "running");
                  add_final_states(it, it.queue.counts());
                }},
    QueueFamily{"drainq_jobs_delayed", "gauge",
                "Waiting jobs whose delay or backoff has not ended.",
                [](Of it) { it.add(it.queue.delayed()); }},
    QueueFamily{"drainq_jobs_prefetched", "gauge",
                "Running jobs that wait at a consumer for a slot.",
                [](Of it) { it.add(it.queue.prefetched()); }},
    QueueFamily{"drainq_jobs_suspect", "gauge", "Waiting jobs that run apart after two crashes.",
                [](Of it) { it.add(it.queue.suspects()); }},
    QueueFamily{"drainq_oldest_waiting_seconds", "gauge",
                "How long ago the oldest waiting job could have run.",
                [](Of it) { it.add(static_cast<double>(it.queue.oldest_waiting_ms()) / 1000); }},
    QueueFamily{"drainq_queue_blocked", "gauge",
                "Present while a queue is not moving, with the reason.",
                [](Of it) {
                  if (it.queue.blocked_by() == wire::BLOCKER_NONE) return;
                  it.add(1, "reason", format::name_of(it.queue.blocked_by()));
                }},
    QueueFamily{"drainq_queue_consumers", "gauge", "Consumers that take the queue's jobs.",
                [](Of it) { it.add(it.capacity.consumers); }},
    QueueFamily{"drainq_queue_slots", "gauge", "Slots of the consumers that take the queue's jobs.",
                [](Of it) { it.add(it.capacity.slots); }},
    QueueFamily{"drainq_queue_slots_wanted", "gauge",
                "Slots that could be busy now, given limits, groups and pauses.",
                [](Of it) { it.add(it.queue.slots_wanted()); }},
    QueueFamily{"drainq_queue_consumers_quarantined", "gauge",
                "Consumers that get only probes of the queue.",
                [](Of it) { it.add(it.capacity.quarantined); }},
    QueueFamily{"drainq_recent_attempts", "gauge", "Attempts that ended in about the last minute.",
                [](Of it) { it.add(it.queue.recent_attempts()); }},
    QueueFamily{"drainq_recent_failures", "gauge", "Attempts that failed in about the last minute.",
                [](Of it) { it.add(it.queue.recent_failures()); }},
    QueueFamily{"drainq_jobs_submitted_total", "counter", "Jobs accepted.",
                [](Of it) { it.add(it.totals.submitted()); }},
    QueueFamily{"drainq_jobs_finished_total", "counter", "Jobs that reached a final state.",
                [](Of it) { add_final_states(it, it.totals); }},
    QueueFamily{"drainq_retries_total", "counter", "Failed attempts that were followed by another.",
                [](Of it) { it.add(it.totals.retries()); }},
    QueueFamily{"drainq_crashes_total", "counter",
                "Jobs taken from a consumer that died or went silent.",
                [](Of it) { it.add(it.totals.crashes()); }},
    QueueFamily{"drainq_hand_backs_total", "counter", "Jobs that a consumer handed back.",
                [](Of it) { it.add(it.totals.hand_backs()); }},
    QueueFamily{"drainq_job_wait_seconds", "histogram",
                "From when a job could have run to its dispatch.",
                [](Of it) { it.histogram(it.totals.wait()); }},
    QueueFamily{"drainq_job_run_seconds", "histogram", "How long handlers ran.",
                [](Of it) { it.histogram(it.totals.run()); }},
};

// A release's label is the only one that a user may spell freely.
void append_verdicts(std::string& out, const wire::StatusReport& status) {
  const Samples changes = begin_family(out, "drainq_verdicts_total", "counter",
                                       "Changes of verdict on consumers, releases and breakers.");
  for (const auto& count : status.verdict_counts())
    changes.add(count.times(), "verdict", count.verdict());

  begin_family(out, "drainq_release_consumers", "gauge", "Connected consumers of each release.");
  for (const wire::Release& release : status.releases()) {
    if (release.consumers() == 0) continue;
    const auto label = absl::StrReplaceAll(release.name(), {{"\"", R"(\")"}, {"\\", R"(\\)"}});
    out += fmt::format(R"(drainq_release_consumers{{queue="{}",release="{}",verdict="{}"}} {})",
                       release.queue(), label, format::name_of(release.verdict()),
                       release.consumers());
    out += '\n';
  }
}

void append_schedules(std::string& out, const wire::StatusReport& status) {
  begin_family(out, "drainq_schedules", "gauge", "Schedules, paused or not.")
      .add(status.schedules());
  constexpr std::string_view overdue = "drainq_schedule_overdue_seconds";
  begin_family(out, overdue, "gauge",
               "How long a schedule has been waiting for a success. Only the 100 worst appear.");
  for (const wire::Schedule& schedule : status.overdue_schedules()) {
    Samples{out, overdue, schedule.spec().queue()}.add(
        static_cast<double>(schedule.overdue_ms()) / 1000, "schedule", schedule.spec().name());
  }
}

void count_consumer(Capacity& capacity, const wire::Consumer& consumer) {
  ++capacity.consumers;
  capacity.slots += consumer.slots();
  capacity.busy_slots += consumer.running();
}

// A status that was asked for with `metrics`, in Prometheus's text format. It comes in parts, since
// the whole has tens of megabytes when there are thousands of queues: each call appends one, and
// returns whether there is more.
class MetricsText {
 public:
  explicit MetricsText(wire::StatusReport status) : status_(std::move(status)) {
    for (const wire::Consumer& consumer : status_.consumers()) {
      count_consumer(consumer.draining() ? draining_ : active_, consumer);
      if (consumer.draining()) continue;
      const auto count_for_queues = [&](const wire::Consumer& pool) {
        for (const std::string& queue : pool.queues()) count_consumer(by_queue_[queue], pool);
      };
      if (consumer.pools().empty()) count_for_queues(consumer);
      std::ranges::for_each(consumer.pools(), count_for_queues);
      for (const std::string& queue : consumer.quarantined()) ++by_queue_[queue].quarantined;
    }
  }

  bool operator()(std::string& out) {
    if (family_ == 0 && queue_ == 0) append_producer(out);
    if (status_.queues().empty()) return false;
    const Capacity none;
    while (family_ < queue_families.size() && out.size() < small_body_bytes) {
      const QueueFamily& family = queue_families.at(family_);
      if (queue_ == 0) begin_family(out, family.name, family.type, family.help);
      const wire::Queue& queue = status_.queues(queue_);
      const auto served = by_queue_.find(queue.name());
      family.write({{out, family.name, queue.name()},
                    queue,
                    queue.metrics(),
                    served == by_queue_.end() ? none : served->second});
      if (++queue_ == status_.queues_size()) {
        queue_ = 0;
        ++family_;
      }
    }
    return family_ < queue_families.size();
  }

 private:
  void append_producer(std::string& out) const {
    const bool standby = status_.store() == "standby";
    begin_family(out, "drainq_build_info", "gauge", "The producer's version.")
        .add(1, "version", DRAINQ_VERSION);
    begin_family(out, "drainq_standby", "gauge", "Whether another producer is the active one.")
        .add(standby);
    begin_family(out, "drainq_store_failing", "gauge", "Whether the store cannot be written.")
        .add(!standby && status_.store() != "ok");
    begin_family(out, "drainq_commit_failures_total", "counter", "Commits that failed.")
        .add(status_.commit_failures());
    begin_family(out, "drainq_commit_seconds", "histogram",
                 "How long commits took, with their sync.")
        .histogram(status_.commit());

    const auto by_state = [&](const char* name, const char* help,
                              std::uint64_t Capacity::* figure) {
      const Samples samples = begin_family(out, name, "gauge", help);
      samples.add(active_.*figure, "state", "active");
      samples.add(draining_.*figure, "state", "draining");
    };
    by_state("drainq_consumers", "Connected consumers.", &Capacity::consumers);
    by_state("drainq_slots", "Slots of those consumers.", &Capacity::slots);
    by_state("drainq_slots_busy", "Slots that hold a job.", &Capacity::busy_slots);
    begin_family(out, "drainq_consumers_troubled", "gauge", "Consumers whose handler cannot start.")
        .add(std::ranges::count_if(status_.consumers(),
                                   [](const auto& each) { return !each.trouble().empty(); }));
    append_verdicts(out, status_);
    append_schedules(out, status_);
  }

  wire::StatusReport status_;
  Capacity active_;
  Capacity draining_;
  std::unordered_map<std::string, Capacity> by_queue_;

  // Where the next part begins.
  std::size_t family_ = 0;
  int queue_ = 0;
};

Task<Response> get_metrics(Backend& backend, Request& request) {
  wire::Reply reply = co_await backend.fetch(request, question_of(request));
  Response response{.type = "text/plain; version=0.0.4; charset=utf-8"};
  response.more = MetricsText{std::move(*reply.mutable_status())};
  if (!response.more(response.body)) response.more = nullptr;
  co_return response;
}

}  // namespace

Routes metrics_routes() {
  return {{.address = "GET /metrics",
           .name = "getMetrics",
           .summary = "Metrics, in the text format of Prometheus",
           .question = "status { metrics: true }",
           .handler = get_metrics}};
}

}  // namespace drainq::producer::http
