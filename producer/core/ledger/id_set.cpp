#include "producer/core/ledger/id_set.h"

#include <algorithm>
#include <iterator>

namespace drainq::producer {

// Each run is twice its distance from the one before. If that is odd, its further length follows.
void IdSet::encode(Encoded& numbers) const {
  numbers.Clear();
  numbers.Reserve(static_cast<int>(runs_.size()));
  JobId before = 0;
  for (const auto [first, last] : runs_) {
    numbers.Add((2 * (first - before)) + (last > first ? 1 : 0));
    if (last > first) numbers.Add(last - first);
    before = last;
  }
}

IdSet IdSet::decode(const Encoded& numbers) {
  IdSet ids;
  JobId before = 0;
  for (int i = 0; i < numbers.size(); ++i) {
    const JobId first = before + (numbers[i] / 2);
    const bool has_length = numbers[i] % 2 == 1 && i + 1 < numbers.size();
    before = has_length ? first + numbers[++i] : first;
    ids.push({first, before});
  }
  return ids;
}

IdSet IdSet::range(JobId first, JobId last) {
  IdSet ids;
  ids.push({first, last});
  return ids;
}

void IdSet::push(Run run) {
  size_ += run.last - run.first + 1;
  if (!empty() && back() + 1 == run.first) {
    runs_.back().last = run.last;
  } else {
    runs_.push_back(run);
  }
}

void IdSet::insert(JobId id) {
  if (empty() || id > back()) return push({id, id});
  const auto next = std::ranges::lower_bound(runs_, id, {}, &Run::last);
  if (next->first <= id) return;
  ++size_;
  const bool joins_before = next != runs_.begin() && std::prev(next)->last + 1 == id;
  if (joins_before && id + 1 == next->first) {
    std::prev(next)->last = next->last;
    runs_.erase(next);
  } else if (joins_before) {
    std::prev(next)->last = id;
  } else if (id + 1 == next->first) {
    next->first = id;
  } else {
    runs_.insert(next, {id, id});
  }
}

bool IdSet::erase(JobId id) {
  const auto run = std::ranges::lower_bound(runs_, id, {}, &Run::last);
  if (run == runs_.end() || run->first > id) return false;
  --size_;
  if (run->first == run->last) {
    runs_.erase(run);
  } else if (id == run->first) {
    ++run->first;
  } else if (id == run->last) {
    --run->last;
  } else {
    const Run lower{run->first, id - 1};
    run->first = id + 1;
    runs_.insert(run, lower);
  }
  return true;
}

IdSet IdSet::take_runs(std::size_t count) {
  const auto end = runs_.begin() + static_cast<std::ptrdiff_t>(std::min(count, runs()));
  IdSet taken;
  std::for_each(runs_.begin(), end, [&](Run run) { taken.push(run); });
  runs_.erase(runs_.begin(), end);
  size_ -= taken.size_;
  return taken;
}

void IdSet::append(const IdSet& later) {
  for (const Run run : later.runs_) push(run);
}

void IdSet::copy_to(std::vector<JobId>& out, std::size_t most) const {
  for (const auto [first, last] : runs_) {
    for (JobId id = first; id <= last; ++id) {
      if (out.size() >= most) return;
      out.push_back(id);
    }
  }
}

std::vector<JobId> IdSet::all() const {
  std::vector<JobId> ids;
  ids.reserve(size_);
  copy_to(ids);
  return ids;
}

}  // namespace drainq::producer
