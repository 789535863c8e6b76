// Parses what arrives, and keeps the store open for the turns.
#include "producer/core/core.h"

#include <algorithm>
#include <utility>

#include "common/log.h"
#include "common/text/text.h"
#include "producer/core/ledger/parse_current.h"
#include "producer/core/turn.h"

namespace drainq::producer {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds standby_retry{200};
constexpr milliseconds failure_retry{500};

}  // namespace

Core::Core(const CoreOptions& options, StoreOpener open_store, ClockReading now)
    : options_(options),
      open_store_(std::move(open_store)),
      now_(now),
      process_(std::make_unique<ProcessState>()) {
  open();
}

Core::~Core() = default;

std::vector<Outgoing> Core::turn(ClockReading now, std::span<const Incoming> arrived) {
  const milliseconds elapsed = now.uptime - std::exchange(now_, now).uptime;
  // A reload would end the backups, which may be the way off a full disk.
  const bool due = now.uptime >= next_open_ || process_->requests.has_room_makers();
  if (failure_ && due && !(turns_ && turns_->backing_up())) open();

  // Messages are parsed before anything can fail, so that each gets an answer.
  Mail mail{.unsent = unsent_, .most_report_bytes = process_->size_limit.most_bytes(now.uptime)};
  for (const Incoming& message : arrived) receive(message, mail);
  auto refusals = process_->send_buffer.take();

  if (!failure_) {
    const bool worked = attempt([&] {
      if (process_->size_limit.just_ended(now.uptime)) turns_->ask_for_reports_again();
      turns_->work(now, elapsed, mail);
    });
    if (!worked)
      process_->size_limit.commit_failed(arrived, *failure_, now.uptime, options_.consumer_timeout);
  }
  if (failure_) refuse_work(mail);
  process_->requests.confirm();
  unsent_.clear();

  auto sent = process_->send_buffer.take();
  std::ranges::move(refusals, std::back_inserter(sent));
  return sent;
}

void Core::undeliverable(const Outgoing& message) {
  if (message.channel == Channel::jobs) unsent_.push_back(message);
}

void Core::hang_up(const Route& route) { process_->requests.hang_up(route); }

void Core::expect_consumers_back() {
  if (turns_) turns_->expect_consumers_back();
}

std::string Core::health() const { return failure_ ? store_text(*failure_) : "ok"; }

milliseconds Core::next_timeout() const {
  const milliseconds for_requests = process_->requests.next_timeout(now_);
  if (!failure_)
    return unsent_.empty() ? std::min(for_requests, turns_->next_timeout()) : milliseconds{};
  const bool backing_up = turns_ && turns_->backing_up();
  return std::clamp(backing_up ? failure_retry : next_open_ - now_.uptime, milliseconds{0},
                    for_requests);
}

void Core::observe_commit(std::chrono::nanoseconds took) {
  process_->metrics.commit.observe(std::chrono::duration<double>{took}.count());
}

void Core::receive(const Incoming& message, Mail& mail) {
  std::uint64_t number = 0;  // The request's id or the handshake's, as far as it can be read.
  try {
    if (message.channel == Channel::clients) {
      Pending pending{
          .route = message.route, .sender = message.sender, .bytes = message.bytes.size()};
      parse_current(message.bytes, *pending.request, [&] { number = pending.request->id(); });
      process_->size_limit.check(message, now_.uptime);
      process_->requests.add(std::move(pending), turns_ ? &turns_->kinds() : nullptr, now_);
    } else if (message.channel == Channel::jobs) {
      wire::FromConsumer parsed;
      parse_current(message.bytes, parsed, [&] { number = parsed.handshake(); });
      if (parsed.body_case() == wire::FromConsumer::BODY_NOT_SET) return;
      mail.jobs.push_back({&message, std::move(parsed)});
    } else {
      mail.results.push_back(&message);
    }
  } catch (const UsageError& error) {
    process_->send_buffer.refuse(message.channel, message.route, number, refusal(error));
  }
}

// One turn without a store that can be written.
void Core::refuse_work(const Mail& mail) {
  if (turns_ && !attempt([&] { turns_->read_only(now_, *failure_); })) turns_.reset();
  if (!turns_) process_->requests.answer_failing(nullptr, *failure_, false, now_);
  for (const auto& [from, message] : mail.jobs) {
    process_->send_buffer.refuse(Channel::jobs, from->route, message.handshake(), *failure_);
  }
  for (const Incoming* message : mail.results) {
    process_->send_buffer.refuse(Channel::results, message->route, 0, *failure_);
  }
}

// A failure of the store is a restart: all that was not committed is dropped, sessions included.
template <class Work>
bool Core::attempt(const Work& work) {
  try {
    work();
    return true;
  } catch (const StoreConverting& progress) {
    failure_ = refusal(wire::Refusal::BUSY, progress.what());
    next_open_ = now_.uptime;
    return false;
  } catch (const StoreError& error) {
    const bool standby = dynamic_cast<const StoreTaken*>(&error) != nullptr;
    if (!failure_ && turns_) ++process_->metrics.commit_failures;
    if (!failure_ || failure_->message() != error.what()) {
      standby ? log().info("standing by: {}", error.what())
              : log().error("the store failed, so new jobs are refused until it recovers: {}",
                            printable(error.what()));
    }
    failure_ =
        refusal(standby ? wire::Refusal::STANDBY : wire::Refusal::STORE_FAILED, error.what());
    next_open_ = now_.uptime + (standby ? standby_retry : failure_retry);
    const bool was_open = std::exchange(turns_, nullptr) != nullptr;
    process_->send_buffer.take();
    process_->requests.rewind();
    try {
      // A full disk can still be read, for `status` and `results`.
      if (was_open && !standby) load();
    } catch (const StoreError& again) {
      log().debug("the store cannot be read either: {}", printable(again.what()));
    }
    return false;
  }
}

void Core::load() {
  turns_.reset();
  turns_ = std::make_unique<Turns>(open_store_(), options_, *process_, now_);
  ++options_.seed;
}

// The store counts as working once it has taken a write.
void Core::open() {
  const bool works = attempt([&] {
    load();
    constexpr unsigned efforts = 3;
    const bool failed = failure_ && failure_->reason() == wire::Refusal::STORE_FAILED;
    turns_->recover(static_cast<Turns::Effort>(failed ? ++tries_ % efforts : 0), now_);
  });
  if (works && std::exchange(failure_, std::nullopt)) {
    process_->requests.confirm();
    process_->requests.rewind();
    log().info("the store is open, and this producer is active");
  }
}

}  // namespace drainq::producer
