#include "producer/core/intake/submit_request.h"

#include "producer/core/requests/access.h"

namespace drainq::producer {

void serve_submit(Parts& parts, Intake& intake) {
  const auto intent = [](const wire::Submit& request) {
    return Intent{Purpose::submit, request.queue(), request.batch()};
  };
  const auto answer = [&](const wire::Submit& request, wire::Submitted& out, Call& call) {
    const auto submitted = intake.submit(request, call.budget);
    if (!submitted) return Progress::later;
    out = *submitted;
    out.set_served(parts.sessions.serves(request.queue()));
    if (!out.sealed() && out.consumed() > 0) {
      parts.retention.still_open(parts.jobs.batches.require(request.batch()));
    }
    return Progress::answered;
  };
  const auto check = [](const wire::Submit& request, const Access& access) {
    for (const wire::Submit::Part& part : request.parts()) {
      for (const JobId id : part.options().after_jobs()) access.job(id);
      for (const std::string& name : part.options().after_batches()) access.batch(name);
    }
  };
  parts.kinds.add<wire::Submit, wire::Submitted>(
      {.intent = intent,
       .answer = answer,
       .check = check,
       .read_ahead = std::bind_front(&Intake::foresee, &intake),
       .most_bytes = SIZE_MAX});
}

}  // namespace drainq::producer
