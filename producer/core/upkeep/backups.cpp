#include "producer/core/upkeep/backups.h"

#include <algorithm>
#include <string>
#include <utility>

#include "common/limits.h"
#include "producer/core/ledger/refused.h"

namespace drainq::producer {

void Backups::serve(RequestKinds& kinds, const Meta& meta) {
  const auto intent = [](const wire::Backup& /*request*/) { return Intent{Purpose::operate}; };
  const auto answer = [this, &meta](const wire::Backup& request, auto& out, Call& /*call*/) {
    out = page(request, meta.now());
    return Progress::answered;
  };
  const auto audit = [](const wire::Backup& request, const wire::BackupPage& /*page*/) {
    return request.snapshot() == 0 ? "began a backup" : "";
  };
  kinds.add<wire::Backup, wire::BackupPage>(
      {.intent = intent, .answer = answer, .audit = audit, .needs_all_queues = "take a backup"});
}

wire::BackupPage Backups::page(const wire::Backup& request, std::int64_t now) {
  std::uint64_t id = request.snapshot();
  try {
    if (id == 0) {
      if (request.page() != 0) throw UsageError{"a backup begins with page 0"};
      constexpr std::size_t most_snapshots = 4;
      if (open_snapshots() >= most_snapshots) {
        throw Refused{wire::Refusal::BUSY, "too many backups are in progress"};
      }
      auto reader = store_.snapshot();
      id = last_id_ = (last_id_ + 2) | 1U;
      snapshots_[id] = {.reader = std::move(reader), .used = now};
    }
    const auto found = snapshots_.find(id);
    if (found == snapshots_.end()) {
      throw Refused{wire::Refusal::NOT_FOUND,
                    "the backup was interrupted by a restart or a long pause: run it again"};
    }
    Snapshot& snapshot = found->second;
    if (request.page() == snapshot.next_page) {
      snapshot.last = snapshot.next;
      ++snapshot.next_page;
    } else if (request.page() + 1 != snapshot.next_page) {
      throw UsageError{"a backup's pages must be asked for in order"};
    }
    snapshot.used = now;

    wire::BackupPage page;
    page.set_snapshot(id);
    page.set_format(store_format);
    if (snapshot.reader) fill(snapshot, page);
    if (page.rows_size() == 0) {
      page.set_complete(true);
      snapshot.reader.reset();
    }
    return page;
  } catch (const StoreError& error) {
    // A snapshot has a connection of its own, whose failure says nothing of the producer's.
    snapshots_.erase(id);
    throw Refused{wire::Refusal::STORE_FAILED, error.what()};
  }
}

void Backups::fill(Snapshot& snapshot, wire::BackupPage& page) {
  Position& position = snapshot.next = snapshot.last;
  for (; position.table < tables.size(); position = {position.table + 1}) {
    const TableInfo& info = tables[position.table];
    constexpr std::size_t page_rows = 2048;
    auto rows =
        snapshot.reader->scan({.table = info.table, .from = position.from, .max_rows = page_rows});
    if (rows.empty()) continue;
    position.from = after(rows.back().key);
    page.set_table(std::string{info.name});
    for (Row& row : rows) {
      wire::BackupPage::Row& copy = *page.add_rows();
      copy.set_name(std::move(row.key.name));
      copy.set_number(row.key.number);
      copy.set_value(std::move(row.value));
    }
    return;
  }
}

std::size_t Backups::open_snapshots() const {
  return static_cast<std::size_t>(std::ranges::count_if(
      snapshots_, [](const auto& entry) { return entry.second.reader != nullptr; }));
}

void Backups::lapse(std::int64_t now) {
  std::erase_if(snapshots_,
                [&](const auto& entry) { return now - entry.second.used > limits::hold.count(); });
}

}  // namespace drainq::producer
