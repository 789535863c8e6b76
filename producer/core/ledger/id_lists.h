#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "producer/core/ledger/id_set.h"
#include "producer/core/ledger/ledger.h"

namespace drainq::producer {

// Stored lists of job ids, each under a name, in order and of any length.
//
// A list's own row has both its ends, so adding at the back and taking from the front change that
// one row, once a turn. What lies between is in pages of about `page_runs` runs.
class IdLists {
 public:
  class List {
   public:
    [[nodiscard]] const std::string& name() const { return *name_; }
    [[nodiscard]] std::uint64_t size() const { return front_.size() + paged_ + back_.size(); }
    [[nodiscard]] bool held() const { return held_; }
    [[nodiscard]] std::int64_t mark() const { return mark_; }  // Its user's, while it exists.

   private:
    friend IdLists;

    // The page that was last used. All ids from `from` to `key` belong in it.
    struct Page {
      JobId from = 0;
      JobId key = 0;
      IdSet ids;
    };

    [[nodiscard]] bool exists() const { return held_ || size() > 0; }
    [[nodiscard]] bool in_pages(JobId id) const { return paged_ > 0 && id >= low_ && id <= high_; }

    const std::string* name_ = nullptr;
    IdSet front_;
    IdSet back_;
    std::uint64_t paged_ = 0;
    JobId low_ = 0;
    JobId high_ = 0;
    std::optional<Page> page_;
    std::int64_t mark_ = 0;
    bool held_ = false;
    bool stored_ = false;
    bool dirty_ = false;
  };

  // A list, and the id that will be added or removed; 0 for its first, or the first `wanted`.
  struct Visit {
    std::string name;
    JobId id = 0;
    std::uint64_t wanted = 1;
  };

  // Lists that change by an id at a time, many in each turn, are cheaper with shorter ends.
  explicit IdLists(Ledger& ledger, std::size_t shorter = 1)
      : ledger_(ledger), page_runs_(std::max<std::size_t>(ledger.sizes().page_runs / shorter, 1)) {}

  void read_ahead(std::span<const Visit> visits);

  // An empty list if there is none. The reference lasts until the next flush.
  List& get(const std::string& name);

  // The first list from `from` on and before `end` that is held or not empty; null if there is
  // none.
  List* first(const std::string& from, const std::string& end);

  void insert(List& list, JobId id);
  void remove(List& list, JobId id);
  void hold(List& list, bool held);
  void set_mark(List& list, std::int64_t mark);

  // Adds the list's first ids to `out`, until that has `most`.
  void peek(List& list, std::vector<JobId>& out, std::size_t most);

  void flush();

 private:
  void edit(List& list, bool existed);
  IdSet& home_of(List& list, JobId id);
  void refill(List& list);
  void write_page(List& list, JobId key, const IdSet& ids);
  void close_page(List& list);
  void add_page(List& list, const IdSet& ids);
  void write(List& list);

  Ledger& ledger_;
  std::size_t page_runs_;
  std::unordered_map<std::string, List> cache_;
  std::vector<List*> dirty_;
  std::vector<List*> came_or_went_;
};

}  // namespace drainq::producer
