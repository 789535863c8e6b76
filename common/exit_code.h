#pragma once

namespace drainq::exit_code {

inline constexpr int done = 0;
inline constexpr int jobs_failed = 1;
inline constexpr int usage = 2;
inline constexpr int unavailable = 3;
inline constexpr int grace_ran_out = 4;

inline constexpr int timed_out = 4;  // A step's wait.

// Of `drainq release wait`.
inline constexpr int rejected = 1;
inline constexpr int no_verdict = 4;

constexpr int interrupted_by(int signal) { return 128 + signal; }

}  // namespace drainq::exit_code
