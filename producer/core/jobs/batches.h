#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "producer/core/jobs/histories.h"
#include "producer/core/jobs/news.h"
#include "producer/core/ledger/names.h"

namespace drainq::producer {

inline std::uint64_t unfinished(const stored::Batch& batch) {
  return batch.jobs() - batch.succeeded() - batch.failed() - batch.cancelled();
}

inline std::uint64_t duplicates(const stored::Batch& batch) {
  return batch.consumed() - batch.jobs() + batch.stand_ins();
}

// The batches and their names. Stored ones are behind a bounded cache, and references to them last
// until the next flush.
class Batches {
 public:
  Batches(Ledger& ledger, Meta& meta, Names& names, Chunks& chunks, Histories& histories,
          News& news)
      : ledger_(ledger),
        meta_(meta),
        names_(names),
        chunks_(chunks),
        histories_(histories),
        news_(news) {}

  void read_ahead_names(std::span<const std::string_view> names);
  void read_ahead(std::span<const BatchNumber> numbers);
  [[nodiscard]] bool is_cached(BatchNumber number) const { return cache_.contains(number); }

  // A name that leads to its Single by itself, and so needs no entry in the index of names.
  static std::string name_with_id(std::string_view stem, JobId id);

  BatchNumber find(const std::string& name);     // 0 if there is none.
  BatchNumber require(const std::string& name);  // Throws Refused.

  // These three are for stored batches.
  bool exists(BatchNumber number);
  const stored::Batch& get(BatchNumber number);
  stored::Batch& edit(BatchNumber number);

  // Any batch, as it is or would be stored.
  stored::Batch describe(BatchNumber number);
  const std::string& name_of(Job job);

  // Whether the job is still kept, and whether users can see it too.
  bool kept(Job job);
  bool visible(Job job) { return job && kept(job) && !job.stand_in(); }

  // A Single's number changes when it is promoted. This gives the present one for either.
  BatchNumber present_number(BatchNumber number);

  // Lifts the stop that failures have put on the job's batch.
  void resume(Job job) {
    if (!job.single()) edit(job.batch()).set_stopped(false);
  }

  // The newest that users can see, up to `count` stored ones and as many Singles.
  std::vector<BatchNumber> newest(std::size_t count);

  BatchNumber create(const std::string& name);
  void name_single(Job job);
  // Gives a Single rows of its own, so that it can grow.
  BatchNumber promote(Job job);

  // Up to `most` whose jobs have all been final since `time`, after `from`, which it moves on.
  std::vector<BatchNumber> kept_since(std::int64_t time, Key& from, std::size_t most);

  // Starts the time for which it is kept afresh, `delay_ms` from now.
  void keep_again(BatchNumber number, std::int64_t delay_ms);

  // Frees the name and hides the jobs. Those are then purged, and last the batch is erased.
  void expire(BatchNumber number);
  void erase(BatchNumber number);
  void purge_single(Job job);

  // Whether it was edited since the last flush.
  [[nodiscard]] bool edited(BatchNumber number) const;

  void flush();

  std::set<BatchNumber> deleting;  // These take no jobs, and start none.

 private:
  struct Entry {
    stored::Batch record;
    bool dirty = false;
    std::int64_t keep_delay_ms = 0;
  };

  [[nodiscard]] Names::Hash hash(std::string_view name) const {
    return names_.hash(Names::Kind::batch, {}, name);
  }
  Entry& load(BatchNumber number);
  void update_kept_since(BatchNumber number, stored::Batch& batch, std::int64_t delay_ms);

  Ledger& ledger_;
  Meta& meta_;
  Names& names_;
  Chunks& chunks_;
  Histories& histories_;
  News& news_;
  std::unordered_map<BatchNumber, Entry> cache_;
  std::pair<BatchNumber, Entry*> latest_{};
  std::vector<BatchNumber> dirty_;
};

}  // namespace drainq::producer
