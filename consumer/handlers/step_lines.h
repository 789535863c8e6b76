#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/ids.h"
#include "common/text/json.h"
#include "drainq/consumer.pb.h"

// The JSON lines that are spoken with a persistent handler about a job's steps.

namespace drainq::consumer {

struct StepLine {
  wire::StepCall call;
  std::string fault;  // If it cannot be made.
};

// For the members of a line that has a "step".
StepLine read_step_line(std::vector<JsonField>& fields);
void append_step_line(std::string& out, JobId job, const wire::StepAnswer& answer);

}  // namespace drainq::consumer
