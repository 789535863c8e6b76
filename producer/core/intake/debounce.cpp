#include "producer/core/intake/debounce.h"

#include <algorithm>

namespace drainq::producer {

Job debounce(const Meta& meta, Jobs& jobs, Backlog& backlog, const std::string& queue,
             const wire::JobOptions& options, std::string_view payload) {
  const Job job = jobs.keys.debouncing(queue, options.debounce());
  if (!job) return {};
  constexpr std::int64_t default_delays = 10;
  const auto delay = static_cast<std::int64_t>(options.delay_ms());
  const std::int64_t longest = options.has_max_delay_ms()
                                   ? static_cast<std::int64_t>(options.max_delay_ms())
                                   : default_delays * delay;
  const std::int64_t due = options.has_at()
                               ? meta.from_unix(options.at())
                               : std::min(meta.now() + delay, job.stored_at() + longest);
  // A snooze or a backoff is the handler's word, which a further submission does not override.
  const std::int64_t earliest = job.state().history ? job.state().time : lowest_number;
  const std::int64_t start = std::max({due, earliest, std::min(job.state().time, meta.now())});

  // The payload must neither be lost with this job nor reach another tenant.
  if (!job.state().waiting() || job.expired(std::max(start, meta.now())) ||
      job.options().tenant() != options.tenant() ||
      (!job.single() && jobs.batches.get(job.batch()).stopped())) {
    jobs.keys.end_debounce(job);
    return {};
  }
  jobs.chunks.replace_payload(job, payload);
  // What its earlier runs did was for another payload.
  jobs.histories.drop_checkpoint(job);
  jobs.chunks.edit(job).attempts = 0;
  backlog.put_off(job, start);
  return job;
}

}  // namespace drainq::producer
