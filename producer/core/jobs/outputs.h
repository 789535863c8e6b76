#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "producer/core/jobs/chunks.h"

// Outputs that are too large for a row of outcomes. A job has its own in a row. The stand-ins of a
// job share one copy, which lasts as long as any of them, since they may outlive that job.
namespace drainq::producer::outputs {

inline bool is_shared(Job job) { return job.state().large_output && job.stand_in(); }

void put(Ledger& ledger, Job job, std::string_view output);
std::string get(Ledger& ledger, Job job);
void erase(Ledger& ledger, Job job);

// For a remote store. The first two add to a wave that the caller fetches.
void read_ahead_put(Job job, std::string_view output, std::vector<Scan>& scans);
void read_ahead_get(Ledger& ledger, std::span<const Job> jobs, std::vector<Scan>& scans);
void read_ahead_erase(Ledger& ledger, std::span<const Job> jobs);

}  // namespace drainq::producer::outputs
