#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "producer/core/jobs/jobs.h"
#include "producer/core/waiting/backlog.h"

namespace drainq::producer {

// The steps and signals of the jobs that have any. Each such job has a head, whose series is in the
// keys of all its other rows. Its steps and its signals are numbered from 1.
//
//   steps:       minus the job                a stored::Steps, the head
//                series, 0, number            a wire::Step
//                series, 1, number            a stored::Signal, until a wait takes it
//   step_index:  (series, 'n', name; 0)       the number of the latest step with that name
//                (series, 'c'; number)        the batch of children that the step has made
//                (series, 'u'; minus number)  the step has an undo
//                (series, 'm', name; number)  such a signal is there
//                (series, 'o'; hash)          a signal has come with that `once`
class StepRows : public UsesJobs {
 public:
  using Head = stored::Steps;
  static constexpr std::int64_t never =
      limits::latest_time;  // The `due` of a wait with no timeout.

  struct Found {
    std::uint32_t number = 0;  // 0 if the job has never had a step of that name.
    wire::Step step;           // It has no name if it is forgotten.

    [[nodiscard]] bool stands() const {
      return !step.name().empty() && step.status() != wire::Step::UNDONE;
    }
  };
  struct Wanted {
    JobId job = 0;
    std::string_view step;
    const wire::StepCall* call = nullptr;
  };
  struct Listed {
    std::uint32_t number = 0;  // 0 if there is none.
    BatchNumber batch = 0;
  };

  StepRows(Jobs& jobs, Backlog& backlog) : UsesJobs(jobs), backlog_(backlog) {}

  void read_ahead_heads(std::span<const Job> jobs);
  void read_ahead_heads(std::span<const JobId> ids);
  void read_ahead(std::span<const Wanted> steps);  // Of running jobs.
  void read_ahead_undo(std::span<const JobId> ids);

  // References to heads last until the next flush.
  const Head& head(Job job);        // An empty one if it has none.
  const Head* find_head(JobId id);  // The job may be gone.
  Head& edit(JobId id);

  Found find(Job job, std::string_view name);
  wire::Step get(const Head& head, std::uint32_t number);
  // Adds some of the steps from `from` on that are not forgotten. Returns where to go on.
  std::uint32_t page(const Head& head, std::uint32_t from,
                     google::protobuf::RepeatedPtrField<wire::Step>& out);
  static bool is_forgotten(const Head& head, std::uint32_t number);
  static std::int64_t row_of(const Head& head, std::uint32_t number);
  static std::uint32_t number_in(std::int64_t row);

  // For a running job. The first throws UsageError if it can have no more.
  void check_room(Job job);
  std::uint32_t add(Job job, const wire::Step& step, BatchNumber children = 0);
  void put(const Head& head, std::uint32_t number, const wire::Step& step);
  void forget_from(Job job, std::uint32_t number);

  // The first step from `from` on with children, and the last up to `to` with an undo.
  Listed next_children(const Head& head, std::uint32_t from);
  Listed previous_undo(const Head& head, std::uint32_t to);

  static Scan once_row(const Head& head, std::string_view once);
  void add_signal(Job job, const wire::Signal& signal);
  // Gives the wait the oldest of its signals, if one came before it was due.
  bool take_signal(Job job, wire::Step& wait);
  // What the job may wait for has happened. If it is suspended for that, it runs again.
  void note_event(Job job, Awaits event);

  // The next rows of a job that is gone. erase() removes them, and returns whether none is left.
  [[nodiscard]] std::array<Scan, 2> rows_left(const Head& head) const;
  bool erase(JobId id);

  void flush();

 private:
  struct Entry {
    Head head;
    bool dirty = false;
  };

  Head& open(Job job);
  static Scan page_rows(const Head& head, std::uint32_t from, const Sizes& sizes);

  Backlog& backlog_;
  std::unordered_map<JobId, Entry> heads_;
  std::vector<JobId> dirty_;
};

}  // namespace drainq::producer
