#include "producer/core/ledger/meta.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "common/log.h"
#include "common/text/text.h"
#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

// As they are stored, in the order of Feature.
constexpr std::array feature_names{"dependencies", "schedules", "tenant priorities", "steps"};

}  // namespace

Meta::Meta(Ledger& ledger, ClockReading now, std::uint64_t seed) : ledger_(ledger), clock_(now) {
  if (const auto found = ledger.find<stored::Meta>(Table::meta, numbered(0))) {
    record_ = *found;
  } else {
    for (const TableInfo& info : tables) {
      if (!ledger.scan({.table = info.table, .keys_only = true}).empty()) {
        Ledger::missing(Table::meta);
      }
    }
    record_.set_format(store_format);
  }
  for (const std::string& feature : record_.features()) {
    if (std::ranges::count(feature_names, feature) != 0) continue;
    throw StoreRefused{"the store uses " + printable(feature) +
                       ", which this drainq lacks; run the release that wrote it, or a newer one"};
  }
  if (record_.name_seed() == 0) record_.set_name_seed(seed | 1U);
  recent_singles_ = IdSet::decode(record_.recent_singles());
  time_ = std::max(record_.time(), now.unix_ms + record_.offset());
  // A store that went back in time must not repeat a token: a consumer may still report under it,
  // and would settle another job. No producer makes leases as fast as this count grows.
  record_.set_last_lease(std::max(record_.last_lease(), microseconds()));
}

Meta::Meta(Ledger& ledger, ClockReading now, std::uint64_t seed, Store& store)
    : Meta(ledger, now, seed) {
  // Handlers drop repeats by job id, so the ids that the store has forgotten must stay unused too.
  if (ledger.first(Table::meta, numbered(0), numbered(0)) && !store.continues(record_.lineage())) {
    record_.set_restored_job(last_job());
    record_.set_last_job(std::max(last_job(), microseconds()));
    log().info("the store may have been restored or copied, so job ids go on from {}",
               last_job() + 1);
  }
  edit().set_lineage(store.lineage());
}

// Below 2^53, and so exact in JavaScript, until the year 2255.
std::uint64_t Meta::microseconds() const {
  return static_cast<std::uint64_t>(std::max<std::int64_t>(unix_ms(), 0)) * 1000;
}

void Meta::advance(ClockReading now) {
  time_ += (now.uptime - clock_.uptime).count();
  clock_ = now;
  constexpr std::int64_t step_ms = 1000;
  if (std::abs(offset() - record_.offset()) > step_ms) dirty_ = true;
}

JobId Meta::new_job() {
  edit().set_last_job(last_job() + 1);
  return last_job();
}

std::int64_t Meta::new_batch() {
  edit().set_last_batch(record_.last_batch() + 1);
  return record_.last_batch();
}

void Meta::note_single(JobId job) {
  recent_singles_.insert(job);
  if (recent_singles_.size() > limits::recent) recent_singles_.erase(recent_singles_.front());
}

bool Meta::uses(Feature feature) const {
  return std::ranges::count(record_.features(),
                            feature_names.at(static_cast<std::size_t>(feature))) != 0;
}

void Meta::require(Feature feature) {
  if (!uses(feature)) edit().add_features(feature_names.at(static_cast<std::size_t>(feature)));
}

LeaseToken Meta::new_lease() {
  edit().set_last_lease(record_.last_lease() + 1);
  return LeaseToken{record_.last_lease()};
}

void Meta::flush() {
  if (!dirty_) return;
  recent_singles_.encode(*record_.mutable_recent_singles());
  record_.set_time(time_);
  record_.set_offset(offset());
  ledger_.put(Table::meta, numbered(0), record_);
  dirty_ = false;
}

}  // namespace drainq::producer
