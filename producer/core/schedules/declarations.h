#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "producer/core/parts.h"
#include "producer/core/schedules/schedule_requests.h"

namespace drainq::producer {

// Which schedules each owner's workers have in their code. See wire::Declare. Nothing is stored:
// after a restart they say it again.
class Declarations : public UsesParts {
 public:
  using UsesParts::UsesParts;

  // Throws UsageError.
  void answer(const wire::Declare& request, const Rights& rights, wire::Declared& out);

  // The schedules that the request may not remove.
  ScheduleRequests::Spared spared(const wire::SetSchedules& request);

 private:
  // What many workers say alike.
  struct Code {
    std::string release;
    std::vector<std::string> queues;    // The patterns of their key.
    std::vector<std::uint64_t> names;   // Hashed, and sorted.
    std::vector<std::uint64_t> served;  // Their queues, likewise.

    auto operator<=>(const Code&) const = default;
  };

  struct Worker {
    std::int64_t started = 0;  // As first heard, so that delays cannot reorder the workers.
    std::int64_t due = 0;      // When it lapses, in time spent listening.
    std::uint64_t sets = 0;    // The sum of the names that it was last told to set.
  };

  struct Crew {
    bool counts = false;
    std::map<std::uint64_t, Worker> workers;
  };

  struct Owner {
    std::map<Code, Crew> crews;
    std::uint64_t view = 0;
  };

  bool is_rejected(const Code& code);
  std::size_t refresh();
  void assign(Owner& owner, const Code& code, const wire::Declare& request, wire::Declared& out);
  [[nodiscard]] std::uint64_t hash(const std::string& name) const {
    return hash_of(name, meta_.name_seed());
  }
  [[nodiscard]] bool has_heard_all() const { return parts_.sessions.listened() >= lapse_; }

  std::int64_t lapse_ = parts_.options.sizes.declaration_lapse_ms;
  std::map<std::string, Owner> owners_;
  // A count, so that a worker that comes and goes is not overlooked. Each producer has its own.
  std::uint64_t last_view_ = hash_of(sortable(meta_.now()), parts_.options.seed);
};

}  // namespace drainq::producer
