#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "producer/core/ledger/ledger.h"

namespace drainq::producer {

struct AgendaTask {
  std::int64_t subject = 0;
  std::uint64_t cursor = 0;
};

// The work that changes have left to do. Most is done in the turn that made it, and is never
// stored. Doing a task twice must do no harm. The kinds up to `last` are done in their order.
//
// Its rows are ('a', kind; subject), to a Reference with the cursor.
template <auto last>
class Agenda {
 public:
  using Kind = decltype(last);

  Agenda(Ledger& ledger, Table table, bool may_have_rows) : ledger_(ledger), table_(table) {
    for (std::size_t kind = 0; may_have_rows && kind < tasks_.size(); ++kind) {
      tasks_.at(kind).any_stored = !stored_tasks(kind, 1).empty();
    }
  }

  void add(Kind kind, AgendaTask task) {
    auto& cursors = tasks_.at(static_cast<std::size_t>(kind)).cursors;
    std::uint64_t& cursor = cursors.try_emplace(task.subject, task.cursor).first->second;
    cursor = std::min(cursor, task.cursor);
  }
  void add_job(Kind kind, JobId job) { add(kind, {static_cast<std::int64_t>(job)}); }

  [[nodiscard]] bool has(Kind kind) const {
    const Tasks& tasks = tasks_.at(static_cast<std::size_t>(kind));
    return tasks.any_stored || !tasks.cursors.empty();
  }

  [[nodiscard]] std::optional<Kind> next() const {
    for (std::size_t kind = 0; kind < tasks_.size(); ++kind) {
      if (has(static_cast<Kind>(kind))) return static_cast<Kind>(kind);
    }
    return std::nullopt;
  }

  // The caller adds again what it does not finish.
  std::vector<AgendaTask> take(Kind kind, std::size_t most) {
    auto& [cursors, any_stored] = tasks_.at(static_cast<std::size_t>(kind));
    if (cursors.empty() && any_stored) {
      const auto rows = stored_tasks(static_cast<std::size_t>(kind), most);
      any_stored = rows.size() == most;
      for (const Row& row : rows) {
        cursors[row.key.number] = Ledger::read<stored::Reference>(row).number();
        ledger_.erase(table_, row.key);
      }
    }
    std::vector<AgendaTask> taken;
    for (; !cursors.empty() && taken.size() < most; cursors.erase(cursors.begin())) {
      taken.push_back({cursors.begin()->first, cursors.begin()->second});
    }
    return taken;
  }

  void flush() {
    for (std::size_t kind = 0; kind < tasks_.size(); ++kind) {
      for (const auto& [subject, cursor] : std::exchange(tasks_.at(kind).cursors, {})) {
        ledger_.put_number(table_, key(kind, subject), static_cast<std::int64_t>(cursor));
        tasks_.at(kind).any_stored = true;
      }
    }
  }

 private:
  struct Tasks {
    std::map<std::int64_t, std::uint64_t> cursors;
    bool any_stored = false;
  };

  static Key key(std::size_t kind, std::int64_t subject) {
    return {std::string{'a', static_cast<char>(kind)}, subject};
  }
  std::vector<Row> stored_tasks(std::size_t kind, std::size_t most) {
    return ledger_.scan({table_, key(kind, lowest_number), key(kind, highest_number), most});
  }

  Ledger& ledger_;
  Table table_;
  std::array<Tasks, static_cast<std::size_t>(last) + 1> tasks_;
};

}  // namespace drainq::producer
