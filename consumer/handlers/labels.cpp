#include "consumer/handlers/labels.h"

#include <memory>

#include "common/job_option_table.h"
#include "common/text/json.h"
#include "common/text/time_text.h"

namespace drainq::consumer {
namespace {

struct Label {
  std::string_view name;
  std::string_view variable;
  std::string_view value;  // Empty if the job lacks it.
  bool is_json = false;    // And not text.
};

template <class Visit>
void each_label(const Job& job, Visit visit) {
  const wire::Lease& lease = *job.labels;
  visit({"batch", "DRAINQ_BATCH", lease.batch()});
  for (const JobOption& option : leased_job_options) {
    if (option.variable.empty()) continue;
    const JobOption::Value value = option.in_lease.get(lease);
    const bool is_number = value.text.empty() && option.in_lease.has(lease);
    visit({option.name, option.variable, is_number ? std::to_string(value.number) : value.text,
           is_number});
  }
  visit({"scheduled_at", "DRAINQ_SCHEDULED_AT",
         lease.scheduled_at() != 0 ? format_time(lease.scheduled_at()) : ""});
  visit({"results_file", "DRAINQ_RESULTS", job.results_file});
  visit({"max_attempts", "DRAINQ_MAX_ATTEMPTS", std::to_string(lease.max_attempts()), true});
  visit({"submitted_at", "DRAINQ_SUBMITTED_AT", format_time(lease.submitted_at())});
  std::string headers;
  append_headers(headers, lease.headers());
  visit({"headers", "DRAINQ_HEADERS", headers, true});
}

}  // namespace

void append_labels(std::string& out, const Job& job) {
  each_label(job, [&](const Label& label) {
    out += ',';
    if (!label.value.empty() && !label.is_json) {
      return append_json_bytes(out, label.name, label.value);
    }
    out.append("\"").append(label.name).append("\":");
    out += label.value.empty() ? "null" : label.value;
  });
}

void add_label_variables(std::vector<std::string>& variables, const Job& job) {
  each_label(job, [&](const Label& label) {
    // Cut short at a NUL, a group would pass for another.
    if (label.value.empty() || label.value.find('\0') != std::string_view::npos) return;
    variables.emplace_back(label.variable).append("=").append(label.value);
  });
}

std::vector<std::string_view> label_variables() {
  std::vector<std::string_view> names;
  each_label({.labels = std::make_shared<wire::Lease>()}, [&](const Label& label) {
    // TRACEPARENT is not ours, and stays for a job that has no trace.
    if (label.variable.starts_with("DRAINQ_")) names.push_back(label.variable);
  });
  return names;
}

}  // namespace drainq::consumer
