#include "producer/core/jobs/segments.h"

#include <algorithm>
#include <utility>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {

std::uint32_t max_attempts(const Segment& segment) {
  return segment.options().has_attempts() ? segment.options().attempts() : limits::default_attempts;
}

SegmentPtr Segments::remember(Segment segment) {
  constexpr std::size_t cached = 2048;
  if (segments_.size() >= cached) segments_.clear();
  const JobId last = segment.last();
  return segments_[last] = std::make_shared<const Segment>(std::move(segment));
}

SegmentPtr Segments::add(Segment segment, const stored::Payloads& payloads) {
  ledger_.put(Table::segments, numbered(segment.last()), segment);
  ledger_.put(Table::payloads, numbered(segment.last()), payloads);
  ledger_.put(Table::batch_segments, in_batch(segment.batch(), segment.last()), stored::Mark{});
  return remember(std::move(segment));
}

void Segments::erase(const Segment& segment) {
  ledger_.erase(Table::segments, numbered(segment.last()));
  ledger_.erase(Table::batch_segments, in_batch(segment.batch(), segment.last()));
  segments_.erase(segment.last());
}

SegmentPtr Segments::next(JobId job) {
  if (job >= sign_bit) return nullptr;
  const auto cached = segments_.lower_bound(job);
  if (cached != segments_.end() && cached->second->first() <= job) return cached->second;
  const auto row = ledger_.first(Table::segments, numbered(job));
  return row ? remember(Ledger::read<Segment>(*row)) : nullptr;
}

SegmentPtr Segments::next_in(BatchNumber batch, JobId job) {
  const auto row =
      ledger_.first(Table::batch_segments, in_batch(batch, job), in_batch(batch, highest_number));
  return row ? get(row->key.number) : nullptr;
}

SegmentPtr Segments::find(JobId job) {
  auto segment = next(job);
  return segment && segment->first() <= job ? segment : nullptr;
}

SegmentPtr Segments::get(JobId job) {
  auto segment = find(job);
  if (!segment) Ledger::missing(Table::segments);
  return segment;
}

stored::Payloads& Segments::load_payloads(const Segment& segment) {
  const auto cached = std::ranges::find(payloads_, segment.last(), &Loaded::last);
  if (cached != payloads_.end()) {
    payloads_.splice(payloads_.begin(), payloads_, cached);
    return cached->record;
  }
  constexpr std::size_t cached_rows = 32;
  std::size_t bytes = 0;
  std::size_t rows = 0;
  payloads_.remove_if([&](const Loaded& loaded) {
    bytes += loaded.bytes;
    return ++rows >= cached_rows || bytes > cached_rows * row_bytes;
  });
  const std::size_t work = ledger_.work();
  auto record = ledger_.get<stored::Payloads>(Table::payloads, numbered(segment.last()));
  payloads_.push_front({segment.last(), ledger_.work() - work, std::move(record)});
  return payloads_.front().record;
}

const std::string& Segments::payload(const Segment& segment, JobId job) {
  return load_payloads(segment).payloads(static_cast<int>(job - segment.first()));
}

std::size_t Segments::take_payloads(const Segment& segment, JobId first, JobId last,
                                    std::size_t max_bytes,
                                    google::protobuf::RepeatedPtrField<std::string>& out) {
  auto& payloads = *load_payloads(segment).mutable_payloads();
  const int begin = static_cast<int>(first - segment.first());
  const int limit = static_cast<int>(last - segment.first()) + 1;
  int end = begin;
  std::size_t bytes = 0;
  while (end < limit && bytes < max_bytes) bytes += payloads[end++].size();

  if (end < payloads.size()) {
    for (int i = begin; i < end; ++i) *out.Add() = payloads[i];
  } else {
    // Dispatch goes in order, so the row is most likely done with: empty it instead of copying.
    payloads.DeleteSubrange(0, begin);
    out.Swap(&payloads);
    payloads_.pop_front();
  }
  return bytes;
}

}  // namespace drainq::producer
