#include "producer/core/jobs/idempotency_keys.h"

#include <vector>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {

void IdempotencyKeys::foresee(std::span<const Wanted> wanted) {
  if (!ledger_.remote()) return;
  std::vector<Names::Hash> hashes;
  std::vector<std::string> old;
  for (const auto [queue, options] : wanted) {
    if (!options->debounce().empty()) {
      hashes.push_back(names_.hash(Names::Kind::debounce_key, *queue, options->debounce()));
    }
    if (options->idempotency_key().empty()) continue;
    hashes.push_back(hash(*queue, options->idempotency_key()));
    if (old_keys_.in_use()) old.push_back(within(*queue, options->idempotency_key()));
  }
  const auto numbers = names_.foresee(hashes);
  std::vector<JobId> ids{numbers.begin(), numbers.end()};
  old_keys_.foresee(old);
  for (const std::string& name : old) ids.push_back(old_keys_.find(name));
  chunks_.foresee(ids);
}

void IdempotencyKeys::foresee_debounce(std::span<const Job> jobs) {
  std::vector<Wanted> wanted;
  for (const Job job : jobs) {
    if (!job.options().debounce().empty()) wanted.push_back({&job.queue(), &job.options()});
  }
  foresee(wanted);
}

void IdempotencyKeys::foresee_purge(std::span<const Job> jobs) {
  if (!ledger_.remote() || !old_keys_.in_use()) return;
  std::vector<std::string> old;
  for (const Job job : jobs) {
    const std::string_view key = job.idempotency_key();
    if (job.chunk->format_1 && !key.empty()) old.push_back(within(job.queue(), key));
  }
  old_keys_.foresee(old);
}

Job IdempotencyKeys::holder(const std::string& queue, const std::string& key) {
  if (key.empty()) return {};
  const auto has_key = [&](std::int64_t id) {
    const Job job = chunks_.find(id);
    return batches_.visible(job) && job.idempotency_key() == key && job.queue() == queue &&
           !batches_.deleting(job.batch());
  };
  std::int64_t id = names_.find(hash(queue, key), has_key);
  if (id == 0 && old_keys_.in_use()) id = old_keys_.find(within(queue, key));
  return id != 0 && has_key(id) ? chunks_.get(id) : Job{};
}

Job IdempotencyKeys::debouncing(const std::string& queue, const std::string& key) {
  if (key.empty()) return {};
  const std::int64_t id =
      names_.find(names_.hash(Names::Kind::debounce_key, queue, key), [&](std::int64_t candidate) {
        const Job job = chunks_.get(candidate);
        return job.options().debounce() == key && job.queue() == queue;
      });
  return id != 0 ? chunks_.get(id) : Job{};
}

void IdempotencyKeys::outdate(Job job) {
  end_debounce(job);
  chunks_.edit(job).outdated = true;
}

// A job that an earlier release ended has lost its key without being marked.
bool IdempotencyKeys::is_outdated(Job job) {
  return job.state().outdated || debouncing(job.queue(), job.options().debounce()).id > job.id;
}

void IdempotencyKeys::end_debounce(Job job) {
  if (!job.state().debouncing) return;
  names_.remove(names_.hash(Names::Kind::debounce_key, job.queue(), job.options().debounce()),
                static_cast<std::int64_t>(job.id));
  chunks_.edit(job).debouncing = false;
}

void IdempotencyKeys::add(Job job) {
  if (!job.options().debounce().empty()) {
    names_.add(names_.hash(Names::Kind::debounce_key, job.queue(), job.options().debounce()),
               static_cast<std::int64_t>(job.id));
    chunks_.edit(job).debouncing = true;
  }
  const std::string_view key = job.idempotency_key();
  if (!key.empty()) names_.add(hash(job.queue(), key), static_cast<std::int64_t>(job.id));
}

void IdempotencyKeys::purge(Job job) {
  end_debounce(job);
  const std::string_view key = job.idempotency_key();
  if (key.empty()) return;
  const auto id = static_cast<std::int64_t>(job.id);
  job.chunk->format_1 ? old_keys_.remove(within(job.queue(), key), id)
                      : names_.remove(hash(job.queue(), key), id);
}

}  // namespace drainq::producer
