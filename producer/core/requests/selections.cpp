#include "producer/core/requests/selections.h"

#include <algorithm>
#include <vector>

#include "common/text/text.h"

namespace drainq::producer {

Filter Selections::filter_of(const wire::Select& request) {
  if (!wire::Select::Action_IsValid(request.action()) || request.cursor() > sign_bit / 2 ||
      request.states_size() > wire::State_ARRAYSIZE * 4 ||
      !std::ranges::all_of(request.states(), [](int s) { return wire::State_IsValid(s); })) {
    throw UsageError{"the action, a state or the cursor of a Select is not valid"};
  }
  Filter filter{request};
  JobId last = meta_.last_job();
  if (request.last_job() != 0) last = std::min(last, request.last_job());
  if (request.has_job()) {
    last = views_.require(request.job()).id;
    filter.request.set_cursor(std::max(request.cursor(), last - 1));
  } else if (request.has_batch()) {
    filter.batch = jobs_.batches.require(request.batch());
  } else if (request.has_queue()) {
    check_name("queue", request.queue());
    if (jobs_.queues.find(request.queue()) == nullptr) last = 0;
  }
  filter.request.set_last_job(last);
  return filter;
}

// Returns to how many of the jobs, which are of one chunk: at least one.
std::size_t Selections::apply(const wire::Select& request, std::span<const Job> jobs,
                              OutcomeReader& reader, const Budget& budget, wire::Selected& answer) {
  if (request.dry_run()) return jobs.size();
  if (request.action() == wire::Select::CANCEL) {
    std::vector<Job> waiting;
    std::vector<Job> running;
    for (const Job job : jobs) (job.state().waiting() ? waiting : running).push_back(job);
    lifecycle_.cancel(waiting);
    sessions_.cancel(running);
    return jobs.size();
  }

  const bool list = request.action() == wire::Select::LIST;
  if (list) {
    views_.foresee_list(jobs, reader);
  } else {
    reader.foresee(jobs);
    lifecycle_.foresee_retry(jobs);
  }
  std::size_t done = 0;
  while (done < jobs.size() && (done == 0 || !budget.spent())) {
    const Job job = jobs[done++];
    if (!list) {
      lifecycle_.retry(job, reader);
      continue;
    }
    wire::Job& out = *answer.add_jobs();
    views_.list(job, reader,
                request.whole_payloads() ? limits::payload_bytes : limits::preview_bytes, out);
    ledger_.charge(out.ByteSizeLong());  // Which also bounds the page.
  }
  return done;
}

void Selections::step(const wire::Select& request, Arena& arena, wire::Selected& answer) {
  const bool changes = request.action() != wire::Select::LIST && !request.dry_run();
  if (const wire::Selected* earlier = changes ? receipts_.find(request) : nullptr) {
    answer = *earlier;
    return;
  }
  Filter filter = filter_of(request);
  const JobId last = filter.request.last_job();
  const Sizes& sizes = ledger_.sizes();
  const Budget budget{ledger_, request.action() == wire::Select::LIST ? 4U : 1U};
  OutcomeReader reader{ledger_, arena};

  JobId cursor = filter.request.cursor();
  std::vector<Job> matches;
  while (cursor < last) {
    Chunk* chunk = filter.batch != 0 ? jobs_.chunks.next_in(filter.batch, cursor + 1)
                                     : jobs_.chunks.next(cursor + 1);
    if (chunk == nullptr || chunk->first() > last) {
      cursor = last;
      break;
    }
    matches.clear();
    for (Job job{chunk, std::max(cursor + 1, chunk->first())}; job.id <= chunk->last(); ++job.id) {
      if (filter.matches(job)) matches.push_back(job);
    }
    ledger_.charge(chunk->states.size() * sizeof(JobState) / 4);
    jobs_.batches.foresee(matches);
    std::erase_if(matches, [&](Job job) { return !jobs_.batches.visible(job); });

    const std::size_t done = matches.empty() ? 0 : apply(request, matches, reader, budget, answer);
    answer.set_matched(answer.matched() + done);
    cursor = done < matches.size() ? matches[done - 1].id : std::min(chunk->last(), last);
    if (budget.spent() || std::cmp_greater_equal(answer.jobs_size(), sizes.row_jobs) ||
        answer.matched() >= sizes.step_jobs) {
      break;
    }
  }
  jobs_.outcomes.rewrite(reader);

  answer.set_cursor(cursor);
  answer.set_last_job(last);
  answer.set_complete(cursor >= last);
  if (!changes) return;
  if (request.action() == wire::Select::CANCEL) {
    filter.request.set_cursor(cursor);
    answer.set_matched(answer.matched() + doom_.cancel_stepped(filter));
  }
  receipts_.add(request, answer);
}

}  // namespace drainq::producer
