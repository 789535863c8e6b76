#include "producer/core/jobs/ages.h"

#include <algorithm>

namespace drainq::producer {

Ages Ages::decode(const Encoded& numbers) {
  Ages ages;
  std::int64_t before = 0;
  for (int i = 0; i + 2 < numbers.size(); i += 3) {
    const std::int64_t from = before + numbers[i];
    before = from + numbers[i + 1];
    ages.buckets_.push_back({from, before, numbers[i + 2]});
  }
  return ages;
}

void Ages::encode(Encoded& numbers) const {
  numbers.Clear();
  std::int64_t before = 0;
  for (const auto [from, to, jobs] : buckets_) {
    for (const std::int64_t number : {from - before, to - from, jobs}) numbers.Add(number);
    before = to;
  }
}

void Ages::add(std::int64_t since) {
  const auto bucket = std::ranges::lower_bound(buckets_, since, {}, &Bucket::to);
  if (bucket != buckets_.end() && bucket->from <= since) {
    ++bucket->jobs;
    return;
  }
  buckets_.insert(bucket, {since, since, 1});

  constexpr std::size_t most = 48;
  if (buckets_.size() <= most) return;
  const auto joint_width = [](auto lower) { return (lower + 1)->to - lower->from; };
  auto narrowest = buckets_.begin();
  for (auto lower = narrowest; lower + 1 != buckets_.end(); ++lower) {
    if (joint_width(lower) < joint_width(narrowest)) narrowest = lower;
  }
  narrowest->to = (narrowest + 1)->to;
  narrowest->jobs += (narrowest + 1)->jobs;
  buckets_.erase(narrowest + 1);
}

void Ages::remove(std::int64_t since) {
  const auto bucket = std::ranges::lower_bound(buckets_, since, {}, &Bucket::to);
  if (bucket != buckets_.end() && --bucket->jobs == 0) buckets_.erase(bucket);
}

}  // namespace drainq::producer
