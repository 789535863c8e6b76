#include "producer/core/schedules/spent_times.h"

#include <algorithm>

namespace drainq::producer {

void spend_time(stored::Schedule& state, std::int64_t time) {
  constexpr int most_spans = 4;
  auto& ends = *state.mutable_spent();
  const auto at = static_cast<int>(std::ranges::upper_bound(ends, time) - ends.begin());
  ends.Add(time);
  ends.Add(time);
  std::rotate(ends.begin() + at, ends.end() - 2, ends.end());
  if (ends.size() <= 2 * most_spans) return;

  // The gap that follows `time` stays: the schedule is about to go through it.
  int narrowest = 0;
  const auto width = [&](int gap) { return ends[gap + 1] - ends[gap]; };
  for (int gap = 1; gap + 1 < ends.size(); gap += 2) {
    if (gap != at + 1 && (narrowest == 0 || width(gap) < width(narrowest))) narrowest = gap;
  }
  ends.erase(ends.begin() + narrowest, ends.begin() + narrowest + 2);
}

std::int64_t unspent_after(const stored::Schedule& state, const Timetable& timetable,
                           std::int64_t time) {
  std::int64_t next = timetable.after(time);
  for (int span = 0; span + 1 < state.spent_size() && next != 0; span += 2) {
    if (next >= state.spent(span) && next <= state.spent(span + 1)) {
      next = timetable.after(state.spent(span + 1));
    }
  }
  return next;
}

std::int64_t next_in_zone(const stored::Schedule& state, const Timetable& timetable,
                          std::int64_t now) {
  const std::int64_t next = state.next_at();
  if (next == 0 || unspent_after(state, timetable, std::min(now, next - 1)) == next) return next;
  // The last time and the next have both moved. Searching from between them neither takes the one
  // again nor leaves the other out, even if `now` lies between its old instant and its new one.
  constexpr std::int64_t furthest_move_ms = 3 * std::int64_t{3'600'000};
  const std::int64_t last = std::max(state.last_scheduled_at(), state.skip().last_at());
  const std::int64_t lead = std::clamp<std::int64_t>((next - last) / 2, 1, furthest_move_ms);
  return unspent_after(state, timetable, std::max(next - lead, state.anchor_at()));
}

}  // namespace drainq::producer
