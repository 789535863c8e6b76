#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "producer/core/waiting/lanes.h"
#include "producer/core/waiting/shelves.h"
#include "producer/core/waiting/tenants.h"

namespace drainq::producer {

// Shares the slots among the tenants of one queue and one priority, a *level*.
//
// Each has a lane there, and the lanes form a ring in the order in which they came to be. The next
// job is that of the tenant with the fewest running, and among equals the next in the ring. A lane
// whose tenant has to wait for a time or for an operator is parked outside the ring, so neither it
// nor a tenant with no jobs costs anything. The lane of the jobs with no tenant stays with Lanes,
// and counts as the ring's first.
//
// A tenant that is held back may have lanes at any number of levels. Once they are many, those
// behind its best are parked on a *shelf*, where they stay when it may run again, and come back one
// by one as the lanes before them empty. A tenant's best lane is never on the shelf.
class Shares {
 public:
  Shares(Ledger& ledger, Meta& meta, Queues& queues, Lanes& lanes, Tenants& tenants)
      : ledger_(ledger),
        meta_(meta),
        queues_(queues),
        lanes_(lanes),
        tenants_(tenants),
        lists_(ledger) {}

  static std::string lane_name(const std::string& queue, const wire::JobOptions& options,
                               bool suspect);
  void read_ahead(std::span<const IdLists::Visit> visits) { lists_.read_ahead(visits); }

  // These two are for jobs that have a tenant.
  void add(Job job);
  void remove(Job job);
  // Moves the ring on. Call it before the job is removed.
  void started(Queue& queue, Job job);

  void read_ahead_upcoming(std::span<Queue* const> queues);
  // As Lanes::upcoming, but there may be none if tenants are held back.
  std::vector<JobId> upcoming(Queue& queue, bool suspects, std::size_t most, const Budget& budget);

  // One step of putting parked lanes back in their rings, once their tenants may run.
  void wake();

  void flush() { lists_.flush(); }

 private:
  struct Candidate {
    IdLists* lists = nullptr;
    IdLists::List* lane = nullptr;
    std::uint64_t load = 0;  // Running, and dealt just now.
    std::uint64_t room = 0;
    std::uint64_t dealt = 0;
  };

  void join_ring(Queue& queue, IdLists::List& lane, const std::string& level,
                 const std::string& tenant, std::int64_t place);
  void leave_ring(Queue& queue, IdLists::List& lane, const std::string& level);
  void park(Queue& queue, IdLists::List& lane, const std::string& level, const std::string& tenant);
  void unpark(Queue& queue, const std::string& tenant);
  void take_out(Queue& queue, IdLists::List& lane, const std::string& level);
  void put_back(Queue& queue, const std::string& level, const std::string& tenant);
  void pass_over(Queue& queue, IdLists::List& lane, const std::string& level,
                 const std::string& tenant);
  void shelve_parked(Queue& queue, const std::string& tenant);
  void lane_emptied(Queue& queue, const std::string& level, const std::string& tenant);
  void clear_shelves(Queue& queue, const std::string& tenant);
  void read_ahead_lanes(const std::string& tenant, std::span<const std::string> levels);
  std::string read_ahead_rings(const Queue& queue, const std::string& from, const std::string& end);
  // So many lanes of tenants that are held back are too few for the shelf to be worth its rows.
  [[nodiscard]] std::size_t few_lanes() const { return ledger_.sizes().page_runs / 4; }
  void count(Queue& queue, const IdLists::List& lane, bool suspects, std::int64_t jobs);
  void note_size(Queue& queue, const IdLists::List& lane);
  void gather(Queue& queue, const std::string& level, std::int64_t from, std::int64_t to,
              std::size_t wanted, const Budget& budget, std::vector<Candidate>& found);
  std::vector<JobId> deal(std::vector<Candidate>& candidates, std::size_t most);

  Ledger& ledger_;
  Meta& meta_;
  Queues& queues_;
  Lanes& lanes_;
  Tenants& tenants_;
  IdLists lists_;
  Shelves shelves_{ledger_, meta_};

  // Since upcoming() began.
  bool parked_ = false;
  std::set<std::string> passed_;  // Tenants.
  std::size_t passed_again_ = 0;  // Further lanes of those.
};

}  // namespace drainq::producer
