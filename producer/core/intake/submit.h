#pragma once

#include <optional>
#include <span>

#include "producer/core/intake/debounce.h"

namespace drainq::producer {

// Turns Submits into jobs.
class Intake : public UsesParts {
 public:
  explicit Intake(Parts& parts);

  // These two are for a Submit of one payload that the producer has made itself, under a new name.
  Job add_single(const wire::Submit& request, const Debounce::Plan& plan = {});
  stored::Batch& add_batch(const wire::Submit& request);

 private:
  void read_ahead(std::span<const wire::Submit* const> requests);
  Progress submit(const wire::Submit& request, wire::Submitted& out, Call& call);
  std::optional<wire::Submitted> take(const wire::Submit& request, const Budget& budget);
  Job add(const wire::Submit& request, const wire::Submit::Part& part, BatchNumber batch, int from,
          int to, std::uint64_t index, const Debounce::Plan& plan);
  void add_stand_in(BatchNumber number, std::string_view payload, Job holder);
  BatchNumber create_batch(const wire::Submit& request);
  bool append(BatchNumber number, const wire::Submit& request, const Budget& budget);
  void point_to(Job holder, bool to_its_batch, wire::Submitted& answer);

  Debounce debounce_{parts_};
};

}  // namespace drainq::producer
