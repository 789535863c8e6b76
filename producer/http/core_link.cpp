#include "producer/http/core_link.h"

#include <utility>
#include <vector>

#include "common/hold.h"

namespace drainq::producer::http {
namespace {

// Whether `letters[at]` only announces a large reply, which then comes right behind it.
bool is_announcement(const std::vector<Mailbox::Letter>& letters, std::size_t at) {
  return at + 1 < letters.size() && letters[at + 1].call == letters[at].call;
}

bool is_revoked(const Sender& sender) { return sender && *sender->revoked; }

void refuse_if_revoked(const Sender& sender) {
  if (is_revoked(sender)) throw Refused{Code::unauthorized, sender->label + " has been revoked"};
}

}  // namespace

Task<std::optional<std::string>> CoreLink::call(wire::Request& request, const Sender& sender,
                                                std::size_t* dropped, Peer* waiter) {
  refuse_if_revoked(sender);
  if (closed_) throw Refused{Code::unavailable, "the producer is stopping"};
  const std::uint64_t number = Mailbox::call_number(++calls_made_, dropped != nullptr);
  request.set_version(wire::VERSION_CURRENT);
  request.set_id(number);
  Call call{.bytes = request.SerializeAsString(),
            .sender = sender,
            .dropped = dropped,
            .deadline = Clock::now() + core_timeout,
            .held = waiter != nullptr};
  call.deadline += hold_of(request);
  request.Clear();

  calls_.emplace_hint(calls_.end(), number, &call);
  if (call.held) waiter->watch([this, number] { finish(number, End::interrupted); });
  co_await Suspend{[&](std::coroutine_handle<> caller) { call.caller = caller; }};
  if (call.held) {
    waiter->watch({});
    refuse_if_revoked(sender);
  }

  if (call.end == End::interrupted) co_return std::nullopt;
  if (call.end == End::timed_out) {
    throw Refused{Code::unavailable,
                  "the producer did not answer in time; it may yet do what was asked"};
  }
  co_return std::move(call.bytes);
}

void CoreLink::hand_over() {
  for (auto next = calls_.upper_bound(last_posted_);
       next != calls_.end() &&
       mailbox_.post(next->first, next->second->bytes, next->second->sender);
       ++next) {
    last_posted_ = next->first;
    has_news_ = true;
  }
  if (std::exchange(has_news_, false)) mailbox_.wake_server();
}

void CoreLink::collect() {
  std::vector<Mailbox::Letter> replies = mailbox_.collect();
  if (replies.size() >= Mailbox::many_replies) has_news_ = true;
  for (std::size_t at = 0; at < replies.size(); ++at) {
    const auto found = calls_.find(replies[at].call);
    if (found == calls_.end() || is_announcement(replies, at)) continue;
    found->second->bytes = std::move(replies[at].bytes);
    if (replies[at].dropped != 0) *found->second->dropped = replies[at].dropped;
    finish(replies[at].call, End::answered);
  }
}

void CoreLink::finish(std::uint64_t number, End end) {
  const auto found = calls_.extract(number);
  if (!found) return;
  if (end != End::answered && number <= last_posted_) {
    mailbox_.hang_up(number);
    has_news_ = true;
  }
  found.mapped()->end = end;
  found.mapped()->caller.resume();
}

// Those that are resumed may make new calls.
template <class Condition>
void CoreLink::finish_if(const Condition& condition, End end) {
  std::vector<std::uint64_t> numbers;
  for (const auto& [number, each] : calls_) {
    if (condition(*each)) numbers.push_back(number);
  }
  for (const std::uint64_t number : numbers) finish(number, end);
}

void CoreLink::expire(Clock::time_point now) {
  finish_if([&](const Call& each) { return now >= each.deadline; }, End::timed_out);
  finish_if([](const Call& each) { return each.held && is_revoked(each.sender); },
            End::interrupted);
}

void CoreLink::end_waits() {
  finish_if([](const Call& each) { return each.held; }, End::interrupted);
}

void CoreLink::close() {
  collect();
  closed_ = true;
  expire(Clock::time_point::max());
}

}  // namespace drainq::producer::http
