// One job, with all that is known of it.
#include <spdlog/fmt/fmt.h>

#include "common/text/text.h"
#include "producer/core/features.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/requests/access.h"
#include "producer/core/status/neighbours.h"
#include "producer/core/views/job_views.h"
#include "producer/core/views/queue_views.h"

namespace drainq::producer {
namespace {

Job job_to_show(Parts& parts, const wire::Show& request) {
  if (request.queue().empty() && request.key().empty()) return require_job(parts, request.id());
  if (request.id() != 0 || request.key().empty()) {
    throw UsageError{"a job is named either by its id, or by its queue and key"};
  }
  check_name("queue", request.queue());
  if (const Job job = parts.jobs.keys.holder(request.queue(), request.key())) return job;
  throw Refused{wire::Refusal::NOT_FOUND,
                fmt::format("queue {} has no job with the idempotency key '{}'", request.queue(),
                            printable(request.key(), limits::name_bytes))};
}

void show_job(Parts& parts, Job job, const wire::Show& request, Arena& arena, wire::Job& out) {
  OutcomeReader reader{parts.ledger, arena};
  describe_job(parts, job, reader, out);
  const std::size_t most = request.max_bytes() != 0 ? request.max_bytes() : limits::message_bytes;
  if (!request.omit_payload()) add_payload(parts, job, most, out);
  if (out.outcome().output().size() > most) {
    out.mutable_outcome()->mutable_output()->resize(most);
    out.set_output_cut(true);
  }

  const JobState& state = job.state();
  const stored::History history = parts.jobs.histories.get(job);
  *out.mutable_runs() = history.runs();
  out.set_crashes(history.crashes() + (out.outcome().end() == wire::Run::LOST ? 1 : 0));
  if (state.checkpoint) out.set_checkpoint_bytes(history.checkpoint_bytes());
  describe_neighbours(parts.dependencies.graph(), parts.jobs, job, out);
  if (!state.waiting() || out.blocked_by() == wire::BLOCKER_DEPENDENCY) return;
  wire::Blocker cause = queue_blocker(parts, job.queue());
  if (cause == wire::BLOCKER_NONE || cause == wire::BLOCKER_TENANT) {
    const bool held = parts.backlog.tenants().allowance(parts.jobs.queues.get(job.queue()),
                                                        job.options().tenant()) == 0;
    cause = held ? wire::BLOCKER_TENANT : wire::BLOCKER_NONE;
  }
  out.set_blocked_by(state.time > parts.meta.now()   ? wire::BLOCKER_DELAY
                     : state.place == Place::grouped ? wire::BLOCKER_GROUP
                                                     : cause);
}

void conceal_neighbours(const Rights& rights, wire::Job& job) {
  const auto hide_among = [&](wire::Neighbours* some) {
    if (keep_covered(rights, *some->mutable_first(), &wire::Neighbours::Neighbour::queue)) {
      some->set_more(true);
    }
  };
  if (job.has_prerequisites()) hide_among(job.mutable_prerequisites());
  if (job.has_awaiting()) hide_among(job.mutable_awaiting());
  if (job.has_dependents()) hide_among(job.mutable_dependents());
}

}  // namespace

void serve_show(Parts& parts) {
  const auto intent = [](const wire::Show& request) {
    return Intent{Purpose::follow, request.queue(), {}, request.id()};
  };
  const auto answer = [&parts](const wire::Show& request, wire::Job& out, Call& call) {
    const Job job = job_to_show(parts, request);
    if (call.may_hold && !job.state().final()) return call.hold({.finished = job.id});
    show_job(parts, job, request, call.arena, out);
    return Progress::answered;
  };
  parts.kinds.add<wire::Show, wire::Job>(
      {.intent = intent, .answer = answer, .conceal = conceal_neighbours});
}

}  // namespace drainq::producer
