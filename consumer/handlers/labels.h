// What a program is told about its job besides its id and payload. The options among these labels
// come from the table of job options.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "consumer/core/job.h"

namespace drainq::consumer {

// As members of a JSON object, each after a comma. One that the job lacks is null.
void append_labels(std::string& out, const Job& job);

// As NAME=VALUE, for those that the job has.
void add_label_variables(std::vector<std::string>& variables, const Job& job);

// Those that a handler must not inherit, because they would pass for labels of its job.
std::vector<std::string_view> label_variables();

}  // namespace drainq::consumer
