#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "common/exit_code.h"
#include "common/os/files.h"
#include "common/step.h"
#include "common/text/text.h"
#include "drainq/consumer.pb.h"
#include "drainq/error.h"
#include "drainq/job_options.h"

namespace drainq::cli {

// How a job's command takes steps, one at a time: through the consumer that runs it. A wait that
// suspends the job does not return.
class StepLink {
 public:
  StepLink() {
    const std::string name = variable("DRAINQ_STEPS");
    if (name.empty()) {
      throw UsageError{
          "steps are for the command of a job, as in `drainq-consumer QUEUE -- ./script.sh`; a "
          "persistent handler has lines for them"};
    }
    report_.set_job(read_number<JobId>(variable("DRAINQ_JOB_ID")).value_or(0));
    report_.set_lease(read_number<std::uint64_t>(variable("DRAINQ_LEASE")).value_or(0));
    socket_ = step_socket(name, false);
  }

  // These throw UsageError for a refusal, and UnavailableError if the job is to stop.
  wire::StepAnswer begin(const wire::Step& step,
                         std::optional<std::chrono::milliseconds> timeout = {}) {
    if (is_wait(step) && !variable("DRAINQ_STEP_KEY").empty()) throw nested_wait(step.name());
    report_.clear_step();
    if (timeout) report_.mutable_step()->set_timeout_ms(timeout->count());
    return call(wire::StepCall::BEGIN, step);
  }
  wire::StepAnswer call(wire::StepCall::Action action, const wire::Step& step) {
    report_.mutable_step()->set_action(action);
    *report_.mutable_step()->mutable_step() = step;
    wire::StepAnswer answer;
    if (!send_sized(socket_.get(), report_) || !receive_sized(socket_.get(), answer)) {
      throw UnavailableError{"this run of the job has ended, or is another user's"};
    }
    if (!answer.has_refusal()) return answer;
    const std::string why = printable(answer.refusal().message());
    if (answer.refusal().reason() == wire::Refusal::CONFLICT) throw UnavailableError{why};
    throw UsageError{why};
  }

  // Returns `status`. If the job's command ends with it too, before another step, the job has
  // failed for good.
  int fail_with(int status) {
    wire::Step note;
    note.set_exit_code(status);
    call(wire::StepCall::DROP, note);
    return status;
  }

  [[nodiscard]] client::Parent parent(const wire::Step& submit) const {
    return {report_.job(), report_.lease(), submit.name(), submit.batch()};
  }

 private:
  Descriptor socket_;
  wire::Report report_;
};

}  // namespace drainq::cli
