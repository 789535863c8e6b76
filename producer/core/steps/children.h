#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "common/step.h"
#include "producer/core/parts.h"

// A batch of children is a step of its parent, from the Submit that creates it.

namespace drainq::producer {

// Throws UsageError if such a child would wait for its parent, which may wait for it in turn.
inline void check_free_of(Batches& batches, Job parent, const std::string& queue,
                          const wire::JobOptions& child) {
  const auto shares = [&](std::string_view own, std::string_view parents) {
    return !own.empty() && own == parents && queue == parent.queue();
  };
  if (shares(child.group(), parent.options().group()) ||
      shares(child.debounce(), parent.options().debounce()) ||
      shares(child.idempotency_key(), parent.idempotency_key()) ||
      std::ranges::count(child.after_jobs(), parent.id) > 0 ||
      std::ranges::any_of(child.after_batches(), [&](const std::string& name) {
        return batches.find(name) == parent.batch();
      })) {
    throw UsageError{
        fmt::format("a child may not wait for its parent or ancestor, job {}, or have its group or "
                    "key in its queue: "
                    "submit it from an ordinary step",
                    parent.id)};
  }
}

// Returns the request's parent, if it names one. `batch` is its own, or 0. Throws UsageError.
inline Job check_children(Parts& parts, const wire::Submit& request, BatchNumber batch) {
  const auto conflict = [&](std::string_view why) {
    return Refused{wire::Refusal::CONFLICT, fmt::format("the batch '{}' {}", request.batch(), why)};
  };
  const wire::Submit::Parent& parent = request.parent();
  if (batch != 0 && (batch < 0 ? 0 : parts.jobs.batches.get(batch).parent()) != parent.job()) {
    throw conflict("has another parent, or none");
  }
  if (!request.has_parent()) return {};
  check_step_name("step", parent.step());
  const Lease* lease = parts.jobs.leases.find(parent.lease());
  const Job job = lease != nullptr ? lease->job(parent.job()) : Job{};
  if (!job || job.state().stopping) {
    throw conflict(fmt::format("gets no children from this run: job {} is cancelled, or has moved",
                               parent.job()));
  }
  for (const wire::Submit::Part& part : request.parts()) {
    const wire::JobOptions& child = part.options();
    const bool may_wait = !child.group().empty() || !child.debounce().empty() ||
                          !child.idempotency_key().empty() || !child.after_jobs().empty() ||
                          !child.after_batches().empty();
    for (Job above = job; may_wait && above && !above.final();) {
      check_free_of(parts.jobs.batches, above, request.queue(), child);
      if (above.single()) break;
      above = parts.jobs.chunks.find(parts.jobs.batches.get(above.batch()).parent());
    }
  }
  const StepRows::Found found = parts.steps.find(job, parent.step());
  if (found.stands() ? batch == 0 || found.step.batch() != request.batch() : batch != 0) {
    throw conflict(fmt::format("is not that of {}, or was deleted", describe_step(parent.step())));
  }
  if (batch == 0) parts.steps.check_room(job);
  return job;
}

inline void begin_children(Parts& parts, Job parent, const wire::Submit& request,
                           BatchNumber batch) {
  wire::Step step;
  step.set_name(request.parent().step());
  step.set_kind(wire::Step::SUBMIT);
  step.set_started_at(parts.meta.unix_ms());
  step.set_batch(request.batch());
  parts.steps.add(parent, step, batch);
}

// The batch is sealed.
inline void end_children(Parts& parts, Job parent, const wire::Submit& request,
                         const stored::Batch& batch) {
  auto [number, step] = parts.steps.find(parent, request.parent().step());
  if (step.status() != wire::Step::RUNNING) return;
  step.set_status(wire::Step::DONE);
  step.set_finished_at(parts.meta.unix_ms());
  if (batch.consumed() == 1) step.set_job(batch.first_job());
  parts.steps.put(parts.steps.head(parent), number, step);
}

}  // namespace drainq::producer
