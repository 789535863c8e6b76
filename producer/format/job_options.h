// Reads and checks job options, by the rows of their table.
#pragma once

#include <drainq/job.pb.h>

#include <cstdint>
#include <string_view>

#include "common/job_option_table.h"

namespace drainq::format {

// Throws UsageError for an unknown name.
const JobOption& find_job_option(std::string_view name);

// Sets it from what a user typed; a list gains the items between the commas, and headers are a
// JSON object. Throws UsageError, with the name in front.
void set_job_option(wire::JobOptions& options, const JobOption& option, std::string_view text);
void set_job_option(wire::JobOptions& options, std::string_view name, std::string_view text);

// `own` overrides what `options` has, and its headers those of the same names.
void merge_job_options(wire::JobOptions& options, const wire::JobOptions& own);
inline wire::JobOptions merged_job_options(wire::JobOptions options, const wire::JobOptions* own) {
  if (own != nullptr) merge_job_options(options, *own);
  return options;
}

// Throws UsageError unless a job may have these options together. Clients ask it to name the line
// at fault, and the producer to be sure.
void check_job_options(const wire::JobOptions& options);

// These throw UsageError for one that is past its limit, or for an empty key.
void check_key(std::string_view key);
void check_payload(std::string_view payload);

// "5", "+5" or "5.0". Throws UsageError.
std::int64_t parse_whole_number(std::string_view text, std::int64_t least, std::int64_t most);

}  // namespace drainq::format
