#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "common/ids.h"
#include "producer/store/store.h"

namespace drainq::producer {

// For each session, the queues that may have a job for it, in the order in which they take turns.
//
// The dispatcher looks at nothing else, and withdraws an offer that yields no job. So a queue that
// cannot move costs nothing, and whatever may let it move again has to renew its offers: a change
// to the queue, a verdict, a time, or the end of the session's suspect.
class Offers {
 public:
  struct Line;

  // A session's place at one queue of its hello.
  struct Seat {
    const std::string* queue = nullptr;
    Line* line = nullptr;
    std::uint64_t last_turn = 0;
    bool open = false;
    bool offered = false;  // These three say which of its line's lists have it.
    bool unchecked = false;
    bool behind_suspect = false;
  };

  // The seats of one session.
  struct Line {
    SessionId session{};
    std::map<std::string, Seat> seats;
    std::deque<Seat*> offered;
    std::vector<Seat*> unchecked;       // Offers that may need a free slot.
    std::vector<Seat*> behind_suspect;  // Their suspects wait for the one that it holds.
    bool listed = false;
    bool has_room = false;  // The dispatcher keeps this.
  };

  // Every open queue is offered. `open_queues` is sorted.
  void seat(SessionId session, std::span<const std::string> queues,
            std::span<const std::string> open_queues);
  void unseat(SessionId session);

  // To every session that serves the queue. Only the earliest time is kept.
  void offer(const std::string& queue);
  void offer_at(const std::string& queue, std::int64_t time);
  [[nodiscard]] std::int64_t next() const {
    return timers_.empty() ? highest_number : timers_.begin()->first;
  }

  static void wait_for_suspect(Seat& seat);
  void suspect_ended(SessionId session);

  // Starts a dispatch. From then on lines() has all that have an offer, and only grows.
  void advance(std::int64_t now);
  [[nodiscard]] const std::vector<Line*>& lines() const { return listed_; }

  // Ends the turn of the line's first offer, which goes to the back or is withdrawn.
  void rotate(Line& line);
  static void withdraw(Line& line);

  // How many lines with room have an offer of this queue.
  [[nodiscard]] std::uint64_t sharers(const Seat& seat) const;

 private:
  struct Served {
    std::vector<Seat*> seats;
    std::int64_t timer = highest_number;
  };

  void offer(Seat& seat);
  void leave(const Seat& seat);

  std::map<SessionId, Line> lines_;
  std::unordered_map<std::string, Served> queues_;
  std::set<std::pair<std::int64_t, std::string>> timers_;
  std::vector<Line*> listed_;
  std::uint64_t turns_ = 0;
};

}  // namespace drainq::producer
