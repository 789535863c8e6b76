// Groups the failed jobs by cause, over as many turns as it takes, for one request at a time.
#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "common/text/text.h"
#include "producer/core/features.h"
#include "producer/core/parts.h"

namespace drainq::producer {
namespace {

// What one request has counted so far.
struct FailureCount {
  struct Group {
    using Sighting = std::pair<std::int64_t, JobId>;

    Cause cause = 0;
    std::uint64_t jobs = 0;
    Sighting first{highest_number, 0};
    Sighting last{lowest_number, 0};
    std::vector<std::string> queues;
  };

  // Takes the groups out, and returns the largest `most`, in order. The rest count as others.
  std::vector<Group> take_largest(std::size_t most) {
    auto all = mapped(groups, [](auto& entry) { return std::move(entry.second); });
    groups.clear();
    const auto kept = all.begin() + static_cast<std::ptrdiff_t>(std::min(most, all.size()));
    std::ranges::partial_sort(all, kept, std::greater{},
                              [](const Group& group) { return std::tie(group.jobs, group.last); });
    std::for_each(kept, all.end(), [&](const Group& group) { others += group.jobs; });
    all.erase(kept, all.end());
    return all;
  }

  Key next{{}, lowest_number};
  bool counted = false;
  std::unordered_map<Cause, Group> groups;
  std::vector<Group> ranked;  // Once counted: those that still lack their example.
  std::uint64_t others = 0;
  wire::FailureReport report;
  stored::Causes record;  // It only saves allocations.
};

constexpr std::uint32_t usual_groups = 100;
constexpr std::uint32_t most_groups = 1000;
constexpr std::size_t most_group_queues = 10;
// Past this many causes the rare ones are forgotten, so a group's count may be a little low.
constexpr std::size_t tracked_causes = 20'000;
constexpr std::size_t group_work = 64;

void count_failures(Parts& parts, const wire::Failures& request, const Rights& rights,
                    const Row& row, FailureCount& count) {
  const std::int64_t since = request.has_since() ? request.since() : lowest_number;
  Ledger::decode(row, count.record);
  parts.ledger.charge(count.record.groups_size() * group_work);
  for (const stored::Causes::Group& stored : count.record.groups()) {
    const std::string& queue = count.record.queues().at(static_cast<int>(stored.queue()));
    if (!request.queue().empty() && queue != request.queue()) continue;
    if (!rights.covers(queue)) continue;

    std::uint64_t jobs = 0;
    FailureCount::Group::Sighting first;
    FailureCount::Group::Sighting last;
    Causes::for_each(row, stored, [&](JobId id, std::int64_t time) {
      if (time < since) return;
      last = {time, id};
      if (jobs++ == 0) first = last;
    });
    if (jobs == 0) continue;
    FailureCount::Group& group = count.groups[stored.cause()];
    group.cause = stored.cause();
    group.jobs += jobs;
    group.first = std::min(group.first, first);
    group.last = std::max(group.last, last);
    if (group.queues.size() < most_group_queues && std::ranges::count(group.queues, queue) == 0) {
      group.queues.push_back(queue);
    }
  }
  if (count.groups.size() <= tracked_causes) return;
  for (FailureCount::Group& group : count.take_largest(most_groups)) {
    count.groups[group.cause] = std::move(group);
  }
}

// A job may have been retried or purged since it was counted. If both a group's first and its last
// have, the whole group is most likely on its way out.
bool find_examples(Parts& parts, FailureCount& count, const Budget& budget) {
  const auto if_failed = [&](JobId id) {
    const Job job = parts.jobs.chunks.find(id);
    return parts.jobs.batches.visible(job) && job.state().place == Place::failed ? job : Job{};
  };
  constexpr std::size_t wave = 32;
  const std::span next = std::span{count.ranked}.first(std::min(count.ranked.size(), wave));
  const auto ids = mapped(next, [](const FailureCount::Group& group) { return group.last.second; });
  parts.jobs.chunks.read_ahead(ids);
  std::vector<Job> examples;
  for (const JobId id : ids) {
    if (const Job job = parts.jobs.chunks.find(id)) examples.push_back(job);
  }
  OutcomeReader reader{parts.ledger, OutcomeReader::Outputs::small};
  parts.jobs.read_ahead(examples, {.batch = true});
  reader.read_ahead(examples);

  const std::size_t done = Budget{parts.ledger, 4}.work_through(next, [&](auto& group) {
    Job example = if_failed(group.last.second);
    if (!example) example = if_failed(group.first.second);
    if (!example) return;
    wire::FailureGroup& out = *count.report.add_groups();
    out.set_cause(group.cause);
    out.set_count(group.jobs);
    out.set_error(reader.run(example).error());
    out.set_example(example.id);
    out.set_first_seen(group.first.first);
    out.set_last_seen(group.last.first);
    std::ranges::sort(group.queues);
    for (std::string& queue : group.queues) out.add_queues(std::move(queue));
  });
  count.ranked.erase(count.ranked.begin(),
                     count.ranked.begin() + static_cast<std::ptrdiff_t>(done));
  return !count.ranked.empty() && !budget.spent();
}

Progress answer_failures(Parts& parts, std::weak_ptr<FailureCount>& under_way,
                         const wire::Failures& request, wire::FailureReport& report, Call& call) {
  auto& count = call.kept<std::shared_ptr<FailureCount>>();
  if (!request.queue().empty()) check_name("queue", request.queue());
  if (const auto active = under_way.lock(); active && active != count) return Progress::later;
  if (!count) count = std::make_shared<FailureCount>();
  under_way = count;

  const Budget budget{parts.ledger, 8};
  while (!count->counted) {
    const auto rows = parts.jobs.causes.page(count->next);
    for (const Row& row : rows) count_failures(parts, request, call.rights, row, *count);
    if (rows.empty()) {
      count->counted = true;
      count->ranked = count->take_largest(
          request.limit() == 0 ? usual_groups : std::min(request.limit(), most_groups));
    } else if (budget.spent()) {
      return Progress::later;
    }
  }
  while (find_examples(parts, *count, budget)) {
  }
  if (!count->ranked.empty()) return Progress::later;
  report = count->report;
  report.set_others(count->others);
  count.reset();
  return Progress::answered;
}

}  // namespace

void serve_failures(Parts& parts) {
  const auto intent = [](const wire::Failures& request) {
    return Intent{Purpose::survey, request.queue()};
  };
  parts.kinds.add<wire::Failures, wire::FailureReport>(
      {intent, std::bind_front(answer_failures, std::ref(parts), std::weak_ptr<FailureCount>{})});
}

}  // namespace drainq::producer
