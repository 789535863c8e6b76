#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

// Every limit and every interval that more than one part depends on.
namespace drainq::limits {

using std::chrono::milliseconds;

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

// What users can send and get back.
inline constexpr std::size_t payload_bytes = 16 * mib;
inline constexpr std::size_t output_bytes = 16 * mib;
inline constexpr std::size_t stderr_bytes = 64 * kib;
inline constexpr std::size_t checkpoint_bytes = mib;
inline constexpr std::size_t error_bytes = 4 * kib;
inline constexpr std::size_t progress_bytes = kib;
inline constexpr std::size_t name_bytes = 128;
inline constexpr std::size_t key_bytes = kib;
inline constexpr std::size_t header_bytes = 8 * kib;  // The names and values of one job.
inline constexpr std::size_t json_depth = 256;
inline constexpr std::uint32_t attempts = 1'000'000;
inline constexpr milliseconds duration = std::chrono::days{36'500};
inline constexpr std::int64_t latest_time = 253'402'300'800'000;  // The year 10000, in Unix ms.
inline constexpr std::size_t prerequisites = 20'000;  // Jobs and batches that one job names.
inline constexpr std::size_t queues = 10'000;
inline constexpr std::size_t consumers = 10'000;
inline constexpr std::size_t queues_per_consumer = 4096;
inline constexpr std::uint32_t slots = 4096;
inline constexpr std::size_t schedule_payload_bytes = 64 * kib;
inline constexpr std::size_t schedules_at_once = 1000;     // In one request.
inline constexpr std::size_t declared_names = 4096;        // Schedules, by one worker.
inline constexpr std::size_t declaration_bytes = 4 * mib;  // In memory, of all workers.

// Of one job's steps and signals.
inline constexpr std::size_t steps = 1'000'000;
inline constexpr std::size_t signals = 1'000'000;
inline constexpr std::size_t step_result_bytes = mib;  // Also of a signal's value.
inline constexpr std::size_t step_name_bytes = 256;    // Also of a signal's name.
inline constexpr std::size_t awaited_signals = 16;     // Names, in one wait.
inline constexpr std::size_t shown_waits = 16;

// Job options that were not given.
inline constexpr std::uint32_t default_attempts = 10;
inline constexpr milliseconds default_backoff{5000};
inline constexpr milliseconds default_max_backoff = std::chrono::hours{1};

// Messages. A sender stops adding to one at `message_fill_bytes`; its last item may be of any size.
inline constexpr std::size_t message_fill_bytes = 256 * kib;
inline constexpr std::size_t message_items = 16'384;  // Jobs in a Submit, reports in a Reports.
inline constexpr std::size_t message_bytes = 20 * mib;
inline constexpr std::size_t parsed_item_bytes = 32 * mib;  // In memory, without their text.
inline constexpr std::size_t announced_bytes = 64 * kib;    // Larger ones follow a `coming_bytes`.
inline constexpr std::size_t requests_in_flight = 16;       // Large ones, for one connection.
inline constexpr std::size_t small_requests_in_flight = 4096;
inline constexpr std::size_t held_jobs = 65'536;        // By one consumer, prefetched or not.
inline constexpr std::size_t preview_bytes = 200;       // "The start of the payload".
inline constexpr std::size_t notices = 10;              // Retries or failures told in full.
inline constexpr std::size_t recent = 100;              // Batches or failures in a status.
inline constexpr std::size_t held_requests = 20'000;    // Waiting for jobs, at one producer.
inline constexpr std::size_t awaited_at_once = 250;     // A Show's `or_ids`.
inline constexpr std::size_t awaited_jobs = 1'000'000;  // The `or_ids` of all held requests.
inline constexpr milliseconds hold{30'000};

static_assert(message_bytes > payload_bytes + checkpoint_bytes + (4 * message_fill_bytes));
static_assert(message_bytes > output_bytes + stderr_bytes + error_bytes + (4 * message_fill_bytes));
static_assert(held_jobs > slots);

// Only a Reply can hold both a payload and an output.
inline constexpr std::size_t reply_bytes = 2 * message_bytes;

// Small commits that the store holds as a journal before they go to its tables.
inline constexpr std::size_t journal_bytes = 512 * kib;

// Liveness.
inline constexpr milliseconds default_consumer_timeout{10'000};
inline constexpr milliseconds min_consumer_timeout{500};
inline constexpr milliseconds probe_interval{200};  // Heartbeats to a consumer that holds jobs.
inline constexpr milliseconds reconnect_window{1600};
inline constexpr milliseconds prefetch_age{100};
inline constexpr milliseconds kill_delay{2000};  // From SIGTERM to SIGKILL for a handler.
inline constexpr milliseconds drain_tail{4000};  // From the end of the grace to the exit.

// A reset connection has 1.5 s to come back, and a dead consumer's jobs move within 2 s.
static_assert(reconnect_window > milliseconds{1500});
static_assert(probe_interval + reconnect_window < milliseconds{2000});
static_assert(kill_delay < drain_tail);

// How often each side speaks on an idle jobs socket.
constexpr milliseconds heartbeat_interval(milliseconds consumer_timeout) {
  return std::min(consumer_timeout / 8, milliseconds{1000});
}

// How long a consumer bears silence before it rebuilds a socket or tries the next address.
constexpr milliseconds silence(milliseconds consumer_timeout) {
  return std::min(consumer_timeout / 2, milliseconds{3000});
}

// What to add to that, or to a client's timeout, while `bytes` are on their way. It doubles with
// each rebuild that did not get them through, so a large message passes on a link of any speed.
constexpr milliseconds transfer_allowance(std::size_t bytes, unsigned rebuilds) {
  constexpr std::size_t bytes_per_millisecond = 256;
  return milliseconds{(std::min(bytes, reply_bytes) / bytes_per_millisecond)
                      << std::min(rebuilds, 8U)};
}

}  // namespace drainq::limits
