#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "producer/core/jobs/queues.h"
#include "producer/core/ledger/meta.h"

namespace drainq::producer {

// What holds a tenant of a queue back: its limits, a pause, a snooze. Only a tenant that has one of
// those has a row, and the jobs with no tenant count as the one whose name is empty.
class Tenants {
 public:
  // A tenant whose jobs may be free to run again.
  struct Woken {
    Queue* queue = nullptr;
    std::string tenant;
  };

  Tenants(Ledger& ledger, const Meta& meta, Queues& queues)
      : ledger_(ledger), meta_(meta), queues_(queues) {}

  void read_ahead(const Queue& queue, std::span<const std::string> tenants);

  // The references last until the next flush.
  const stored::Tenant& get(const Queue& queue, const std::string& tenant);
  stored::Tenant& edit(Queue& queue, const std::string& tenant);

  // How many of its jobs may start now, and how many would if none were running.
  std::uint64_t allowance(const Queue& queue, const std::string& tenant);
  std::uint64_t allowance_when_idle(const Queue& queue, const std::string& tenant);
  void started(Queue& queue, const std::string& tenant);

  void snooze(Queue& queue, const std::string& tenant, std::int64_t until);
  // For one tenant or for each. Those that it frees come from the next wake().
  void configure(Queue& queue, const wire::Configure& change);

  // Lifts the limits for each tenant, and erases the next few tenants' rows. Returns whether none
  // was left. The queue has no waiting job.
  bool forget(Queue& queue);

  // The first few that have a pause, a snooze or a limit of their own.
  std::vector<std::string> with_settings(const Queue& queue, std::size_t most);

  void wake_again(const Queue& queue, const std::string& tenant);  // In a moment.
  // The next few whose time has come, if next() says that it has.
  std::vector<Woken> wake();
  [[nodiscard]] std::int64_t next() const { return next_; }

  void flush();

 private:
  struct Entry {
    stored::Tenant record;
    Queue* edited_in = nullptr;
    bool counted = false;  // In its queue's `tenant_rows`.
  };

  Entry& load(const Queue& queue, const std::string& tenant);
  void set_timer(std::int64_t time, const std::string& what);
  void wake_all(Queue& queue, const std::string& from);
  void write(const std::string& name, Entry& entry);

  Ledger& ledger_;
  const Meta& meta_;
  Queues& queues_;
  std::map<std::string, Entry> cache_;
  std::vector<std::string> dirty_;
  std::int64_t next_ = lowest_number;  // No timer is earlier.
};

}  // namespace drainq::producer
