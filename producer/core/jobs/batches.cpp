#include "producer/core/jobs/batches.h"

#include <spdlog/fmt/fmt.h>

#include <chrono>

#include "common/text/text.h"
#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/refused.h"

namespace drainq::producer {

std::optional<BatchNumber> Batches::find(const std::string& name) {
  check_name("batch", name);
  if (const auto cached = names_.find(name); cached != names_.end()) return cached->second;
  const auto reference = ledger_.find<stored::Reference>(Table::batch_names, named(name));
  if (!reference) return std::nullopt;
  return names_[name] = reference->number();
}

BatchNumber Batches::require(const std::string& name) {
  if (const auto number = find(name)) return *number;
  throw Refused{wire::Refusal::NOT_FOUND,
                fmt::format("there is no batch named '{}': check the name; a finished batch is "
                            "only kept for as long as the producer's --keep says",
                            name)};
}

stored::Batch& Batches::load(BatchNumber number) {
  if (const auto cached = cache_.find(number); cached != cache_.end()) return cached->second;
  return cache_[number] = ledger_.get<stored::Batch>(Table::batches, descending(number));
}

const stored::Batch& Batches::get(BatchNumber number) { return load(number); }

stored::Batch& Batches::edit(BatchNumber number) {
  dirty_.insert(number);
  return load(number);
}

BatchNumber Batches::create(const std::string& name) {
  const BatchNumber number = meta_.new_batch();
  stored::Reference reference;
  reference.set_number(number);
  ledger_.put(Table::batch_names, named(name), reference);
  names_[name] = number;
  cache_[number].set_name(name);
  edit(number).set_created_at(meta_.unix_ms());
  return number;
}

void Batches::expire(BatchNumber number) {
  stored::Batch& batch = edit(number);
  batch.set_expired(true);
  ledger_.erase(Table::batch_names, named(batch.name()));
  names_.erase(batch.name());
}

void Batches::erase(BatchNumber number) {
  ledger_.erase(Table::expiry, named(sortable(get(number).kept_since()), number));
  ledger_.erase(Table::batches, descending(number));
  cache_.erase(number);
  dirty_.erase(number);
}

void Batches::update_expiry(BatchNumber number, stored::Batch& batch) {
  if (batch.has_kept_since()) {
    ledger_.erase(Table::expiry, named(sortable(batch.kept_since()), number));
    batch.clear_kept_since();
  }
  if (unfinished(batch) > 0) return;
  // A batch that is not sealed may belong to a quiet pipe, or be about to be resumed.
  constexpr std::chrono::milliseconds open_allowance = std::chrono::days{1};
  batch.set_kept_since(meta_.now() + (batch.sealed() ? 0 : open_allowance.count()));
  ledger_.put(Table::expiry, named(sortable(batch.kept_since()), number), stored::Mark{});
}

void Batches::flush() {
  for (const BatchNumber number : dirty_) {
    stored::Batch& batch = cache_.at(number);
    if (!batch.expired()) update_expiry(number, batch);
    ledger_.put(Table::batches, descending(number), batch);
  }
  dirty_.clear();
  constexpr std::size_t cached = 2048;
  if (cache_.size() > cached || names_.size() > cached) {
    cache_.clear();
    names_.clear();
  }
}

}  // namespace drainq::producer
