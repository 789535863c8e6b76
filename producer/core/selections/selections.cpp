#include "producer/core/selections/selections.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "common/step.h"
#include "common/text/text.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/selections/walk.h"
#include "producer/core/views/views.h"

namespace drainq::producer {

Filter Selections::filter_of(const wire::Select& request, const Rights& rights) {
  if (!wire::Select::Action_IsValid(request.action()) || request.cursor() > sign_bit / 2 ||
      request.states_size() > wire::State_ARRAYSIZE * 4 ||
      !std::ranges::all_of(request.states(), [](int s) { return wire::State_IsValid(s); })) {
    throw UsageError{"the action, a state or the cursor of a Select is not valid"};
  }
  if ((request.newest_first() || request.limit() != 0) && request.action() != wire::Select::LIST) {
    throw UsageError{"only a list can have a limit, or begin with the newest job"};
  }
  if (!request.from_step().empty()) {
    if (request.action() != wire::Select::RETRY) throw UsageError{"only a retry has a from_step"};
    check_step_name("step", request.from_step());
  }
  if (!request.within().empty()) throw UsageError{"only the producer sets `within`"};
  Filter filter{request};
  filter.request.mutable_within()->Assign(rights.queues.begin(), rights.queues.end());
  if (request.newest_first()) filter.request.clear_cursor();
  JobId last = meta_.last_job();
  if (request.last_job() != 0) last = std::min(last, request.last_job());
  if (request.has_job()) {
    last = require_job(parts_, request.job()).id;
    filter.request.set_cursor(std::max(filter.request.cursor(), last - 1));
  } else if (request.has_batch()) {
    filter.batch = jobs_.batches.require(request.batch());
  } else if (request.has_queue()) {
    check_name("queue", request.queue());
    if (jobs_.queues.find(request.queue()) == nullptr) last = 0;
  }
  filter.request.set_last_job(last);
  return filter;
}

// Keeps those that pass the further filters. If it stops early, it returns the last that it tried.
std::optional<JobId> Selections::narrow(const wire::Match& match, std::vector<Job>& jobs,
                                        OutcomeReader& reader) {
  // A single read also fetches the rows after it, which serves only those who go upwards.
  if (match.has_payload() && !jobs.empty() && jobs.front().id > jobs.back().id) {
    jobs_.read_ahead(jobs, {.payload = true});
  }
  read_ahead_match(jobs_, match, jobs, reader);
  const Budget budget{ledger_, 4};
  std::optional<JobId> stopped_at;
  std::erase_if(jobs, [&](Job job) {
    if (stopped_at) return true;
    const bool passes = passes_match(jobs_, match, job, &reader);
    if (budget.spent()) stopped_at = job.id;
    return !passes;
  });
  return stopped_at;
}

// Returns whether it may be.
bool Selections::retry(const wire::Select& request, Job job, OutcomeReader& reader,
                       wire::Selected& answer) {
  const auto leave = [&](std::string_view why) {
    if (!request.has_job()) return false;
    throw Refused{wire::Refusal::CONFLICT, fmt::format("job {} is not retried: {}", job.id, why)};
  };
  if (jobs_.deleting(job)) return leave("it is being deleted");
  if (job.state().outdated) {
    answer.set_outdated(answer.outdated() + 1);
    return leave(
        "its payload is outdated, since a later job has its debounce key; submit it anew to "
        "have it run last");
  }
  if (parts_.dependencies.closes_cycle(job)) {
    answer.set_in_cycle(answer.in_cycle() + 1);
    return leave("that would close a cycle, since it would wait for a job that waits for it");
  }
  if (const std::string why = endings_.objection(job, request.from_step()); !why.empty()) {
    answer.set_for_steps(answer.for_steps() + 1);
    return leave(why);
  }
  answer.set_matched(answer.matched() + 1);
  if (!request.dry_run()) endings_.retry(job, request.from_step(), reader);
  return true;
}

// A duplicate is retried through the job that has its key. If it has ended with that job, it also
// comes back with it.
void Selections::retry_duplicate(const wire::Select& request, Job job, OutcomeReader& reader,
                                 wire::Selected& answer) {
  const bool follows = job.state().unmet;
  if (!follows && !retry(request, job, reader, answer)) return;
  const Job holder = jobs_.chunks.find(job.shown_id());
  if (!jobs_.batches.visible(holder) || holder.batch() == job.batch() || !holder.state().final() ||
      holder.state().place == Place::succeeded ||
      (follows && holder.state().place != job.state().place)) {
    return;
  }
  // It may have failed again since an earlier step came to another of its duplicates.
  if (request.once() != 0 && jobs_.histories.get(holder).retried_by() == request.once()) return;
  wire::Selected uncounted;
  if (!retry(request, holder, reader, follows ? answer : uncounted) || request.dry_run()) return;
  jobs_.batches.resume(job);
  stored::History history = jobs_.histories.get(holder);
  history.set_retried_by(request.once());
  jobs_.histories.put(holder, history);
}

// Returns to how many of the jobs: at least one. Unless they are listed, they are of one chunk.
std::size_t Selections::apply(const wire::Select& request, std::span<const Job> jobs,
                              OutcomeReader& reader, const Budget& budget, wire::Selected& answer) {
  if (request.action() == wire::Select::CANCEL ||
      (request.action() == wire::Select::LIST && request.dry_run())) {
    answer.set_matched(answer.matched() + jobs.size());
    if (!request.dry_run()) parts_.sessions.cancel(jobs);
    return jobs.size();
  }
  const bool list = request.action() == wire::Select::LIST;
  if (list) {
    read_ahead_list(parts_, jobs, reader);
    if (request.newest_first()) jobs_.read_ahead(jobs, {.payload = true});
  } else if (!request.dry_run()) {
    reader.read_ahead(jobs);
    parts_.lifecycle.read_ahead_retry(jobs);
  }
  if (!list) parts_.steps.read_ahead_heads(jobs);
  return budget.work_through(jobs, [&](Job job) {
    if (list) {
      wire::Job& out = *answer.add_jobs();
      list_job(parts_, job, reader,
               request.whole_payloads() ? limits::payload_bytes : limits::preview_bytes, out);
      answer.set_matched(answer.matched() + 1);
      ledger_.charge(out.ByteSizeLong());  // Which also bounds the page.
    } else if (!job.state().final()) {
      return;  // It has been retried for a duplicate just now.
    } else if (job.stand_in()) {
      retry_duplicate(request, job, reader, answer);
    } else {
      retry(request, job, reader, answer);
    }
  });
}

Progress Selections::answer(const wire::Select& request, wire::Selected& answer, Call& call) {
  // A retry ends its batch's stop, and so has to wait until that has cancelled all that it will.
  if (request.action() == wire::Select::RETRY && !request.dry_run() &&
      (!endings_.catch_up(call.budget) || parts_.pending_cancels.sweeping() ||
       !parts_.prerequisite_check.may_retry(call.budget))) {
    return Progress::later;
  }
  step(request, call, answer);
  return Progress::answered;
}

void Selections::step(const wire::Select& request, const Call& call, wire::Selected& answer) {
  const bool changes = changes_jobs(request);
  if (const wire::Selected* earlier = changes ? receipts_.find(request) : nullptr) {
    answer = *earlier;
    return;
  }
  Filter filter = filter_of(request, call.rights);
  const JobId last = filter.request.last_job();
  const Sizes& sizes = ledger_.sizes();
  const std::size_t parts = changes ? 1 : 4;
  const Budget budget{ledger_, parts};
  const std::size_t most_listed = request.limit() == 0
                                      ? sizes.row_jobs
                                      : std::min<std::size_t>(request.limit(), sizes.row_jobs);
  OutcomeReader reader{ledger_, OutcomeReader::Outputs::small};

  // Either way the cursor is the last id that is done.
  const bool down = request.newest_first();
  const JobId end = down ? filter.request.cursor() + 1 : last;
  JobId cursor = !down                   ? filter.request.cursor()
                 : request.cursor() == 0 ? last + 1
                                         : std::min(request.cursor(), last + 1);
  const auto is_complete = [&] { return down ? cursor <= end : cursor >= end; };
  Walk walk{jobs_, filter};
  std::vector<Job> matches;
  while (!is_complete()) {
    cursor = down ? walk.down_from(cursor, matches) : walk.up_from(cursor, matches);
    if (request.has_match()) cursor = narrow(request.match(), matches, reader).value_or(cursor);
    if (const std::size_t room = most_listed - answer.jobs_size();
        request.limit() != 0 && matches.size() > room) {
      matches.resize(room);
      cursor = matches.back().id;
    }
    // What it took to find them is not to be wasted.
    const Budget for_found = request.has_match() || down ? Budget{ledger_, parts} : budget;
    const std::size_t done =
        matches.empty() ? 0 : apply(request, matches, reader, for_found, answer);
    if (done < matches.size()) cursor = matches[done - 1].id;
    if (budget.spent() || std::cmp_greater_equal(answer.jobs_size(), most_listed) ||
        answer.matched() >= sizes.step_jobs) {
      break;
    }
  }
  jobs_.outcomes.rewrite(reader);

  answer.set_cursor(cursor);
  answer.set_last_job(last);
  answer.set_complete(is_complete());
  if (!changes) return;
  if (request.action() == wire::Select::CANCEL) {
    filter.request.set_cursor(cursor);
    answer.set_matched(answer.matched() + parts_.pending_cancels.cancel_stepped(filter));
  }
  receipts_.add(request, answer);
}

}  // namespace drainq::producer
