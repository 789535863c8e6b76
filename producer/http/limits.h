#pragma once

#include <chrono>
#include <cstddef>

#include "common/limits.h"

namespace drainq::producer::http {

using Clock = std::chrono::steady_clock;

// Both shrink in proportion if the process may not open that many descriptors.
inline constexpr std::size_t max_connections = 11'000;
inline constexpr std::size_t max_waits = 10'000;
// For the medium pool below, and for the large.
inline constexpr std::size_t max_memory_waits = 64;
static_assert(max_waits + (2 * max_memory_waits) < max_connections,
              "waiting requests must leave room for the others");

inline constexpr std::size_t max_line_bytes = 8 * limits::kib;
inline constexpr std::size_t max_head_bytes = 16 * limits::kib;

// Bodies that are not tiny, in either direction, share memory. Each size has a pool of its own,
// which slow larger ones cannot exhaust. As many may wait for the small one as for jobs, since one
// job's end may wake them all.
inline constexpr std::size_t tiny_body_bytes = 4 * limits::kib;
inline constexpr std::size_t small_body_bytes = 64 * limits::kib;
inline constexpr std::size_t medium_body_bytes = limits::mib;
inline constexpr std::size_t small_bodies_bytes = 32 * limits::mib;
inline constexpr std::size_t medium_bodies_bytes = 32 * limits::mib;
inline constexpr std::size_t large_bodies_bytes = 64 * limits::mib;
inline constexpr std::chrono::seconds memory_timeout{20};
static_assert(large_bodies_bytes >= limits::reply_bytes);

// A client is dropped once it is `max_lag` behind `min_bytes_per_second`; when every connection is
// taken, the one that is furthest behind is dropped at `crowded_lag`.
inline constexpr std::size_t min_bytes_per_second = 32 * limits::kib;
inline constexpr std::chrono::seconds max_lag{10};
inline constexpr std::chrono::milliseconds crowded_lag{250};
inline constexpr std::chrono::seconds crowded_timeout{1};  // Then new clients are refused.
inline constexpr std::chrono::seconds max_idle{75};  // Outlasts the usual 60 s of a proxy's pool.

inline constexpr std::chrono::minutes max_wait{5};
inline constexpr std::chrono::seconds core_timeout{20};
inline constexpr std::chrono::seconds probe_timeout{2};

// How often deadlines are looked at. One sweep is cheaper than a timer for each request.
inline constexpr std::chrono::milliseconds glance{250};
inline constexpr std::chrono::milliseconds stop_grace{4500};
static_assert(stop_grace + glance < std::chrono::seconds{5});

// How much of that a standby is kept waiting for the store.
inline constexpr std::chrono::milliseconds handover_grace{1000};

}  // namespace drainq::producer::http
