#include "producer/conversion/conversion.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/log.h"
#include "common/text/time_text.h"
#include "old_records.pb.h"
#include "producer/conversion/format_1.h"
#include "producer/conversion/format_2.h"
#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace conversion {
namespace {

// A step goes through one table. Their order is stored, in old::Progress.
struct Step {
  Table table;
  std::string_view what;
  bool empties;
};

constexpr std::array steps{
    Step{Table::segments, "jobs", false},          Step{Table::leases, "running jobs", false},
    Step{Table::job_groups, "grouped jobs", true}, Step{Table::ready, "ready jobs", true},
    Step{Table::suspects, "suspects", true},       Step{Table::delayed, "delayed jobs", true},
    Step{Table::idempotency_keys, "keys", true},   Step{Table::batch_names, "batches", true},
    Step{Table::batch_log, "results", false},      Step{Table::causes, "causes", true},
    Step{Table::failures, "failures", true},
};

Key progress_key() { return {{}, -1}; }

// Format 2 named these as features, and format 3 always has them.
Ledger& without_old_features(Ledger& ledger) {
  auto meta = ledger.get<stored::Meta>(Table::meta, numbered(0));
  auto& features = *meta.mutable_features();
  const auto is_old = [](const std::string& name) {
    return name == "duplicates" || name == "outputs" || name == "headers";
  };
  features.erase(std::remove_if(features.begin(), features.end(), is_old), features.end());
  ledger.put(Table::meta, numbered(0), meta);
  return ledger;
}

// Converts through one opening of the store.
class Conversion {
 public:
  Conversion(std::unique_ptr<Store> store, const Sizes& sizes)
      : store_(std::move(store)), ledger_(*store_, sizes) {
    // Each old key is in its job's segment too. Those that this leaves go in a step.
    store_->try_to_empty(Table::idempotency_keys);
    // Format 2 did not always note these jobs, so any may be one.
    if (tables_.meta.uses(Feature::dependencies)) {
      tables_.meta.note_late_job(tables_.meta.last_job());
    }
    tables_.meta.touch();
  }

  // Commits the next part. After the last, it gives the store back.
  std::unique_ptr<Store> advance() {
    for (const Budget budget{ledger_}; !complete() && !budget.spent();) convert_page(budget);
    tables_.flush();
    if (complete()) {
      auto meta = ledger_.get<stored::Meta>(Table::meta, numbered(0));
      meta.set_format(store_format);
      ledger_.put(Table::meta, numbered(0), meta);
      ledger_.erase(Table::meta, progress_key());
    } else {
      ledger_.put(Table::meta, progress_key(), progress_);
    }
    store_->allow_reserve();
    ledger_.commit();
    return complete() ? std::move(store_) : nullptr;
  }

  [[nodiscard]] std::string describe() const {
    return fmt::format(
        "the store is being converted to format {}: step {} of {} ({}), {} rows done", store_format,
        progress_.step() + 1, steps.size(), steps.at(progress_.step()).what, progress_.rows());
  }

 private:
  [[nodiscard]] bool complete() const { return progress_.step() >= steps.size(); }

  void convert_page(const Budget& budget) {
    constexpr std::size_t page_rows = 512;
    const Step& step = steps.at(progress_.step());
    Scan scan{.table = step.table, .max_rows = page_rows};
    if (progress_.rows() > 0) scan.from = after({progress_.name(), progress_.number()});
    const std::vector<Row> rows = ledger_.scan(scan);
    if (rows.empty()) {
      progress_.set_step(progress_.step() + 1);
      progress_.set_rows(0);
      return;
    }
    if (ledger_.remote()) read_ahead(step.table, rows);
    // What was read ahead is not to be wasted, so it has a budget of its own.
    const Budget for_page = ledger_.remote() ? Budget{ledger_} : budget;
    for_page.work_through(rows, [&](const Row& row) {
      if (step.empties) ledger_.erase(step.table, row.key);
      if (!convert(step.table, row, for_page)) return;
      progress_.set_rows(progress_.rows() + 1);
      progress_.set_name(row.key.name);
      progress_.set_number(row.key.number);
    });
  }

  void read_ahead(Table table, std::span<const Row> rows) {
    if (table == Table::segments) format_2_.read_ahead_chunks(rows);
    std::vector<JobId> ids;
    ids.reserve(rows.size());
    for (const Row& row : rows) ids.push_back(std::abs(row.key.number));
    if (table == Table::failures) format_2_.read_ahead_outcomes(ids);
    if (!has_waiting_jobs(table)) return;
    // Reading a range is faster than finding each chunk, unless most of it is of other jobs.
    if (const std::size_t most = 2 * ids.size(); ids.back() - ids.front() < most) {
      ledger_.read_ahead({{Table::segments, numbered(ids.front()), numbered(ids.back()), most},
                          {Table::states, numbered(ids.front()), numbered(ids.back()), most}});
    }
    tables_.chunks.read_ahead(ids);
  }

  // Returns false if it has spent the budget and needs the row again.
  bool convert(Table table, const Row& row, const Budget& budget) {
    if (table == Table::segments) {
      return format_2_.convert_chunk(row) || format_1_.convert_segment(row, budget);
    }
    if (table == Table::leases) format_1_.convert_lease(row);
    if (has_waiting_jobs(table)) format_1_.convert_waiting(table, row);
    if (table == Table::batch_names) {
      tables_.names.add(tables_.names.hash(Names::Kind::batch, {}, row.key.name),
                        Ledger::read<stored::Reference>(row).number());
    }
    if (table == Table::batch_log) format_1_.convert_log_entry(row);
    if (table == Table::causes) format_2_.convert_causes(row);
    if (table == Table::failures) format_2_.convert_failure(row);
    return true;
  }

  static bool has_waiting_jobs(Table table) {
    return table >= Table::ready && table <= Table::job_groups;
  }

  std::unique_ptr<Store> store_;
  Ledger ledger_;
  Tables tables_{without_old_features(ledger_), {{}, unix_ms_now()}, random_id()};
  old::Progress progress_ =
      ledger_.find<old::Progress>(Table::meta, progress_key()).value_or(old::Progress{});
  Format1 format_1_{tables_, progress_};
  Format2 format_2_{tables_};
};

struct Opener {
  std::unique_ptr<Store> operator()() {
    // Whatever is thrown closes the store, and the next call starts from what was committed.
    std::shared_ptr<Conversion> conversion = std::move(under_way);
    if (!conversion) {
      auto store = open();
      const auto meta = Ledger{*store, sizes}.find<stored::Meta>(Table::meta, numbered(0));
      if (!meta || meta->format() == store_format) return store;
      conversion = std::make_shared<Conversion>(std::move(store), sizes);
    }
    if (auto store = conversion->advance()) {
      log().info("the store has been converted to format {}", store_format);
      return store;
    }
    const std::string progress = conversion->describe();
    if (const auto now = std::chrono::steady_clock::now(); now >= next_log) {
      log().info(progress);
      next_log = now + std::chrono::seconds{5};
    }
    under_way = std::move(conversion);
    throw StoreConverting{progress};
  }

  StoreOpener open;
  Sizes sizes;
  std::shared_ptr<Conversion> under_way{};  // Shared only because a StoreOpener can be copied.
  std::chrono::steady_clock::time_point next_log{};
};

}  // namespace
}  // namespace conversion

StoreOpener converting(StoreOpener open, const Sizes& sizes) {
  return conversion::Opener{std::move(open), sizes};
}

}  // namespace drainq::producer
