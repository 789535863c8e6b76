#include "producer/core/requests/requests.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/hold.h"
#include "common/log.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/requests/access.h"
#include "producer/core/requests/deeds.h"
#include "producer/core/requests/unknown_fields.h"

namespace drainq::producer {
namespace {

constexpr std::size_t small_request_bytes = 4 * limits::kib;

bool is_weighed(const Pending& pending) {
  return pending.bytes > small_request_bytes || changes_something(*pending.request);
}

// The requests from `next` on that one wave of reads is to serve. Moves `next` past them.
std::vector<const wire::Request*> next_wave(PendingRequests::iterator& next,
                                            PendingRequests::iterator end, std::size_t most) {
  std::vector<const wire::Request*> wave;
  for (std::size_t items = 0; next != end && items <= most; ++next) {
    wave.push_back(next->second.request);
    items += 1 + wave.back()->submit().parts_size();
  }
  return wave;
}

}  // namespace

std::string store_text(const wire::Refusal& failure) {
  return failure.reason() == wire::Refusal::STANDBY ? "standby" : failure.message();
}

void Requests::add(Pending pending, Moment now) {
  const wire::Request& request = *pending.request;
  if (request.body_case() == wire::Request::BODY_NOT_SET) {
    throw UsageError{"the request is empty, or of a kind that this producer does not know"};
  }
  refuse_unknown_fields(request);
  if (!request.select().within().empty() || !request.failures().within().empty()) {
    throw UsageError{"only the producer sets `within`"};
  }
  if (request.has_set_schedules() || request.has_declare()) {
    if (pending.bytes > limits::mib) {
      throw UsageError{"a Declare or a SetSchedules may have 1 MiB at most"};
    }
  } else if (!request.has_submit() && pending.bytes > small_request_bytes) {
    throw UsageError{"a request that is not a Submit may have 4 KiB at most"};
  }
  const bool change = changes_something(request);
  constexpr std::size_t most_bytes = 64 * limits::mib;
  if ((change ? changes_ : questions_).size() >= 2 * limits::held_requests ||
      (is_weighed(pending) && bytes_ >= most_bytes)) {
    throw Refused{wire::Refusal::BUSY, "the producer is behind with its requests"};
  }
  pending.hold_until = now.uptime + hold_of(request);
  if (is_weighed(pending)) bytes_ += pending.bytes;
  PendingRequests& requests = change ? changes_ : questions_;
  requests.emplace_hint(requests.end(), ++arrivals_, std::move(pending));
}

void Requests::hang_up(const Route& route) {
  PendingRequests dropped;
  waiters_.wake_route(route, dropped);
}

void Requests::apply_changes(Answers& answers, std::string store_warning, Moment now) {
  store_warning_ = std::move(store_warning);
  store_ = "ok";
  behind_.clear();
  resting_.clear();
  serve(answers, changes_, now);
  answers.jobs.chunks.seal();
  for (const auto& [number, pending] : changes_) behind_.emplace(pending.route, number);
}

void Requests::answer(Answers& answers, Moment now) {
  waiters_.wake(answers.jobs.news, questions_);
  waiters_.wake_due(now.uptime, questions_);
  serve(answers, questions_, now);
}

void Requests::serve(Answers& answers, PendingRequests& requests, Moment now) {
  const Budget budget{answers.ledger};
  bool moved = false;  // Those that only rest do not use up a turn.
  for (auto next = requests.begin(); next != requests.end() && !(moved && budget.spent());) {
    auto each = next;
    answers.foresee(next_wave(next, requests.end(), answers.ledger.sizes().step_jobs / 4));
    // What was read for the wave is not to be wasted, so it has a budget of its own.
    for (const Budget for_wave{answers.ledger}; each != next && !(moved && for_wave.spent());) {
      const auto current = each++;
      auto& [number, pending] = *current;
      if (const auto left = behind_.find(pending.route);
          left != behind_.end() && left->second < number) {
        continue;
      }
      const Answers::Result result = respond(answers, pending, for_wave, now);
      const bool rests = result == Answers::Result::later && pending.watch.again.count() != 0;
      moved = moved || !rests;
      if (rests) resting_.insert(pending.route);
      if (result == Answers::Result::later) behind_.emplace(pending.route, number);
      if (result == Answers::Result::held) waiters_.hold(requests.extract(current));
      if (result == Answers::Result::answered) answered_.insert(requests.extract(current));
    }
  }
}

Answers::Result Requests::respond(Answers& answers, Pending& pending, const Budget& budget,
                                  Moment now) {
  Arena arena;
  auto& reply = *Arena::CreateMessage<wire::Reply>(&arena);
  try {
    if (pending.sender) authorize(*pending.sender, *pending.request, answers);
    const auto result = answers.respond(pending, now.uptime < pending.hold_until, budget, reply);
    if (result == Answers::Result::held && waiters_.size() >= limits::held_requests) {
      throw Refused{wire::Refusal::BUSY, "too many requests are waiting at the producer"};
    }
    pending.wake_at = pending.hold_until;
    if (pending.watch.again.count() != 0) {
      pending.wake_at = std::min(pending.wake_at, now.uptime + pending.watch.again);
    }
    if (result != Answers::Result::answered) return result;
  } catch (const UsageError& error) {
    *reply.mutable_refusal() = refusal(error);
  }
  if (pending.sender) {
    pending.deed = deed_of(*pending.request, reply);
    conceal(pending.sender->rights, reply);
  }
  send(pending, reply);
  // An answer from memory costs the ledger nothing, however large it is.
  answers.ledger.charge(reply.GetCachedSize());
  return Answers::Result::answered;
}

bool Requests::make_room(Answers& answers, Moment now) {
  const bool any = !room_makers_.empty();
  for (auto& [number, pending] : room_makers_) pending.tried_reserve = true;
  while (!room_makers_.empty()) {
    behind_.clear();
    serve(answers, room_makers_, now);
  }
  return any;
}

void Requests::answer_failing(Answers* answers, const wire::Refusal& failure, bool may_make_room,
                              Moment now) {
  store_ = store_text(failure);
  behind_.clear();
  resting_.clear();
  const auto refuse_all = [&](PendingRequests& requests) {
    for (auto& [number, pending] : requests) {
      pending.deed.clear();
      wire::Reply reply;
      pending.request->has_status() ? reply.mutable_status()->Clear()
                                    : reply.mutable_refusal()->CopyFrom(failure);
      send(pending, reply);
    }
    answered_.merge(requests);
  };
  changes_.merge(room_makers_);
  for (auto next = changes_.begin(); may_make_room && next != changes_.end();) {
    const auto each = next++;
    if (makes_room(*each->second.request) && !each->second.tried_reserve) {
      room_makers_.insert(changes_.extract(each));
    }
  }
  refuse_all(changes_);
  if (answers != nullptr) return answer(*answers, now);
  waiters_.wake_due(std::chrono::milliseconds::max(), questions_);
  refuse_all(questions_);
}

void Requests::send(const Pending& pending, wire::Reply& reply) {
  if (reply.has_status()) {
    reply.mutable_status()->set_store(store_);
    // It names another session of the database.
    if (!pending.sender || (pending.sender->rights.role != Rights::Role::submitter &&
                            pending.sender->rights.queues.empty())) {
      reply.mutable_status()->set_store_warning(store_warning_);
    }
    reply.mutable_status()->set_commit_failures(metrics_.commit_failures);
  }
  outbox_.reply(pending.route, pending.request->id(), reply);
}

void Requests::confirm() {
  for (const auto& [number, pending] : answered_) {
    if (is_weighed(pending)) bytes_ -= pending.bytes;
    if (!pending.deed.empty()) log().info("{} {}", pending.sender->label, pending.deed);
  }
  answered_.clear();
}

void Requests::rewind() {
  waiters_.wake_due(std::chrono::milliseconds::max(), questions_);
  while (!answered_.empty()) {
    const bool change = changes_something(*answered_.begin()->second.request);
    (change ? changes_ : questions_).insert(answered_.extract(answered_.begin()));
  }
}

std::chrono::milliseconds Requests::patience(Moment now) const {
  const auto rests = [&](const auto& entry) { return resting_.contains(entry.second.route); };
  if (has_room_makers() || !std::ranges::all_of(changes_, rests) ||
      !std::ranges::all_of(questions_, rests)) {
    return {};
  }
  auto patience = resting_.empty() ? std::chrono::milliseconds::max() : await_interval;
  if (waiters_.size() != 0) patience = std::min(patience, waiters_.next_due() - now.uptime);
  return std::max(patience, std::chrono::milliseconds{0});
}

}  // namespace drainq::producer
