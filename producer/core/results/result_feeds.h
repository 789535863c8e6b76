#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <utility>

#include "producer/core/parts.h"

namespace drainq::producer {

// Sends a consumer the results of the prerequisites of a job that it holds, a page for each asking.
class ResultFeeds : public UsesParts {
 public:
  using UsesParts::UsesParts;

  void ask(const Route& route, const wire::FromConsumer& message);
  void serve();
  [[nodiscard]] bool busy() const { return !order_.empty(); }

 private:
  struct Asking {
    Route route;
    wire::FromConsumer message;
  };

  [[nodiscard]] Job leased(const wire::FromConsumer& message) const;

  void note_revisions();

  std::map<JobId, Asking> askings_;
  std::deque<JobId> order_;
  // By lease and job: whether its prerequisites are as they were at its first page.
  std::map<std::pair<std::uint64_t, JobId>, bool> begun_;
};

}  // namespace drainq::producer
