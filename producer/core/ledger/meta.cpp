#include "producer/core/ledger/meta.h"

#include <algorithm>
#include <cstdlib>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {

Meta::Meta(Ledger& ledger, Moment now) : ledger_(ledger), moment_(now) {
  if (const auto found = ledger.find<stored::Meta>(Table::meta, numbered(0))) {
    record_ = *found;
  } else {
    for (const TableInfo& info : tables) {
      if (!ledger.scan({.table = info.table, .keys_only = true}).empty()) {
        Ledger::missing(Table::meta);
      }
    }
  }
  time_ = std::max(record_.time(), now.unix_ms + record_.offset());
  // A store that went back in time must not repeat a token: a consumer may still report under it,
  // and would settle another job. No producer makes leases as fast as this count grows.
  const auto microseconds =
      static_cast<std::uint64_t>(std::max<std::int64_t>(now.unix_ms, 0)) * 1000;
  record_.set_last_lease(std::max(record_.last_lease(), microseconds));
}

void Meta::advance(Moment now) {
  time_ += (now.uptime - moment_.uptime).count();
  moment_ = now;
  constexpr std::int64_t step_ms = 1000;
  if (std::abs(offset() - record_.offset()) > step_ms) dirty_ = true;
}

JobId Meta::new_jobs(std::uint64_t count) {
  dirty_ = true;
  record_.set_last_job(record_.last_job() + count);
  return record_.last_job() - count + 1;
}

std::uint64_t Meta::new_batch() {
  dirty_ = true;
  record_.set_last_batch(record_.last_batch() + 1);
  return record_.last_batch();
}

LeaseToken Meta::new_lease() {
  dirty_ = true;
  record_.set_last_lease(record_.last_lease() + 1);
  return LeaseToken{record_.last_lease()};
}

void Meta::flush() {
  if (!dirty_) return;
  record_.set_time(time_);
  record_.set_offset(offset());
  ledger_.put(Table::meta, numbered(0), record_);
  dirty_ = false;
}

}  // namespace drainq::producer
