#include "producer/http/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "producer/format/json_output.h"

namespace drainq::producer::http {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

// The core keeps the figures, so there is no registry: each scrape builds the families anew.
class Exposition {
 public:
  template <class Number>
  void gauge(std::string_view name, std::string_view help, Number value, Labels labels = {}) {
    add(name, help, prometheus::MetricType::Gauge, std::move(labels)).gauge.value =
        static_cast<double>(value);
  }

  void counter(std::string_view name, std::string_view help, std::uint64_t value,
               Labels labels = {}) {
    add(name, help, prometheus::MetricType::Counter, std::move(labels)).counter.value =
        static_cast<double>(value);
  }

  void histogram(std::string_view name, std::string_view help, const wire::Histogram& from,
                 Labels labels = {}) {
    if (from.counts().empty()) return;
    auto& to = add(name, help, prometheus::MetricType::Histogram, std::move(labels)).histogram;
    to.sample_sum = from.sum();
    for (int i = 0; i < from.counts_size(); ++i) {
      to.sample_count += from.counts(i);
      const bool last = i >= from.bounds_size();
      to.bucket.push_back(
          {to.sample_count, last ? std::numeric_limits<double>::infinity() : from.bounds(i)});
    }
  }

  [[nodiscard]] std::string text() const {
    return prometheus::TextSerializer{}.Serialize(families_);
  }

 private:
  prometheus::ClientMetric& add(std::string_view name, std::string_view help,
                                prometheus::MetricType type, Labels labels) {
    auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
    if (family == families_.end()) {
      family = families_.insert(family, {std::string{name}, std::string{help}, type, {}});
    }
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    metric.label = std::move(labels);
    return metric;
  }

  std::vector<prometheus::MetricFamily> families_;
};

struct Capacity {
  std::uint64_t consumers = 0;
  std::uint64_t slots = 0;
  std::uint64_t busy_slots = 0;

  void add(const wire::Consumer& consumer) {
    ++consumers;
    slots += consumer.slots();
    busy_slots += consumer.running();
  }
};

void expose_queue(Exposition& out, const wire::Queue& queue, const Capacity& capacity) {
  const Labels own{{"queue", queue.name()}};
  const auto with = [&](const char* label, std::string_view value) {
    return Labels{own.front(), {label, std::string{value}}};
  };
  const wire::Counts& counts = queue.counts();
  const wire::QueueMetrics& totals = queue.metrics();

  for (const auto& [state, count] : {std::pair{"waiting", counts.waiting()},
                                     {"running", counts.running()},
                                     {"succeeded", counts.succeeded()},
                                     {"failed", counts.failed()},
                                     {"cancelled", counts.cancelled()}}) {
    out.gauge("drainq_jobs", "Jobs in the store.", count, with("state", state));
  }
  out.gauge("drainq_jobs_delayed", "Waiting jobs whose delay or backoff has not ended.",
            queue.delayed(), own);
  out.gauge("drainq_oldest_waiting_seconds", "How long ago the oldest waiting job could have run.",
            static_cast<double>(queue.oldest_waiting_ms()) / 1000, own);
  if (queue.blocked_by() != wire::BLOCKER_NONE) {
    out.gauge("drainq_queue_blocked", "Present while a queue is not moving, with the reason.", 1,
              with("reason", client::name_of(queue.blocked_by())));
  }
  out.gauge("drainq_queue_consumers", "Consumers that take the queue's jobs.", capacity.consumers,
            own);
  out.gauge("drainq_queue_slots", "Slots of the consumers that take the queue's jobs.",
            capacity.slots, own);

  out.counter("drainq_jobs_submitted_total", "Jobs accepted.", totals.submitted(), own);
  for (const auto& [state, count] : {std::pair{"succeeded", totals.succeeded()},
                                     {"failed", totals.failed()},
                                     {"cancelled", totals.cancelled()}}) {
    out.counter("drainq_jobs_finished_total", "Jobs that reached a final state.", count,
                with("state", state));
  }
  out.counter("drainq_retries_total", "Failed attempts that were followed by another.",
              totals.retries(), own);
  out.counter("drainq_crashes_total", "Jobs taken from a consumer that died or went silent.",
              totals.crashes(), own);
  out.counter("drainq_hand_backs_total", "Jobs that a consumer handed back.", totals.hand_backs(),
              own);
  out.histogram("drainq_job_wait_seconds", "From when a job could have run to its dispatch.",
                totals.wait(), own);
  out.histogram("drainq_job_run_seconds", "How long handlers ran.", totals.run(), own);
}

}  // namespace

std::string render_metrics(const wire::StatusReport& status) {
  Exposition out;
  const bool standby = status.store() == "standby";
  out.gauge("drainq_build_info", "The producer's version.", 1, {{"version", DRAINQ_VERSION}});
  out.gauge("drainq_standby", "Whether another producer is the active one.", standby);
  out.gauge("drainq_store_failing", "Whether the store cannot be written.",
            !standby && status.store() != "ok");
  out.counter("drainq_commit_failures_total", "Commits that failed.", status.commit_failures());
  out.histogram("drainq_commit_seconds", "How long commits took, with their sync.",
                status.commit());

  Capacity active;
  Capacity draining;
  std::map<std::string_view, Capacity> by_queue;
  for (const wire::Consumer& consumer : status.consumers()) {
    (consumer.draining() ? draining : active).add(consumer);
    if (consumer.draining()) continue;
    for (const std::string& queue : consumer.queues()) by_queue[queue].add(consumer);
  }
  for (const auto& [state, capacity] : {std::pair{"active", active}, {"draining", draining}}) {
    const Labels labels{{"state", state}};
    out.gauge("drainq_consumers", "Connected consumers.", capacity.consumers, labels);
    out.gauge("drainq_slots", "Slots of those consumers.", capacity.slots, labels);
    out.gauge("drainq_slots_busy", "Slots that hold a job.", capacity.busy_slots, labels);
  }
  for (const wire::Queue& queue : status.queues()) expose_queue(out, queue, by_queue[queue.name()]);
  return out.text();
}

}  // namespace drainq::producer::http
