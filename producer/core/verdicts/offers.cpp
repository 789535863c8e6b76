#include "producer/core/verdicts/offers.h"

#include <algorithm>
#include <string_view>

namespace drainq::producer {

void Offers::seat(SessionId session, std::span<const std::string> queues,
                  std::span<const std::string> open_queues) {
  Line& line = lines_[session];
  line.session = session;
  line.offered.clear();
  line.unchecked.clear();
  line.behind_suspect.clear();

  auto former = std::exchange(line.seats, {});
  for (const std::string& queue : queues) {
    if (auto kept = former.extract(queue)) {
      line.seats.insert(std::move(kept));
    } else if (const auto [entry, added] = line.seats.try_emplace(queue); added) {
      queues_[queue].seats.push_back(&entry->second);
    }
  }
  for (const auto& [queue, seat] : former) leave(seat);

  std::vector<Seat*> in_turn;
  in_turn.reserve(line.seats.size());
  for (auto& [queue, seat] : line.seats) {
    seat = {.queue = &queue,
            .line = &line,
            .last_turn = seat.last_turn,
            .open = std::ranges::binary_search(open_queues, queue)};
    in_turn.push_back(&seat);
  }
  // Or else a consumer whose queues often close and open would starve some of them.
  std::ranges::sort(in_turn, {}, [](const Seat* seat) {
    return std::pair{seat->last_turn, std::string_view{*seat->queue}};
  });
  for (Seat* seat : in_turn) offer(*seat);
}

void Offers::unseat(SessionId session) {
  const auto line = lines_.find(session);
  if (line == lines_.end()) return;
  for (const auto& [queue, seat] : line->second.seats) leave(seat);
  std::erase(listed_, &line->second);
  lines_.erase(line);
}

void Offers::leave(const Seat& seat) {
  const auto served = queues_.find(*seat.queue);
  std::erase(served->second.seats, &seat);
  if (!served->second.seats.empty()) return;
  timers_.erase({served->second.timer, served->first});
  queues_.erase(served);
}

void Offers::offer(Seat& seat) {
  if (!seat.open) return;
  Line& line = *seat.line;
  if (!std::exchange(seat.offered, true)) line.offered.push_back(&seat);
  if (!std::exchange(seat.unchecked, true)) line.unchecked.push_back(&seat);
  if (!std::exchange(line.listed, true)) listed_.push_back(&line);
}

void Offers::offer(const std::string& queue) {
  const auto served = queues_.find(queue);
  if (served == queues_.end()) return;
  for (Seat* seat : served->second.seats) offer(*seat);
}

void Offers::offer_at(const std::string& queue, std::int64_t time) {
  const auto served = queues_.find(queue);
  if (served == queues_.end() || time >= served->second.timer) return;
  timers_.erase({std::exchange(served->second.timer, time), queue});
  timers_.emplace(time, queue);
}

void Offers::wait_for_suspect(Seat& seat) {
  if (!std::exchange(seat.behind_suspect, true)) seat.line->behind_suspect.push_back(&seat);
}

void Offers::suspect_ended(SessionId session) {
  const auto line = lines_.find(session);
  if (line == lines_.end()) return;
  for (Seat* seat : std::exchange(line->second.behind_suspect, {})) {
    seat->behind_suspect = false;
    offer(*seat);
  }
}

void Offers::advance(std::int64_t now) {
  for (Line* line : listed_) line->listed = !line->offered.empty();
  std::erase_if(listed_, [](const Line* line) { return !line->listed; });
  while (next() <= now) {
    const std::string queue = timers_.extract(timers_.begin()).value().second;
    queues_.at(queue).timer = highest_number;
    offer(queue);
  }
}

void Offers::rotate(Line& line) {
  line.offered.front()->last_turn = ++turns_;
  line.offered.push_back(line.offered.front());
  line.offered.pop_front();
}

void Offers::withdraw(Line& line) {
  line.offered.front()->offered = false;
  line.offered.pop_front();
}

std::uint64_t Offers::sharers(const Seat& seat) const {
  return std::ranges::count_if(queues_.at(*seat.queue).seats, [](const Seat* each) {
    return each->offered && each->line->has_room;
  });
}

}  // namespace drainq::producer
