#pragma once

#include <string>
#include <utility>
#include <vector>

#include "producer/core/jobs/chunk.h"
#include "producer/core/jobs/queues.h"
#include "producer/core/ledger/id_lists.h"

namespace drainq::producer {

// The jobs with no tenant that could run now, in the order in which they will: a queue has a lane
// for each priority, and further ones for its suspects.
class Lanes {
 public:
  Lanes(Ledger& ledger, Queues& queues) : queues_(queues), lists_(ledger) {}

  // The name of the lane for such a job, and the range that a queue's lanes lie in.
  static std::string level(const std::string& queue, const wire::JobOptions& options, bool suspect);
  static std::pair<std::string, std::string> levels(const std::string& queue, bool suspects);
  static bool has_suspects(const std::string& queue, const std::string& level) {
    return level[queue.size() + 2] != 0;
  }

  void add(Job job);
  void remove(Job job);

  // The queue's next jobs or next suspects: at least one if it has any, and `most` at most.
  std::vector<JobId> upcoming(Queue& queue, bool suspects, std::size_t most, const Budget& budget);

  IdLists& lists() { return lists_; }

  void flush();

 private:
  IdLists::List& lane_of(Queue& queue, Job job);
  void count(Queue& queue, Job job, std::int64_t change);

  Queues& queues_;
  IdLists lists_;

  // The lane that was last used.
  struct {
    const Queue* queue = nullptr;
    std::int32_t priority = 0;
    bool suspects = false;
    IdLists::List* list = nullptr;
  } latest_;
};

}  // namespace drainq::producer
