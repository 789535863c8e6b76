#include "producer/core/jobs/batches.h"

#include <spdlog/fmt/compile.h>
#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <ranges>

#include "common/text/text.h"
#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/refused.h"

namespace drainq::producer {

namespace {

constexpr std::string_view before_id = ".job";

// 0 unless it has the form of Batches::name_with_id.
JobId id_in_name(std::string_view name) {
  const std::size_t at = name.rfind(before_id);
  if (at == std::string_view::npos) return 0;
  return read_number<JobId>(name.substr(at + before_id.size())).value_or(0);
}

bool only_debounced(const stored::Batch& batch) {
  return batch.sealed() && batch.consumed() == 1 && batch.jobs() == 0;
}

}  // namespace

void Batches::read_ahead_names(std::span<const std::string_view> names) {
  if (!ledger_.remote()) return;
  const auto hashes = mapped(names, [&](std::string_view name) { return hash(name); });
  read_ahead(names_.read_ahead(hashes));
  chunks_.read_ahead(mapped(names, id_in_name));
}

void Batches::read_ahead(std::span<const BatchNumber> numbers) {
  if (!ledger_.remote()) return;
  std::vector<Scan> scans;
  std::vector<JobId> singles;
  for (const BatchNumber number : numbers) {
    if (number < 0) {
      singles.push_back(-number);
    } else if (!cache_.contains(number)) {
      scans.push_back(exactly(Table::batches, descending(number)));
    }
  }
  ledger_.read_ahead(std::move(scans));
  chunks_.read_ahead(singles);
}

std::string Batches::name_with_id(std::string_view stem, JobId id) {
  return fmt::format(FMT_COMPILE("{}{}{}"), stem, before_id, id);
}

BatchNumber Batches::find(const std::string& name) {
  check_name("batch", name);
  const BatchNumber indexed = names_.find(hash(name), [&](BatchNumber number) {
    return name == (number > 0 ? get(number).name() : name_of(chunks_.get(-number)));
  });
  if (indexed != 0) return indexed;
  const Job job = chunks_.find(id_in_name(name));
  return job && job.single() && kept(job) && name_of(job) == name ? job.batch() : 0;
}

BatchNumber Batches::require(const std::string& name) {
  if (const BatchNumber number = find(name)) return number;
  throw Refused{wire::Refusal::NOT_FOUND,
                fmt::format("there is no batch named '{}': check the name; a finished batch is "
                            "only kept for as long as the producer's --keep says",
                            name)};
}

Batches::Entry& Batches::load(BatchNumber number) {
  if (latest_.first == number) return *latest_.second;
  auto cached = cache_.find(number);
  if (cached == cache_.end()) {
    Entry entry{ledger_.get<stored::Batch>(Table::batches, descending(number))};
    cached = cache_.emplace(number, std::move(entry)).first;
  }
  latest_ = {number, &cached->second};
  return cached->second;
}

bool Batches::exists(BatchNumber number) {
  return cache_.contains(number) ||
         !ledger_.scan(exactly(Table::batches, descending(number))).empty();
}

const stored::Batch& Batches::get(BatchNumber number) { return load(number).record; }

stored::Batch& Batches::edit(BatchNumber number) {
  Entry& entry = load(number);
  if (!std::exchange(entry.dirty, true)) {
    dirty_.push_back(number);
    news_.changed.push_back(number);
  }
  return entry.record;
}

bool Batches::edited(BatchNumber number) const {
  const auto cached = cache_.find(number);
  return cached != cache_.end() && cached->second.dirty;
}

stored::Batch Batches::describe(BatchNumber number) {
  if (number > 0) return get(number);
  const Job job = chunks_.get(-number);
  const stored::Single& single = job.part().record->single();
  stored::Batch batch;
  batch.set_name(single.name());
  batch.set_queue(job.queue());
  batch.set_submitter(single.submitter());
  batch.set_consumed(1);
  batch.set_digest(single.digest());
  batch.set_tag(single.tag());
  batch.set_sealed(true);
  batch.set_created_at(job.submitted_at());
  batch.set_first_job(job.id);
  batch.set_jobs(1);
  batch.set_awaited(job.state().awaited);
  const Place place = job.state().place;
  batch.set_succeeded(place == Place::succeeded ? 1 : 0);
  batch.set_failed(place == Place::failed ? 1 : 0);
  batch.set_cancelled(place == Place::cancelled ? 1 : 0);
  stored::History history = histories_.get(job);
  batch.set_retries(history.retries());
  batch.mutable_first_retries()->Swap(history.mutable_first_retries());
  for (wire::RetryNotice& notice : *batch.mutable_first_retries()) {
    notice.set_payload_start(chunks_.preview(job));
  }
  return batch;
}

const std::string& Batches::name_of(Job job) {
  return job.single() ? job.part().record->single().name() : get(job.batch()).name();
}

BatchNumber Batches::present_number(BatchNumber number) {
  const Job job = number < 0 ? chunks_.find(-number) : Job{};
  return job ? job.batch() : number;
}

bool Batches::kept(Job job) {
  return job && job.state().place != Place::gone && (job.single() || !get(job.batch()).expired());
}

std::vector<BatchNumber> Batches::newest(std::size_t count) {
  std::vector<BatchNumber> numbers;
  for (const Row& row :
       ledger_.scan({.table = Table::batches, .max_rows = count, .keys_only = true})) {
    numbers.push_back(-row.key.number);
  }
  // Those of this turn have no row yet.
  for (const BatchNumber number : dirty_ | std::views::reverse | std::views::take(count)) {
    if (cache_.contains(number) && std::ranges::count(numbers, number) == 0) {
      numbers.push_back(number);
    }
  }
  const std::vector<JobId> singles = meta_.recent_singles().all();
  for (const JobId id : singles | std::views::reverse | std::views::take(count)) {
    numbers.push_back(-static_cast<BatchNumber>(id));
  }
  read_ahead(numbers);
  std::erase_if(numbers, [&](BatchNumber number) {
    if (number > 0) return get(number).expired() || only_debounced(get(number));
    const Job job = chunks_.find(-number);
    return !visible(job) || !job.single();
  });
  return numbers;
}

BatchNumber Batches::create(const std::string& name) {
  const BatchNumber number = meta_.new_batch();
  names_.add(hash(name), number);
  cache_[number].record.set_name(name);
  edit(number).set_created_at(meta_.unix_ms());
  return number;
}

void Batches::name_single(Job job) {
  if (job.indexed_single()) names_.add(hash(name_of(job)), job.batch());
  meta_.note_single(job.id);
}

void Batches::purge_single(Job job) {
  if (job.indexed_single()) names_.remove(hash(name_of(job)), job.batch());
}

BatchNumber Batches::promote(Job job) {
  const stored::Batch batch = describe(job.batch());
  purge_single(job);
  const BatchNumber number = create(batch.name());
  edit(number) = batch;
  if (deleting.erase(job.batch()) != 0) deleting.insert(number);
  chunks_.adopt(job, number);
  return number;
}

std::vector<BatchNumber> Batches::kept_since(std::int64_t time, Key& from, std::size_t most) {
  std::vector<BatchNumber> numbers;
  const Key last = named(sortable(time), highest_number);
  // With no end, this scan is the same each time, so a remote store is not asked again.
  if (const auto next = ledger_.first(Table::expiry, from); !next || next->key > last)
    return numbers;
  for (const Row& row : ledger_.scan({Table::expiry, from, last, most})) {
    numbers.push_back(row.key.number);
    from = after(row.key);
  }
  read_ahead(numbers);
  return numbers;
}

void Batches::keep_again(BatchNumber number, std::int64_t delay_ms) {
  edit(number);
  load(number).keep_delay_ms = delay_ms;
}

void Batches::expire(BatchNumber number) {
  stored::Batch& batch = edit(number);
  batch.set_expired(true);
  names_.remove(hash(batch.name()), number);
}

void Batches::erase(BatchNumber number) {
  news_.graph.note_batch(number, get(number));
  if (const stored::Batch& batch = get(number); batch.undoes() != 0 && batch.succeeded() == 0) {
    news_.steps.push_back({StepNews::Kind::dropped, batch.parent(), batch.undoes()});
  }
  ledger_.erase(Table::expiry, named(sortable(get(number).kept_since()), number));
  ledger_.erase(Table::batches, descending(number));
  latest_ = {};
  cache_.erase(number);
}

void Batches::update_kept_since(BatchNumber number, stored::Batch& batch, std::int64_t delay_ms) {
  if (batch.has_kept_since()) {
    ledger_.erase(Table::expiry, named(sortable(batch.kept_since()), number));
    batch.clear_kept_since();
  }
  if (unfinished(batch) > 0) return;
  // A batch that is not sealed may belong to a quiet pipe, or be about to be resumed.
  constexpr std::chrono::milliseconds open_allowance = std::chrono::days{1};
  const bool open = !batch.sealed() && batch.parent() == 0;  // Children go by their parent.
  batch.set_kept_since(meta_.now() + (open ? open_allowance.count() : delay_ms));
  ledger_.put_bytes(Table::expiry, named(sortable(batch.kept_since()), number), {});
}

void Batches::flush() {
  latest_ = {};
  for (const BatchNumber number : std::exchange(dirty_, {})) {
    const auto cached = cache_.find(number);
    if (cached == cache_.end()) continue;  // It was erased.
    auto& [batch, dirty, keep_delay_ms] = cached->second;
    dirty = false;
    if (!batch.expired()) update_kept_since(number, batch, std::exchange(keep_delay_ms, 0));
    ledger_.put(Table::batches, descending(number), batch);
  }
  if (cache_.size() > ledger_.sizes().cached_records) cache_.clear();
}

}  // namespace drainq::producer
