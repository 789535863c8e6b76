#include <fmt/format.h>

#include "common/step.h"
#include "producer/core/features.h"
#include "producer/core/views/views.h"
#include "producer/format/json_output.h"

namespace drainq::producer {
namespace {

void take_signal(Parts& parts, const wire::Signal& signal, wire::Signalled& out) {
  check_signal(signal.name(), signal.value());
  const Job job = require_job(parts, signal.id(), signal.queue(), signal.key());
  const stored::Steps& head = parts.steps.head(job);
  out.set_id(job.id);
  // The first sending may be what ended the job.
  out.set_duplicate(head.signals() > 0 && !signal.once().empty() &&
                    !parts.ledger.scan(StepRows::once_row(head, signal.once())).empty());
  if (out.duplicate()) return;
  if (job.final() || job.state().stopping) {
    throw Refused{wire::Refusal::CONFLICT,
                  fmt::format("job {} has ended as {}, and takes no signal", job.id,
                              job.final() ? format::name_of(job.state().state()) : "cancelled")};
  }
  if (head.signals() >= limits::signals) {
    throw UsageError{
        fmt::format("job {} has had {} signals, which is the limit", job.id, limits::signals)};
  }
  parts.steps.add_signal(job, signal);
}

void read_ahead_signals(Parts& parts, std::span<const wire::Signal* const> signals) {
  std::vector<wire::JobOptions> keys(signals.size());
  std::vector<Newcomer> keyed;
  for (std::size_t i = 0; i < signals.size(); ++i) {
    keys[i].set_idempotency_key(signals[i]->key());
    keyed.push_back({&signals[i]->queue(), &keys[i]});
  }
  parts.jobs.keys.read_ahead(keyed);
  parts.jobs.chunks.read_ahead(mapped(signals, &wire::Signal::id));
  std::vector<Job> jobs;
  std::vector<const wire::Signal*> theirs;
  const Budget budget{parts.ledger};
  for (const wire::Signal* signal : signals) {
    const Job job = signal->id() != 0 ? parts.jobs.chunks.find(signal->id())
                                      : parts.jobs.keys.holder(signal->queue(), signal->key());
    if (job) jobs.push_back(job);
    if (job) theirs.push_back(signal);
    if (budget.spent()) break;
  }
  parts.steps.read_ahead_heads(jobs);
  std::vector<Scan> scans;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    const stored::Steps& head = parts.steps.head(jobs[i]);
    if (head.signals() > 0) scans.push_back(StepRows::once_row(head, theirs[i]->once()));
  }
  parts.ledger.read_ahead(std::move(scans));
  parts.jobs.read_ahead(jobs, {.batch = true});
  parts.backlog.read_ahead(filtered(jobs, &Job::waiting));
}

}  // namespace

void serve_signals(Parts& parts) {
  const auto intent = [](const wire::Signal& signal) {
    return Intent{Purpose::submit, signal.queue(), {}, signal.id()};
  };
  const auto answer = [&parts](const wire::Signal& signal, wire::Signalled& out, Call& /*call*/) {
    take_signal(parts, signal, out);
    return Progress::answered;
  };
  const auto audit = [](const wire::Signal& signal, const wire::Signalled& out) {
    return out.duplicate()
               ? ""
               : fmt::format("sent job {} the signal {}", out.id(), in_quotes(signal.name()));
  };
  parts.kinds.add<wire::Signal, wire::Signalled>(
      {.intent = intent,
       .answer = answer,
       .audit = audit,
       .read_ahead = std::bind_front(read_ahead_signals, std::ref(parts)),
       .most_bytes = SIZE_MAX});
}

}  // namespace drainq::producer
