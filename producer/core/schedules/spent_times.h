#pragma once

#include <cstdint>

#include "ledger/records.pb.h"
#include "producer/core/schedules/timetable.h"

// A schedule's `spent` is a few spans, each as its first and last time, that cover every time that
// has had a job. Only the widest gaps between them are kept. So when a clock that had leapt ahead
// is put right, the schedule carries on at once, and still no time gets a second job.
namespace drainq::producer {

void spend_time(stored::Schedule& state, std::int64_t time);

// The first time after `time` that is not spent, or 0.
std::int64_t unspent_after(const stored::Schedule& state, const Timetable& timetable,
                           std::int64_t time);

// Its next time under the present rules of its zone, which need not be those that gave `next_at`.
// It may be a little before `now`.
std::int64_t next_in_zone(const stored::Schedule& state, const Timetable& timetable,
                          std::int64_t now);

}  // namespace drainq::producer
