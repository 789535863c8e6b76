#include "consumer/core/contact.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "common/limits.h"

namespace drainq::consumer {
namespace {

// Keeps a consumer from racing round a list of producers of which none is active.
constexpr Time min_stay = std::chrono::milliseconds{150};

// A producer that went silent may be frozen, with a standby about to take over, so the next visits
// get half the time to connect. Only so many: a link may really need the whole of it.
constexpr unsigned max_short_visits = 3;

}  // namespace

Time Contact::Watch::deadline(Time silence) const {
  return quiet_since + silence + limits::transfer_allowance(up ? awaited_bytes : 0, rebuilds);
}

void Contact::Watch::restart(Time now) {
  up = false;
  quiet_since = now;
}

Contact::Contact(std::size_t addresses, Time now) : addresses_(addresses), moved_at_(now) {
  jobs_.restart(now);
  results_.restart(now);
}

void Contact::connected(Channel channel, Time now) {
  Watch& watch = channel == Channel::jobs ? jobs_ : results_;
  watch.up = true;
  watch.quiet_since = now;
  if (channel == Channel::jobs) {
    watch.awaited_bytes = 0;
    move_on_ = false;
    if (address_ == silent_address_) short_visits_ = 0;
  }
}

void Contact::disconnected(Channel channel) {
  if (channel == Channel::jobs) {
    was_reset_ = was_reset_ || jobs_.up;
    refused();
  }
  (channel == Channel::jobs ? jobs_ : results_).up = false;
}

void Contact::heard_jobs(Time now, std::size_t coming_bytes) {
  jobs_.quiet_since = now;
  jobs_.awaited_bytes = coming_bytes;
}

void Contact::received_push() {
  if (jobs_.awaited_bytes > 0) jobs_.rebuilds = 0;
}

void Contact::heard_results(Time now) {
  results_.quiet_since = now;
  results_.rebuilds = 0;
}

void Contact::refused() { move_on_ = addresses_ > 1; }

void Contact::overslept(Time duration, Time now) {
  for (Watch* watch : {&jobs_, &results_}) {
    watch->quiet_since = std::min(watch->quiet_since + duration, now);
  }
}

bool Contact::is_short_visit() const { return address_ == silent_address_ && short_visits_ > 0; }

Time Contact::jobs_deadline(Time silence) const {
  return jobs_.deadline(is_short_visit() ? silence / 2 : silence);
}

Rebuild Contact::judge(Time now, Time silence, std::size_t owed_bytes) {
  if (results_.awaited_bytes == 0) results_.quiet_since = now;
  results_.awaited_bytes = owed_bytes;

  // A connection that was reset gets a moment to come back to the producer that has our leases.
  if (std::exchange(was_reset_, false)) moved_at_ = now;

  Rebuild rebuild;
  rebuild.jobs = now >= jobs_deadline(silence);
  rebuild.results = owed_bytes > 0 && now >= results_.deadline(silence);
  if (rebuild.jobs && jobs_.up && jobs_.awaited_bytes > 0) ++jobs_.rebuilds;
  if (rebuild.results && results_.up && owed_bytes > limits::announced_bytes) ++results_.rebuilds;

  if (addresses_ > 1 && (rebuild.jobs || (move_on_ && now >= moved_at_ + min_stay))) {
    if (rebuild.jobs && jobs_.up) {
      silent_address_ = address_;
      short_visits_ = max_short_visits;
    } else if (is_short_visit()) {
      --short_visits_;
    }
    address_ = (address_ + 1) % addresses_;
    moved_at_ = now;
    move_on_ = false;
    rebuild.jobs = rebuild.results = true;
  }
  rebuild.address = address_;
  if (rebuild.jobs) jobs_.restart(now);
  if (rebuild.results) results_.restart(now);

  deadline_ = std::min({jobs_deadline(silence), owed_bytes > 0 ? results_.deadline(silence) : never,
                        move_on_ ? moved_at_ + min_stay : never});
  return rebuild;
}

}  // namespace drainq::consumer
