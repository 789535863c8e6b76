#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/simulation/model.h"

namespace drainq::simulation {

std::vector<Model::Job*> Model::prerequisites_of(const Job& dependent) {
  std::vector<Job*> found;
  found.reserve(dependent.input->after_inputs.size());
  for (const std::size_t input : dependent.input->after_inputs) found.push_back(&jobs_.at(input));
  for (const std::string& batch : dependent.input->options.after_batches()) {
    for (Job& each : jobs_of(batch)) found.push_back(&each);
  }
  return found;
}

// By all that the producer has read, whether a job can have ended in one way or the other.
void Model::check_condition(const Job& leased) {
  const auto may_have_succeeded = [](const Job* each) {
    return std::ranges::count(each->leases, wire::Run::SUCCEEDED, &Lease::reported) > 0;
  };
  const auto may_have_failed = [&](const Job* each) {
    const bool surely_succeeded = plan_.gentle && may_have_succeeded(each);
    return each->first_read && (each->maybe_retried || !surely_succeeded) &&
           (each->last_attempt_failed() || each->maybe_cancelled || each->maybe_retried ||
            each->batch->max_failures > 0 || each->input->dependent() ||
            (!plan_.gentle && (each->maybe_leased || each->leases.size() > 2)));
  };
  const std::vector<Job*> prerequisites = prerequisites_of(leased);
  const auto when = leased.input->options.when();
  for (const Job* each : prerequisites) {
    require(
        may_have_succeeded(each) || (when != wire::JobOptions::SUCCEEDED && may_have_failed(each)),
        "job {} is dispatched before job {} has ended as it must", leased.id, each->id);
  }
  require(when != wire::JobOptions::FAILED || std::ranges::any_of(prerequisites, may_have_failed),
          "job {} is dispatched although nothing has failed", leased.id);
}

void Model::run_got_results(JobId id, const std::string& lines) {
  std::istringstream stream{lines};
  std::string line;
  for (Job* each : prerequisites_of(job(id))) {
    require(!std::getline(stream, line).eof(), "job {} lacks the result of job {}", id, each->id);
    const auto result = nlohmann::json::parse(line, nullptr, false);
    require(result.is_object(), "job {} is given a broken line: {}", id, line);
    identify(result.at("id"), each - jobs_.data());
    const auto signed_it = [&](const Lease& lease) {
      return result.at("output") == signature(each->id, lease.token);
    };
    require(result.at("state") == "succeeded"
                ? std::ranges::any_of(each->leases, signed_it)
                : result.at("state") == "failed" || result.at("state") == "cancelled",
            "job {} is given a result that job {} never had: {}", id, each->id, line);
  }
  require(!std::getline(stream, line), "job {} is given too many results", id);
}

// That none waits for ever shows in the schedule's coming to an end. This is the other way for one
// to be left out.
void Model::audit_unmet(const std::vector<wire::Job>& shown) {
  for (const wire::Job& each : shown) {
    if (!is_unmet(each)) continue;
    const Job& known = job(each.id());
    const bool all_succeeded = std::ranges::all_of(prerequisites_of(known), [&](const Job* other) {
      return std::ranges::find(shown, other->id, &wire::Job::id)->state() == wire::STATE_SUCCEEDED;
    });
    require(known.input->dependent() &&
                known.input->options.when() ==
                    (all_succeeded ? wire::JobOptions::FAILED : wire::JobOptions::SUCCEEDED),
            "job {} stays cancelled although its condition holds", each.id());
  }
}

}  // namespace drainq::simulation
