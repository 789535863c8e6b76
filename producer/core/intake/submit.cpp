#include "producer/core/intake/submit.h"

#include <vector>

#include "producer/core/intake/checks.h"
#include "producer/core/intake/debounce.h"

namespace drainq::producer {

void Intake::foresee(std::span<const wire::Submit* const> requests) {
  if (!ledger_.remote()) return;
  std::vector<const std::string*> names;
  std::vector<IdempotencyKeys::Wanted> keys;
  std::vector<Backlog::Newcomer> newcomers;
  for (const wire::Submit* request : requests) {
    names.push_back(&request->batch());
    for (const wire::Submit::Part& part : request->parts()) {
      keys.push_back({&request->queue(), &part.options()});
      newcomers.push_back({&request->queue(), &part.options()});
    }
  }
  jobs_.batches.foresee_names(names);
  jobs_.keys.foresee(keys);
  backlog_.foresee(newcomers);
  vetting_.foresee(requests);
}

// Makes jobs of the part's payloads from `from` up to `to`, and returns the first. With no `batch`
// it is a Single.
Job Intake::add(const wire::Submit& request, const wire::Submit::Part& part, BatchNumber batch,
                int from, int to, std::uint64_t index) {
  stored::Single single;
  if (batch == 0) {
    single.set_name(request.batch());
    single.set_submitter(request.submitter());
    single.set_digest(request.digest());
    if (!request.tag().empty()) single.set_tag(request.tag());
  }
  const wire::JobOptions& options = part.options();
  const Origin origin{.queue = request.queue(),
                      .options = options,
                      .batch = batch,
                      .single = batch == 0 ? &single : nullptr,
                      .due = options.has_at()
                                 ? meta_.from_unix(options.at())
                                 : meta_.now() + static_cast<std::int64_t>(options.delay_ms()),
                      .after_batches = vetting_.batches_of(part)};
  Job first;
  for (int i = from; i < to; ++i) {
    const Job job = jobs_.chunks.add(origin, index++, part.payloads(i), i > from);
    backlog_.watch_expiry(job);
    lifecycle_.admit(job);
    if (job.dependent()) dependencies_.add(job);
    if (!first) first = job;
  }
  jobs_.keys.add(first);
  jobs_.queues.get(request.queue()).metrics.submitted += to - from;
  return first;
}

Job Intake::add_single(const wire::Submit& request) {
  const Job job = add(request, request.parts(0), 0, 0, 1, 0);
  jobs_.batches.name_single(job);
  return job;
}

// Skips what the batch has consumed already, so that a resend stores nothing twice. Returns whether
// it came to the end.
bool Intake::append(BatchNumber number, const wire::Submit& request, const Budget& budget) {
  stored::Batch& batch = jobs_.batches.edit(number);
  if (batch.submitter() != 0 && batch.submitter() != request.submitter())
    batch.set_resumed(meta_.now());
  batch.set_submitter(request.submitter());
  jobs_.news.graph.note_batch(number, batch);
  if (request.max_failures() > 0) batch.set_max_failures(request.max_failures());

  const std::uint64_t before = batch.consumed();
  std::uint64_t end = request.first_index();
  for (const wire::Submit::Part& part : request.parts()) {
    end += part.payloads_size();
    const wire::JobOptions& options = part.options();
    while (batch.consumed() < end) {
      if (batch.consumed() > before && budget.spent()) return false;
      const int from = part.payloads_size() - static_cast<int>(end - batch.consumed());
      const int to = options.debounce().empty() ? part.payloads_size() : from + 1;
      Job first =
          options.debounce().empty()
              ? jobs_.keys.holder(request.queue(), options.idempotency_key())
              : debounce(meta_, jobs_, backlog_, request.queue(), options, part.payloads(from));
      if (!first) {
        first = add(request, part, number, from, to, batch.consumed());
        batch.set_jobs(batch.jobs() + to - from);
      }
      if (batch.consumed() == 0) batch.set_first_job(first.id);
      batch.set_consumed(batch.consumed() + to - from);
      batch.set_sealed(false);
    }
  }
  if (end == batch.consumed()) {
    batch.set_digest(request.digest());
    if (request.last()) batch.set_sealed(true);
  }
  return true;
}

// A Submit that may only change another job needs a batch, by which its resend is recognised.
bool Intake::is_debounced(const wire::Submit& request) {
  return static_cast<bool>(
      jobs_.keys.debouncing(request.queue(), request.parts(0).options().debounce()));
}

void Intake::point_to(Job holder, wire::Submitted& answer) {
  if (!jobs_.batches.visible(holder)) return;
  answer.set_batch(jobs_.batches.name_of(holder));
  answer.set_state(holder.state().state());
}

std::optional<wire::Submitted> Intake::submit(const wire::Submit& request, const Budget& budget) {
  try {
    auto answer = take(request, budget);
    if (answer) vetting_.close(request);
    return answer;
  } catch (const UsageError&) {
    vetting_.close(request);
    throw;
  }
}

std::optional<wire::Submitted> Intake::take(const wire::Submit& request, const Budget& budget) {
  const std::uint64_t inputs = check_submit(request);
  jobs_.queues.check_room(request.queue());
  BatchNumber number = jobs_.batches.find(request.batch());

  wire::Submitted answer;
  answer.set_batch(request.batch());
  const auto one_job = [&](JobId id) {
    answer.set_consumed(1);
    answer.set_sealed(true);
    answer.set_id(id);
  };
  const bool lone =
      inputs == 1 && request.parts_size() == 1 && request.last() && request.first_index() == 0;

  if (number < 0) {
    const stored::Batch single = jobs_.batches.describe(number);
    check_owner(single, request);
    if (lone && single.submitter() == request.submitter()) {
      one_job(-number);
      return answer;
    }
    number = lifecycle_.promote(jobs_.chunks.get(-number));
  } else if (number > 0) {
    check_owner(jobs_.batches.get(number), request);
  } else if (request.first_index() > 0) {
    return answer;
  } else if (const Job holder =
                 lone ? jobs_.keys.holder(request.queue(),
                                          request.parts(0).options().idempotency_key())
                      : Job{}) {
    one_job(holder.id);
    answer.set_duplicates(1);
    point_to(holder, answer);
    return answer;
  }
  if (!vetting_.passes(request, number, budget)) return std::nullopt;

  if (number == 0 && lone && request.max_failures() == 0 && !is_debounced(request)) {
    one_job(add_single(request).id);
    return answer;
  }
  if (number == 0) {
    number = jobs_.batches.create(request.batch());
    jobs_.batches.edit(number).set_queue(request.queue());
    jobs_.batches.edit(number).set_tag(request.tag());
  }

  const stored::Batch& batch = jobs_.batches.get(number);
  if (request.first_index() <= batch.consumed() && !append(number, request, budget)) {
    return std::nullopt;
  }
  answer.set_consumed(batch.consumed());
  answer.set_duplicates(batch.consumed() - batch.jobs());
  answer.set_sealed(batch.sealed());
  answer.set_id(batch.first_job());
  if (batch.consumed() == 1 && batch.jobs() == 0 && batch.sealed()) {
    point_to(jobs_.chunks.find(batch.first_job()), answer);
  }
  return answer;
}

}  // namespace drainq::producer
