#include "producer/core/intake/submit.h"

#include <spdlog/fmt/compile.h>
#include <spdlog/fmt/fmt.h>

#include <vector>

#include "common/limits.h"
#include "common/text/text.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/requests/access.h"
#include "producer/core/steps/children.h"
#include "producer/format/job_options.h"

namespace drainq::producer {
namespace {

void expect(bool holds, std::string_view what, std::uint64_t limit) {
  if (!holds) throw UsageError{fmt::format("{} {}", what, limit)};
}

void check_submit(const wire::Submit& request) {
  if (request.submitter() == 0) throw UsageError{"a Submit needs a submitter that is not 0"};
  expect(request.tag().size() <= limits::key_bytes,
         "a batch's tag is longer than the limit in bytes,", limits::key_bytes);
  std::uint64_t inputs = 0;
  for (const wire::Submit::Part& part : request.parts()) {
    format::check_job_options(part.options());
    if (!part.options().idempotency_key().empty() && part.payloads_size() > 1) {
      throw UsageError{"an idempotency key goes with one payload only"};
    }
    for (const std::string& payload : part.payloads()) {
      expect(payload.size() <= limits::payload_bytes,
             "a payload is larger than the limit in bytes,", limits::payload_bytes);
    }
    inputs += part.payloads_size();
  }
  expect(inputs <= limits::message_items, "one Submit has more jobs than the limit,",
         limits::message_items);
}

void check_owner(const stored::Batch& batch, const wire::Submit& request) {
  const auto conflict = [&](std::string_view why) {
    return Refused{wire::Refusal::CONFLICT, fmt::format("the batch '{}' {}", batch.name(), why)};
  };
  if (batch.submitter() != request.submitter()) {
    if (!request.resume() && request.first_index() == 0) {
      throw conflict("exists already: choose another name, or add --resume to carry it on");
    }
    if (!request.resume() || request.first_index() < batch.consumed()) {
      throw conflict("was taken over by another submit with --resume");
    }
  }
  if (batch.queue() != request.queue()) {
    throw conflict(fmt::format("belongs to the queue '{}'", batch.queue()));
  }
}

bool is_lone(const wire::Submit& request) {
  return request.parts_size() == 1 && request.parts(0).payloads_size() == 1 && request.last() &&
         request.first_index() == 0;
}

// Clients make up such a name when the user gives none. Nobody will ask for that batch, so a lone
// duplicate need not stand in it.
bool is_lone_and_unnamed(const wire::Submit& request) {
  return is_lone(request) && !request.has_parent() &&
         request.batch().ends_with(fmt::format(FMT_COMPILE("-{:016x}"), request.submitter()));
}

// It becomes a Single unless it is a duplicate, and so makes no batch of the name that it gives.
bool takes_any_name(const wire::Submit& request) {
  return request.sent_once() && is_lone_and_unnamed(request) && request.max_failures() == 0 &&
         request.batch().size() <= limits::name_bytes / 2 &&
         request.parts(0).options().debounce().empty();
}

}  // namespace

Intake::Intake(Parts& parts) : UsesParts(parts) {
  const auto intent = [](const wire::Submit& request) {
    return Intent{Purpose::submit, request.queue(), request.batch()};
  };
  const auto check = [](const wire::Submit& request, const Access& access) {
    access.job(request.parent().job());
    for (const wire::Submit::Part& part : request.parts()) {
      for (const JobId id : part.options().after_jobs()) access.job(id);
      for (const std::string& name : part.options().after_batches()) access.batch(name);
    }
  };
  parts.kinds.add<wire::Submit, wire::Submitted>(
      {.intent = intent,
       .answer = std::bind_front(&Intake::submit, this),
       .check = check,
       .read_ahead = std::bind_front(&Intake::read_ahead, this),
       .most_bytes = SIZE_MAX});
}

void Intake::read_ahead(std::span<const wire::Submit* const> requests) {
  std::vector<std::string_view> names;
  std::vector<Newcomer> newcomers;
  std::vector<StepRows::Wanted> steps;
  for (const wire::Submit* request : requests) {
    names.emplace_back(request->batch());
    if (request->has_parent()) {
      steps.push_back({request->parent().job(), request->parent().step()});
    }
    for (const wire::Submit::Part& part : request->parts()) {
      newcomers.push_back({&request->queue(), &part.options()});
    }
  }
  jobs_.batches.read_ahead_names(names);
  jobs_.keys.read_ahead(newcomers);
  parts_.steps.read_ahead(steps);
  parts_.backlog.read_ahead(newcomers);
  parts_.prerequisite_check.read_ahead(requests);
}

// Makes jobs of the part's payloads from `from` up to `to`, and returns the first. With no `batch`
// it is a Single.
Job Intake::add(const wire::Submit& request, const wire::Submit::Part& part, BatchNumber batch,
                int from, int to, std::uint64_t index, const Debounce::Plan& plan) {
  stored::Single single;
  if (batch == 0) {
    single.set_unindexed(takes_any_name(request));
    single.set_name(single.unindexed()
                        ? Batches::name_with_id(request.batch(), meta_.last_job() + 1)
                        : request.batch());
    single.set_submitter(request.submitter());
    single.set_digest(request.digest());
    if (!request.tag().empty()) single.set_tag(request.tag());
  }
  const wire::JobOptions& options = part.options();
  if (options.at_most_once()) meta_.require(Feature::steps);
  const bool replaces = plan.action == Debounce::Plan::Action::replace;
  const std::int64_t due = options.has_at()
                               ? meta_.from_unix(options.at())
                               : meta_.now() + static_cast<std::int64_t>(options.delay_ms());
  const Origin origin{.queue = request.queue(),
                      .options = options,
                      .batch = batch,
                      .single = batch == 0 ? &single : nullptr,
                      .due = replaces ? plan.start : due,
                      .after_batches = parts_.prerequisite_check.batches_of(part),
                      .debounced_since = plan.since};
  Job first;
  for (int i = from; i < to; ++i) {
    const Job job = jobs_.chunks.add(origin, index++, part.payloads(i), i > from);
    parts_.backlog.watch_expiry(job);
    parts_.lifecycle.admit(job);
    if (job.dependent()) parts_.dependencies.add(job);
    if (!first) first = job;
  }
  debounce_.make_way(plan, first);
  jobs_.keys.add(first);
  jobs_.queues.get(request.queue()).metrics.submitted += to - from;
  return first;
}

void Intake::add_stand_in(BatchNumber number, std::string_view payload, Job holder) {
  stored::Batch& batch = jobs_.batches.edit(number);
  wire::JobOptions options;
  options.add_after_jobs(holder.id);
  const Origin origin{.queue = batch.queue(),
                      .options = options,
                      .batch = number,
                      .due = meta_.now(),
                      .stand_in = true};
  const Job job = jobs_.chunks.add(origin, batch.consumed(), payload, false);
  batch.set_jobs(batch.jobs() + 1);
  batch.set_stand_ins(batch.stand_ins() + 1);
  parts_.lifecycle.admit(job);
  parts_.dependencies.add(job);
}

Job Intake::add_single(const wire::Submit& request, const Debounce::Plan& plan) {
  const Job job = add(request, request.parts(0), 0, 0, 1, 0, plan);
  jobs_.batches.name_single(job);
  return job;
}

BatchNumber Intake::create_batch(const wire::Submit& request) {
  const BatchNumber number = jobs_.batches.create(request.batch());
  stored::Batch& batch = jobs_.batches.edit(number);
  batch.set_queue(request.queue());
  batch.set_tag(request.tag());
  batch.set_parent(request.parent().job());
  return number;
}

stored::Batch& Intake::add_batch(const wire::Submit& request) {
  const BatchNumber number = create_batch(request);
  append(number, request, Budget{ledger_});
  return jobs_.batches.edit(number);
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
      const Debounce::Plan plan = debounce_.plan(request.queue(), options, number);
      if (plan.merges()) debounce_.merge(plan, options, part.payloads(from));
      Job first = plan.merges() ? plan.latest
                                : jobs_.keys.holder(request.queue(), options.idempotency_key());
      if (!first) {
        first = add(request, part, number, from, to, batch.consumed(), plan);
        batch.set_jobs(batch.jobs() + to - from);
      } else if (!is_lone_and_unnamed(request)) {
        add_stand_in(number, part.payloads(from), first);
      }
      if (batch.awaited()) jobs_.news.revised.insert(number);
      if (batch.consumed() == 0) batch.set_first_job(first.id);
      batch.set_consumed(batch.consumed() + to - from);
      batch.set_sealed(false);
    }
  }
  // A parent's later run may have fewer children than one that was cut short.
  if (end == batch.consumed() || request.has_parent()) {
    batch.set_digest(request.digest());
    if (request.last()) batch.set_sealed(true);
  }
  return true;
}

