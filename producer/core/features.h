// The features that only answer requests. One that also works in the background is a member of
// Turns, with a row in its table of steps.
#pragma once

#include <array>

namespace drainq::producer {

struct Parts;
class ScheduleRequests;
class StepEndings;

// Each adds its kinds of request to `parts.kinds`.
void serve_drain(Parts& parts);
void serve_failures(Parts& parts);
void serve_logs(Parts& parts);
void serve_results(Parts& parts);
void serve_settings(Parts& parts);
void serve_show(Parts& parts);
void serve_signals(Parts& parts);
void serve_schedules(Parts& parts, ScheduleRequests& schedules);
void serve_select(Parts& parts, StepEndings& endings);
void serve_status(Parts& parts, ScheduleRequests& schedules);

inline constexpr std::array request_features{
    serve_drain,    serve_failures, serve_logs,    serve_results,
    serve_settings, serve_show,     serve_signals,
};

}  // namespace drainq::producer
