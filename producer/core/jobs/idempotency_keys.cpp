#include "producer/core/jobs/idempotency_keys.h"

#include <vector>

namespace drainq::producer {

void IdempotencyKeys::read_ahead(std::span<const Newcomer> newcomers) {
  if (!ledger_.remote()) return;
  std::vector<Names::Hash> hashes;
  for (const auto [queue, options] : newcomers) {
    if (!options->debounce().empty()) {
      hashes.push_back(debounce_hash(*queue, options->debounce()));
    }
    if (options->idempotency_key().empty()) continue;
    hashes.push_back(hash(*queue, options->idempotency_key()));
  }
  const auto numbers = names_.read_ahead(hashes);
  chunks_.read_ahead(std::vector<JobId>{numbers.begin(), numbers.end()});
}

Job IdempotencyKeys::holder(const std::string& queue, const std::string& key) {
  if (key.empty()) return {};
  const auto has_key = [&](std::int64_t id) {
    const Job job = chunks_.find(id);
    return batches_.visible(job) && job.idempotency_key() == key && job.queue() == queue &&
           !batches_.deleting.contains(job.batch());
  };
  const std::int64_t id = names_.find(hash(queue, key), has_key);
  return id != 0 ? chunks_.get(id) : Job{};
}

Job IdempotencyKeys::debouncing(const std::string& queue, const std::string& key) {
  if (key.empty()) return {};
  const std::int64_t id = names_.find(debounce_hash(queue, key), [&](std::int64_t candidate) {
    const Job job = chunks_.get(candidate);
    return job.options().debounce() == key && job.queue() == queue;
  });
  return id != 0 ? chunks_.get(id) : Job{};
}

void IdempotencyKeys::outdate(Job job) {
  end_debounce(job);
  chunks_.edit(job).outdated = true;
}

void IdempotencyKeys::end_debounce(Job job) {
  if (!job.state().debouncing) return;
  names_.remove(debounce_hash(job.queue(), job.options().debounce()),
                static_cast<std::int64_t>(job.id));
  chunks_.edit(job).debouncing = false;
}

void IdempotencyKeys::add(Job job) {
  if (!job.options().debounce().empty()) {
    names_.add(debounce_hash(job.queue(), job.options().debounce()),
               static_cast<std::int64_t>(job.id));
    chunks_.edit(job).debouncing = true;
  }
  const std::string_view key = job.idempotency_key();
  if (!key.empty()) names_.add(hash(job.queue(), key), static_cast<std::int64_t>(job.id));
}

void IdempotencyKeys::purge(Job job) {
  end_debounce(job);
  const std::string_view key = job.idempotency_key();
  if (!key.empty()) names_.remove(hash(job.queue(), key), static_cast<std::int64_t>(job.id));
}

}  // namespace drainq::producer