void Intake::point_to(Job holder, bool to_its_batch, wire::Submitted& answer) {
  if (!jobs_.batches.visible(holder)) return;
  if (to_its_batch) answer.set_batch(jobs_.batches.name_of(holder));
  answer.set_state(holder.state().state());
}

Progress Intake::submit(const wire::Submit& request, wire::Submitted& out, Call& call) {
  try {
    auto answer = take(request, call.budget);
    if (!answer) return Progress::later;
    out = std::move(*answer);
  } catch (const UsageError&) {
    parts_.prerequisite_check.close(request);
    throw;
  }
  parts_.prerequisite_check.close(request);
  out.set_served(parts_.sessions.serves(request.queue()));
  if (!out.sealed() && out.consumed() > 0 && !request.has_parent()) {
    parts_.retention.still_open(jobs_.batches.require(request.batch()));
  }
  return Progress::answered;
}

// Stores the inputs of `request` that its batch does not have yet. If the budget ends first there
// is no answer, and a later turn is to call it again. Throws UsageError before anything has
// changed.
std::optional<wire::Submitted> Intake::take(const wire::Submit& request, const Budget& budget) {
  check_submit(request);
  jobs_.queues.check_room(request.queue());
  BatchNumber number = 0;
  if (takes_any_name(request)) {
    check_name("batch", request.batch());
  } else {
    number = jobs_.batches.find(request.batch());
  }
  if (jobs_.batches.deleting.contains(number)) {
    throw Refused{wire::Refusal::CONFLICT,
                  fmt::format("batch {} is being deleted, and takes no jobs until that is done",
                              request.batch())};
  }

  const Job parent = check_children(parts_, request, number);
  wire::Submitted answer;
  answer.set_batch(request.batch());
  const auto one_job = [&](JobId id) {
    answer.set_consumed(1);
    answer.set_sealed(true);
    answer.set_id(id);
  };
  const bool lone = is_lone(request);
  const Job holder =
      lone && number == 0
          ? jobs_.keys.holder(request.queue(), request.parts(0).options().idempotency_key())
          : Job{};
  if (number < 0) {
    const stored::Batch single = jobs_.batches.describe(number);
    check_owner(single, request);
    if (lone && single.submitter() == request.submitter()) {
      one_job(-number);
      return answer;
    }
    number = parts_.lifecycle.promote(jobs_.chunks.get(-number));
  } else if (number > 0) {
    check_owner(jobs_.batches.get(number), request);
  } else if (request.first_index() > 0) {
    return answer;
  } else if (holder && is_lone_and_unnamed(request)) {
    one_job(holder.id);
    answer.set_duplicates(1);
    point_to(holder, true, answer);
    return answer;
  }
  if (!parts_.prerequisite_check.passes(request, number, budget)) return std::nullopt;

  if (number == 0 && lone && !holder && request.max_failures() == 0 && !parent) {
    // A Submit that only changes another job needs a batch, by which its resend is recognised.
    if (const auto plan = debounce_.plan(request.queue(), request.parts(0).options(), 0);
        !plan.merges()) {
      const Job job = add_single(request, plan);
      one_job(job.id);
      answer.set_batch(jobs_.batches.name_of(job));
      return answer;
    }
  }
  if (number == 0) {
    number = create_batch(request);
    if (parent) begin_children(parts_, parent, request, number);
  }

  const stored::Batch& batch = jobs_.batches.get(number);
  if (request.first_index() <= batch.consumed()) {
    const bool complete = append(number, request, budget);
    parts_.prerequisite_check.note_added(request, number);
    if (!complete) return std::nullopt;
    if (parent && batch.sealed()) end_children(parts_, parent, request, batch);
  }
  answer.set_consumed(batch.consumed());
  answer.set_duplicates(duplicates(batch));
  answer.set_sealed(batch.sealed());
  answer.set_id(batch.first_job());
  if (batch.consumed() == 1 && duplicates(batch) == 1 && batch.sealed()) {
    point_to(jobs_.chunks.find(batch.first_job()), batch.jobs() == 0, answer);
  }
  return answer;
}

}  // namespace drainq::producer
