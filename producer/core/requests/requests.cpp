#include "producer/core/requests/requests.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "common/hold.h"
#include "common/log.h"
#include "drainq/error.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/requests/access.h"
#include "producer/core/requests/unknown_fields.h"

namespace drainq::producer {
namespace {

bool is_weighed(const Pending& pending) {
  return pending.bytes > small_request_bytes || pending.intent.changes();
}

// Moves `next` past the requests that one wave of reads is to serve, and reads for them.
void read_next_wave(const Answerer& with, PendingRequests::iterator& next,
                    PendingRequests::iterator end) {
  std::map<int, std::vector<const RequestKinds::Message*>> own_reading;  // By kind.
  std::vector<std::string_view> batches;
  std::vector<JobId> ids;
  for (std::size_t items = 0; next != end && items <= with.ledger.sizes().step_jobs / 4; ++next) {
    const Pending& pending = next->second;
    items += 1 + pending.request->submit().parts_size() + pending.request->show().or_ids_size();
    if (!with.ledger.remote()) continue;
    if (const auto& kind = with.kinds.of(pending.request->body_case()); kind.read_ahead) {
      own_reading[pending.request->body_case()].push_back(&kind.body(*pending.request));
    } else {
      if (!pending.intent.batch.empty()) batches.emplace_back(pending.intent.batch);
      if (pending.intent.job != 0) ids.push_back(pending.intent.job);
    }
  }
  for (const auto& [number, requests] : own_reading) with.kinds.of(number).read_ahead(requests);
  with.jobs.batches.read_ahead_names(batches);
  with.jobs.chunks.read_ahead(ids);
}

// An unknown field is sent as it is, so the whole answer becomes one.
void extend_answer(const RequestKinds::Any& kind, wire::Reply& reply, std::string& fields) {
  kind.body(reply).AppendToString(&fields);
  reply.clear_body();
  wire::Reply::GetReflection()
      ->MutableUnknownFields(&reply)
      ->AddLengthDelimited(kind.answer_field->number())
      ->swap(fields);
}

}  // namespace

std::string store_text(const wire::Refusal& failure) {
  return failure.reason() == wire::Refusal::STANDBY ? "standby" : failure.message();
}

void Requests::add(Pending pending, const RequestKinds* kinds, ClockReading now) {
  const wire::Request& request = *pending.request;
  static const UnknownFields unknown_fields{wire::Request::default_instance()};
  unknown_fields.refuse(request);
  if (request.body_case() == wire::Request::BODY_NOT_SET) throw UsageError{"the request is empty"};
  if (kinds != nullptr) {
    const auto& kind = kinds->of(request.body_case());
    if (pending.bytes > kind.most_bytes) {
      throw UsageError{fmt::format("a {} may have {} KiB at most",
                                   std::string{kind.request_field->message_type()->name()},
                                   kind.most_bytes / limits::kib)};
    }
    pending.intent = kind.intent(kind.body(request));
  }
  const bool change = pending.intent.changes();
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

void Requests::apply_changes(const Answerer& with, std::string store_warning, ClockReading now) {
  store_warning_ = std::move(store_warning);
  store_ = "ok";
  behind_.clear();
  resting_.clear();
  serve(with, changes_, now);
  with.jobs.chunks.seal();
  for (const auto& [number, pending] : changes_) behind_.emplace(pending.route, number);
}

void Requests::answer(const Answerer& with, ClockReading now) {
  waiters_.wake(with.jobs.news, questions_);
  waiters_.wake_due(now.uptime, questions_);
  serve(with, questions_, now);
}

void Requests::serve(const Answerer& with, PendingRequests& requests, ClockReading now) {
  const Budget budget{with.ledger};
  bool moved = false;  // Those that only rest do not use up a turn.
  for (auto next = requests.begin(); next != requests.end() && !(moved && budget.spent());) {
    auto each = next;
    read_next_wave(with, next, requests.end());
    // What was read for the wave is not to be wasted, so it has a budget of its own.
    for (const Budget for_wave{with.ledger}; each != next && !(moved && for_wave.spent());) {
      const auto current = each++;
      auto& [number, pending] = *current;
      if (const auto left = behind_.find(pending.route);
          left != behind_.end() && left->second < number) {
        continue;
      }
      const Progress result = respond(with, pending, for_wave, now);
      const bool rests = result == Progress::later && pending.watch.again.count() != 0;
      moved = moved || !rests;
      if (rests) resting_.insert(pending.route);
      if (result == Progress::later) behind_.emplace(pending.route, number);
      if (result == Progress::held) waiters_.hold(requests.extract(current));
      if (result == Progress::answered) answered_.insert(requests.extract(current));
    }
  }
}

Progress Requests::respond(const Answerer& with, Pending& pending, const Budget& budget,
                           ClockReading now) {
  Arena arena;
  auto& reply = *Arena::CreateMessage<wire::Reply>(&arena);
  const wire::Request& request = *pending.request;
  const auto& kind = with.kinds.of(request.body_case());
  try {
    if (pending.sender) {
      Access{*pending.sender, with.jobs, kind.is_heartbeat}.authorize(kind, request,
                                                                      pending.intent);
    }
    if (pending.intent.purpose != Purpose::submit) with.jobs.chunks.seal();
    static const Rights no_limits;
    Call call{pending.route,
              pending.sender ? pending.sender->rights : no_limits,
              now.uptime < pending.hold_until,
              budget,
              pending.watch,
              pending.memory};
    const Progress result = kind.answer(kind.body(request), kind.body(reply), call);
    if (result == Progress::held && !waiters_.has_room_for(pending.watch)) {
      throw Refused{wire::Refusal::BUSY, "too many requests are waiting at the producer"};
    }
    pending.wake_at = pending.hold_until;
    if (pending.watch.again.count() != 0) {
      pending.wake_at = std::min(pending.wake_at, now.uptime + pending.watch.again);
    }
    if (result != Progress::answered) return result;
    if (pending.sender && kind.audit && pending.intent.purpose >= Purpose::operate) {
      pending.audit_line = kind.audit(kind.body(request), kind.body(reply));
    }
    if (pending.sender && kind.conceal) kind.conceal(pending.sender->rights, kind.body(reply));
    if (!call.serialized.empty()) extend_answer(kind, reply, call.serialized);
  } catch (const UsageError& error) {
    pending.audit_line.clear();
    *reply.mutable_refusal() = refusal(error);
  }
  send(pending, reply);
  // An answer from memory costs the ledger nothing, however large it is.
  with.ledger.charge(reply.GetCachedSize());
  return Progress::answered;
}

bool Requests::make_room(const Answerer& with, ClockReading now) {
  const bool any = !room_makers_.empty();
  for (auto& [number, pending] : room_makers_) pending.tried_reserve = true;
  while (!room_makers_.empty()) {
    behind_.clear();
    serve(with, room_makers_, now);
  }
  return any;
}

void Requests::answer_failing(const Answerer* with, const wire::Refusal& failure,
                              bool may_make_room, ClockReading now) {
  store_ = store_text(failure);
  behind_.clear();
  resting_.clear();
  const auto refuse_all = [&](PendingRequests& requests) {
    for (auto& [number, pending] : requests) {
      pending.audit_line.clear();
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
    if (each->second.intent.purpose == Purpose::free_space && !each->second.tried_reserve) {
      room_makers_.insert(changes_.extract(each));
    }
  }
  refuse_all(changes_);
  if (with != nullptr) return answer(*with, now);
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
  send_buffer_.reply(pending.route, pending.request->id(), reply);
}

void Requests::confirm() {
  for (const auto& [number, pending] : answered_) {
    if (is_weighed(pending)) bytes_ -= pending.bytes;
    if (!pending.audit_line.empty()) log().info("{} {}", pending.sender->label, pending.audit_line);
  }
  answered_.clear();
}

void Requests::rewind() {
  waiters_.wake_due(std::chrono::milliseconds::max(), questions_);
  while (!answered_.empty()) {
    const bool change = answered_.begin()->second.intent.changes();
    (change ? changes_ : questions_).insert(answered_.extract(answered_.begin()));
  }
}

std::chrono::milliseconds Requests::next_timeout(ClockReading now) const {
  const auto rests = [&](const auto& entry) { return resting_.contains(entry.second.route); };
  if (has_room_makers() || !std::ranges::all_of(changes_, rests) ||
      !std::ranges::all_of(questions_, rests)) {
    return {};
  }
  auto timeout = resting_.empty() ? std::chrono::milliseconds::max() : poll_interval;
  if (!waiters_.empty()) timeout = std::min(timeout, waiters_.next_due() - now.uptime);
  return std::max(timeout, std::chrono::milliseconds{0});
}

}  // namespace drainq::producer
