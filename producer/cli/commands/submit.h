#pragma once

#include "producer/cli/input/input.h"
#include "producer/cli/output/console.h"
#include "producer/cli/output/follower.h"
#include "producer/client/submitter.h"

namespace drainq::cli {

struct SubmitOptions {
  InputOptions input;
  client::Submission submission;
  ResultsOptions results;
};

// Hands the submitter as much input as it has room for, without waiting. Returns whether more of
// the input is what to wait for next. With `single`, a second job is an error and nothing is sent.
bool feed(JobSource& input, client::Submitter& submitter, bool single = false);

}  // namespace drainq::cli
