#include "producer/core/jobs/idempotency_keys.h"

#include <algorithm>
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
  candidates_.assign(numbers.begin(), numbers.end());
  candidates_read_ = 0;
}

// Each may lie in a large chunk of its own. So they are read as they are needed, about as many as
// the last round trip could bring.
void IdempotencyKeys::read_candidates_from(JobId id) {
  if (chunks_.cached(id) != nullptr) return;
  const std::span unread = std::span{candidates_}.subspan(candidates_read_);
  const std::span next{std::ranges::find(unread, id), unread.end()};
  if (next.empty()) return;
  const std::size_t read = chunks_.read_ahead(next.first(std::min(next.size(), read_at_once_)));
  candidates_read_ = candidates_.size() - next.size() + read;
  if (read < next.size()) read_at_once_ = 2 * read;
}

Job IdempotencyKeys::holder(const std::string& queue, const std::string& key) {
  if (key.empty()) return {};
  const auto has_key = [&](std::int64_t id) {
    read_candidates_from(id);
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
    read_candidates_from(candidate);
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
