#pragma once

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "producer/core/parts.h"

namespace drainq::producer {

// What a new payload does to the latest job with its debounce key.
class Debounce : public UsesParts {
 public:
  struct Plan {
    enum class Action : std::uint8_t {
      follow,   // It makes a job, which waits behind any other with the key.
      merge,    // The latest job takes the payload.
      replace,  // It makes a job, and the latest is cancelled.
    };

    Action action = Action::follow;
    Job latest;
    std::int64_t start = 0;  // These two are for a merge or a replacement.
    std::int64_t since = 0;  // When the first payload of this line came.

    [[nodiscard]] bool merges() const { return action == Action::merge; }
  };

  using UsesParts::UsesParts;

  // It changes nothing. `batch` is the payload's, or 0 if that is not stored.
  Plan plan(const std::string& queue, const wire::JobOptions& options, BatchNumber batch) {
    const Job job = jobs_.keys.debouncing(queue, options.debounce());
    if (!job || !job.state().waiting() || job.options().tenant() != options.tenant() ||
        job.state().step_rows || may_lose_payload(job, batch)) {
      return {.latest = job};
    }
    // A handler may drop repeats by the job's id, so an id that it has seen gets no other payload.
    const bool seen = job.state().history || meta_.predates_restore(job.id);
    // To cancel it would fail those who wait for it.
    if (seen && parts_.dependencies.may_be_awaited(job)) return {.latest = job};
    if (!seen && !jobs_.chunks.can_take_headers(job, options)) return {.latest = job};
    constexpr std::int64_t default_delays = 10;
    const auto delay = static_cast<std::int64_t>(options.delay_ms());
    const std::int64_t longest = options.has_max_delay_ms()
                                     ? static_cast<std::int64_t>(options.max_delay_ms())
                                     : default_delays * delay;
    const std::int64_t replaced_since = job.part().record->debounced_since();
    const std::int64_t since = replaced_since != 0 ? replaced_since : job.stored_at();
    const std::int64_t due = options.has_at() ? meta_.from_unix(options.at())
                                              : std::min(meta_.now() + delay, since + longest);
    // A snooze or a backoff is the handler's word, which a further submission does not override.
    const std::int64_t earliest = job.state().history   ? job.state().time
                                  : replaced_since != 0 ? job.due()
                                                        : lowest_number;
    return {.action = seen ? Plan::Action::replace : Plan::Action::merge,
            .latest = job,
            .start = std::max({due, earliest, std::min(job.state().time, meta_.now())}),
            .since = since};
  }

  void merge(const Plan& plan, const wire::JobOptions& options, std::string_view payload) {
    const Job job = plan.latest;
    jobs_.chunks.replace_payload(job, payload, options);
    parts_.backlog.postpone_start(job, plan.start);
    if (!job.expires() && options.expiry_case() == wire::JobOptions::EXPIRY_NOT_SET) return;

    // The expiry belongs to the payload.
    parts_.backlog.forget_expiries({&job, 1});
    wire::JobOptions& kept = jobs_.chunks.edit_options(job);
    kept.clear_expiry();
    if (options.has_expires_ms()) {
      kept.set_expires_ms(options.expires_ms() + (meta_.now() - job.stored_at()));
    } else if (options.has_expires_at()) {
      kept.set_expires_at(meta_.from_unix(options.expires_at()) - job.stored_at() +
                          job.submitted_at());
    }
    jobs_.chunks.edit(job).revived = false;
    parts_.backlog.watch_expiry(job);
  }

  // For any other plan.
  void make_way(const Plan& plan, Job successor) {
    if (!plan.latest) return;
    jobs_.keys.outdate(plan.latest);
    if (plan.action != Plan::Action::replace) return;
    parts_.lifecycle.cancel(
        {&plan.latest, 1},
        fmt::format("cancelled: job {} has a later payload for its debounce key", successor.id));
  }

 private:
  bool may_lose_payload(Job job, BatchNumber batch) {
    if (parts_.pending_cancels.may_claim(job)) return true;
    if (job.batch() == batch) return false;
    if (batch > 0 && jobs_.batches.get(batch).parent() != 0) return true;
    if (job.single()) return false;
    const stored::Batch& its_batch = jobs_.batches.get(job.batch());
    return its_batch.max_failures() > 0 || its_batch.parent() != 0;
  }
};

}  // namespace drainq::producer
