#include "producer/core/lifecycle/filter.h"

#include <string>
#include <string_view>
#include <vector>

#include "producer/core/jobs/cause.h"
#include "producer/core/jobs/leases.h"

namespace drainq::producer {
namespace {

bool asks_for_error(const wire::Match& match) { return match.has_cause() || match.has_error(); }

bool asks_for_run(const wire::Match& match) {
  return asks_for_error(match) || match.has_consumer() || match.has_release();
}

// As far as can be told without reading anything.
bool may_match(const wire::Match& match, Job job) {
  return (!match.has_tenant() || job.options().tenant() == match.tenant()) &&
         (!match.has_group() || job.options().group() == match.group()) &&
         (!asks_for_error(match) || job.state().place != Place::succeeded);
}

bool error_matches(const wire::Match& match, const std::string& error) {
  return error.find(match.error()) != std::string::npos &&
         (!match.has_cause() || cause_of(error) == match.cause());
}

template <class Holder>
bool holder_matches(const wire::Match& match, const Holder& holder) {
  return (!match.has_consumer() || holder.consumer() == match.consumer()) &&
         (!match.has_release() || holder.release() == match.release());
}

bool run_matches(Jobs& jobs, const wire::Match& match, Job job, OutcomeReader* reader) {
  if (job.state().final()) {
    return holder_matches(match, reader->row(job).record) &&
           error_matches(match, reader->run(job).error());
  }
  const Lease* lease = job.state().lease;
  if (lease != nullptr && !holder_matches(match, lease->record)) return false;
  if (lease != nullptr && !asks_for_error(match)) return true;
  const stored::History history = jobs.histories.get(job);
  if (history.runs().empty()) return false;
  const wire::Run& last = *history.runs().rbegin();
  return (lease != nullptr || holder_matches(match, last)) && error_matches(match, last.error());
}

}  // namespace

void read_ahead_match(Jobs& jobs, const wire::Match& match, std::span<const Job> some,
                      OutcomeReader& reader) {
  // What one job needs is read ahead anyway, which serves the next chunks too.
  if (!asks_for_run(match) || some.size() < 2) return;
  std::vector<Job> ended;
  std::vector<Job> unfinished;
  for (const Job job : some) {
    if (may_match(match, job)) (job.state().final() ? ended : unfinished).push_back(job);
  }
  reader.read_ahead(ended);
  jobs.read_ahead(unfinished, {.history = true});
}

bool passes_match(Jobs& jobs, const wire::Match& match, Job job, OutcomeReader* reader) {
  return may_match(match, job) &&
         (!match.has_payload() ||
          jobs.chunks.payload(job).find(match.payload()) != std::string_view::npos) &&
         (!asks_for_run(match) || run_matches(jobs, match, job, reader));
}

}  // namespace drainq::producer
