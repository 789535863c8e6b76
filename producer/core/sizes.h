#pragma once

#include <cstddef>
#include <cstdint>

#include "common/limits.h"

namespace drainq::producer {

// Part of the store's format: no chunk has more jobs.
inline constexpr std::size_t most_chunk_jobs = 1000;

// Where the core splits, evicts and pauses. Only tests change these: the simulation draws them
// small, so that a few jobs cross every one.
struct Sizes {
  // A chunk or a row of outcomes ends before it passes either; one job may exceed the bytes alone.
  std::size_t row_jobs = most_chunk_jobs;
  std::size_t row_bytes = 64 * limits::kib;
  std::size_t page_runs = 64;  // See IdLists.
  std::size_t journal_bytes = limits::journal_bytes;

  std::size_t step_work = 8 * limits::mib;  // See Budget.
  std::size_t step_jobs = limits::message_items;

  std::size_t cached_chunk_bytes = 4 * limits::mib;
  std::size_t cached_payload_bytes = limits::mib;
  std::size_t cached_table_bytes = limits::mib;  // Of each table of a remote store.
  std::size_t cached_records = 2048;             // Batches, lanes or groups.
  // The chunks of running jobs stay in memory. Past this much, nothing is prefetched.
  std::size_t leased_chunk_bytes = 16 * limits::mib;

  // See Names. A store keeps the first two for life.
  unsigned name_bits = 60;
  unsigned name_shard_bits = 8;
  std::size_t name_shard_entries = 2048;
  // See NameFilters. At most, for each shard: 12 MiB in all.
  std::size_t name_filter_words = 6144;

  std::int64_t reader_timeout_ms = 3000;  // How long a batch outlives its last reading.

  int missed_jobs = 1000;  // What a schedule makes up for after downtime, at most.
  std::int64_t declaration_lapse_ms = 10'000;  // See wire::Declare.

  // See Dispatcher::deal_bursts.
  std::uint64_t burst_jobs = 1000;
  std::uint64_t tiny_jobs_a_slot = 100;
};

}  // namespace drainq::producer
