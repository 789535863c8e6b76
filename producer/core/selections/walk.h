#pragma once

#include <map>
#include <optional>
#include <vector>

#include "producer/core/jobs/jobs.h"
#include "producer/core/lifecycle/filter.h"

namespace drainq::producer {

// Goes through the jobs that pass a filter, a stretch of ids at a time, for one step of a Select.
class Walk : public UsesJobs {
 public:
  Walk(Jobs& jobs, const Filter& filter);

  // These fill `found`, and return the id that they have come to.
  JobId up_from(JobId done, std::vector<Job>& found);  // The jobs are of one chunk.
  JobId down_from(JobId done, std::vector<Job>& found);

 private:
  // The first chunk that may have such a job from `id` to `last`.
  Chunk* next(JobId id, JobId last);
  void gather(Chunk& chunk, JobId first, JobId last, std::vector<Job>& found);
  void drop_hidden(std::vector<Job>& found);

  const Filter& filter_;
  std::optional<std::map<JobId, Chunk*>> leased_;  // By last job, if only running jobs pass.
};

}  // namespace drainq::producer
