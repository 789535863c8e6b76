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

// Whether a handler must not inherit the variable, because it would pass for a label of its job.
bool is_label_variable(std::string_view name);

}  // namespace drainq::consumer
