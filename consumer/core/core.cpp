#include "consumer/core/core.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "common/exit_code.h"
#include "common/text/text.h"

namespace drainq::consumer {
namespace {

using std::chrono::milliseconds;

constexpr Time retry_interval = milliseconds{250};  // Of credits, while there is no welcome.
constexpr Time notes_interval = milliseconds{100};  // Of checkpoints and progress.
constexpr Time burst_interval = milliseconds{2};    // Of turns, while tiny jobs are waiting.
constexpr Time report_interval = milliseconds{8};   // Of reports, while every slot has a next job.
constexpr Time max_slot_timeout = milliseconds{1000};
constexpr Time goodbye_timeout = milliseconds{1000};

// Counted from the end of the grace. The process needs the rest of the tail to exit.
constexpr Time abandon_after = milliseconds{3000};
constexpr Time leave_after = limits::drain_tail - milliseconds{250};
static_assert(limits::kill_delay < abandon_after && abandon_after < leave_after);

std::uint64_t gap_between(std::uint64_t a, std::uint64_t b) { return a > b ? a - b : b - a; }

milliseconds bounded_duration(std::uint64_t ms) {
  return milliseconds{std::min<std::uint64_t>(ms, limits::duration.count())};
}

CoreOptions with_handlers(CoreOptions options) {
  if (options.handlers.empty()) {
    options.handlers.resize(options.queues.size());
    std::iota(options.handlers.begin(), options.handlers.end(), 0);
  }
  return options;
}

}  // namespace

Core::Core(CoreOptions options, Time now)
    : options_(with_handlers(std::move(options))),
      contact_(options_.addresses, now),
      reports_(options_.session),
      work_(options_.slots, options_.handlers.empty() ? 0 : options_.handlers.back() + 1, reports_,
            prefetch_),
      started_(now),
      last_turn_(now),
      next_turn_(now) {
  for (std::size_t queue = 0; queue < options_.queues.size(); ++queue) {
    queue_places_.emplace(options_.queues[queue], queue);
  }
}

// ---- What arrives

void Core::connected(Channel channel, Time now) {
  contact_.connected(channel, now);
  if (channel == Channel::jobs) {
    hello_due_ = true;
    welcomed_ = false;
  } else {
    reports_.rewind();
  }
}

void Core::disconnected(Channel channel) { contact_.disconnected(channel); }

void Core::receive(wire::ToConsumer&& message, Time now) {
  const bool current = handshake_ != 0 && message.handshake() == handshake_;
  if (message.has_refusal()) {
    // A producer that could not read our message cannot name its handshake.
    if (current || message.handshake() == 0) on_refusal(message.refusal(), now);
    return;
  }
  if (!current || message.version() != wire::VERSION_CURRENT) return;

  switch (message.body_case()) {
    case wire::ToConsumer::kWelcome:
      consumer_timeout_ = std::max(bounded_duration(message.welcome().consumer_timeout_ms()),
                                   limits::min_consumer_timeout);
      turned_away_.clear();
      reports_.rewind();
      break;
    case wire::ToConsumer::kHelloAgain:
      hello_due_ = true;
      break;
    case wire::ToConsumer::kPush:
      on_push(*message.mutable_push(), now);
      break;
    case wire::ToConsumer::kStop:
      work_.stop(message.stop());
      break;
    case wire::ToConsumer::kResults:
      fetches_.receive(std::move(*message.mutable_results()));
      break;
    case wire::ToConsumer::kTail:
      work_.tail(message.tail());
      break;
    case wire::ToConsumer::kHeartbeat:
      break;
    default:
      return;
  }
  welcomed_ = !hello_due_;
  contact_.heard_jobs(now, message.heartbeat().coming_bytes());
}

void Core::receive(wire::Acknowledgement message, Time now) {
  // The jobs socket gets the same refusal, and the welcome that ends it has the reports resent.
  if (message.has_refusal() || message.version() != wire::VERSION_CURRENT) return;
  contact_.heard_results(now);
  if (const auto took = reports_.acknowledge(message.first_number(), message.count(), now)) {
    prefetch_.round_trip_took(*took);
    steps_.receive(message, now);
  }
}

void Core::on_refusal(const wire::Refusal& refusal, Time now) {
  welcomed_ = false;
  contact_.heard_jobs(now, 0);
  if (refusal.reason() == wire::Refusal::WRONG_VERSION) {
    denied(now);
  } else {
    turned_away_.clear();
    contact_.refused();
  }
}

void Core::denied(Time now) {
  contact_.refused();
  turned_away_.insert(contact_.address());
  if (turned_away_.size() == options_.addresses) drain(now);
}

void Core::on_push(wire::Push& push, Time now) {
  notice_pause(now);
  contact_.received_push();
  std::size_t held = work_.waiting();
  for (const wire::Lease& lease : push.leases()) held += lease.payloads_size();
  // Far beyond any credit. A hello that lacks them hands them back.
  if (held > limits::held_jobs) {
    hello_due_ = true;
    return;
  }
  const Time slot_timeout = std::min<Time>(limits::silence(consumer_timeout_), max_slot_timeout);
  for (wire::Lease& lease : *push.mutable_leases()) {
    const auto place = queue_places_.find(lease.queue());
    const bool wanted = !draining_ && now >= distrust_until_ && place != queue_places_.end();
    auto payloads = std::move(*lease.mutable_payloads());
    std::optional<std::string> checkpoint;
    if (lease.has_checkpoint()) checkpoint = std::move(*lease.mutable_checkpoint());
    const auto labels = std::make_shared<const wire::Lease>(std::move(lease));
    JobId id = labels->first_job();
    for (std::string& payload : payloads) {
      Job job{.id = id++,
              .lease = LeaseToken{labels->token()},
              .queue = wanted ? place->second : 0,
              .handler = wanted ? options_.handlers[place->second] : 0,
              .attempt = labels->attempt(),
              .timeout = bounded_duration(labels->job_timeout_ms()),
              .payload = std::move(payload),
              .checkpoint = std::exchange(checkpoint, std::nullopt),
              .labels = labels};
      ++received_.jobs;
      received_.bytes += job.bytes();
      if (wanted) {
        work_.admit(std::move(job), now, slot_timeout);
      } else if (goodbye_end_ == never) {  // Else the goodbye, which lacks it, hands it back.
        work_.hand_back(job);
      }
    }
  }
}

// After a long pause the socket may hold jobs that have since been given to someone else.
void Core::notice_pause(Time now) {
  if (now - last_turn_ > consumer_timeout_) distrust_until_ = now + limits::prefetch_age;
}

// ---- The workers

std::optional<Job> Core::take(std::size_t slot, Time now, std::optional<std::size_t> handler) {
  std::optional<Job> job = work_.take(slot, now, handler);
  if (job && job->labels->with_results()) fetches_.begin(slot, *job);
  if (job && (job->labels->with_results() || work_.deadline() < next_turn_ || !work_.all_ready() ||
              (job->bytes() >= limits::announced_bytes && allowance_changed()))) {
    wants_turn_ = true;
  }
  return job;
}

void Core::finish(std::size_t slot, Time now, wire::Run&& run) {
  fetches_.forget(slot);
  steps_.finish(slot, run);
  work_.finish(slot, now, unix_offset_, std::move(run));
  if (wants_turn_ || (in_tiny_burst() && next_turn_ <= now + burst_interval)) return;
  const bool report_can_wait = well_stocked() && next_turn_ <= now + report_interval;
  wants_turn_ = (reports_.can_send() && !report_can_wait) || draining_ || !work_.all_ready() ||
                allowance_changed();
}

void Core::stop_suspended(std::size_t slot) {
  work_.request_stop(slot, StopCause::suspension);
  wants_turn_ = true;
}

void Core::start_clock(std::size_t slot, Time now) {
  work_.start_clock(slot, now);
  wants_turn_ = wants_turn_ || work_.deadline() < next_turn_;
}

void Core::set_capacity(std::size_t handler, std::size_t jobs) {
  work_.set_capacity(handler, jobs);
  wants_turn_ = true;
}

void Core::set_trouble(std::size_t handler, std::string_view trouble) {
  // Escaping makes a text at most four times as long, and a credit has room for 1 KiB.
  constexpr std::size_t room = limits::kib - 4;
  std::string& line = troubles_[handler] = printable(trouble, room);
  if (line.size() > limits::kib) line = printable(trouble, room / 4);
  if (line.empty()) troubles_.erase(handler);
  wants_turn_ = true;
}

std::string_view Core::trouble() const {
  return troubles_.empty() ? std::string_view{} : troubles_.begin()->second;
}

bool Core::in_tiny_burst() const { return work_.waiting() > 0 && prefetch_.jobs_are_tiny(); }

// No slot is then waiting for the producer, so reports can gather and share a commit.
bool Core::well_stocked() const {
  return work_.waiting() >= options_.slots && !prefetch_.jobs_are_tiny() && !reports_.over_cap() &&
         !steps_.awaits_answers();
}

std::size_t Core::workers_needed(Time now) const {
  if (work_.waiting() == 0 || reports_.over_cap()) return 0;
  const std::size_t idle = options_.slots - work_.running();
  if (!work_.all_ready()) return idle;  // Only some of them can take what is waiting.
  // One worker gets through tiny jobs sooner than several that fight for the lock.
  if (prefetch_.jobs_are_tiny()) {
    if (work_.running() == 0) return 1;
    if (now - work_.last_start() < burst_interval) return 0;
  }
  return std::min(idle, work_.waiting());
}

// ---- The drain

void Core::drain(Time now) {
  if (draining_) return;
  draining_ = true;
  if (options_.grace) grace_end_ = now + *options_.grace;
  work_.hand_back_all();
}

void Core::end_grace(Time now) {
  drain(now);
  grace_end_ = std::min(grace_end_, now);
}

std::optional<int> Core::advance_drain(Time now) {
  const Time overdue = grace_end_ == never ? Time{-1} : now - grace_end_;
  if (overdue >= Time{0}) work_.stop_all();
  if (overdue >= abandon_after) work_.abandon_all(now, unix_offset_);

  if (work_.running() > 0 || !reports_.empty()) {
    if (overdue >= leave_after) return exit_code::unavailable;
    return std::nullopt;
  }
  if (turned_away_.size() == options_.addresses) return exit_code::unavailable;

  if (goodbye_end_ == never) {
    goodbye_end_ = now + goodbye_timeout;
    hello_due_ = true;
    welcomed_ = false;
  }
  const bool nobody_to_tell = handshake_ == 0 && !contact_.is_up(Channel::jobs);
  if (!welcomed_ && !nobody_to_tell && now < goodbye_end_ && overdue < leave_after) {
    return std::nullopt;
  }
  return work_.drain_interrupted() ? exit_code::grace_ran_out : exit_code::done;
}

Time Core::drain_deadline(Time now) const {
  if (grace_end_ != never) {
    for (const Time step : {Time{0}, abandon_after, leave_after}) {
      if (grace_end_ + step > now) return std::min(grace_end_ + step, goodbye_end_);
    }
  }
  return goodbye_end_;
}

// ---- What goes out

Actions Core::turn(Time now, std::int64_t unix_ms) {
  notice_pause(now);
  if (now > next_turn_) contact_.overslept(now - next_turn_, now);
  unix_offset_ = milliseconds{unix_ms} - now;

  Actions actions;
  work_.expire(now);
  steps_.advance(now, draining_);
  if (draining_) actions.exit_code = advance_drain(now);
  actions.stop_slots = work_.collect_stops();
  for (const std::size_t slot : actions.stop_slots) fetches_.give_up(slot);
  if (draining_) fetches_.give_up_all();
  actions.pages = fetches_.collect_pages();
  for (const auto& [slot, page] : actions.pages) {
    if (page.then_case() == wire::FetchedResults::THEN_NOT_SET) work_.start_clock(slot, now);
  }
  actions.wake_workers = workers_needed(now);

  actions.rebuild =
      contact_.judge(now, limits::silence(consumer_timeout_), reports_.oldest_bytes());
  if (can_report()) report(now, actions);
  if (contact_.is_up(Channel::jobs)) speak(now, actions);
  if (in_touch()) {
    for (wire::FetchResults& asking : fetches_.collect_askings()) {
      *new_message(actions).mutable_fetch_results() = std::move(asking);
    }
  }

  last_turn_ = now;
  next_turn_ =
      std::min({now + limits::heartbeat_interval(consumer_timeout_), work_.deadline(),
                steps_.deadline(), contact_.deadline(), drain_deadline(now), credit_deadline(),
                work_.has_notes() && notes_due_ > now ? notes_due_ : never,
                well_stocked() && reports_due_ > now ? reports_due_ : never,
                in_tiny_burst() ? now + burst_interval : never});
  next_turn_ = std::max(next_turn_, now);
  wants_turn_ = false;
  left_notes_ = work_.has_notes();
  actions.max_wait = next_turn_ - now;
  if (actions.exit_code) {
    const Time left = std::min(grace_end_, now) + leave_after - now;
    actions.max_wait = std::clamp<Time>(left, Time{0}, limits::kill_delay);
  }
  return actions;
}

void Core::report(Time now, Actions& actions) {
  // One round of checkpoints at a time: on a slow link, later ones replace each other meanwhile.
  if (work_.has_notes() && now >= notes_due_ && reports_.oldest_number() >= notes_end_) {
    notes_due_ = now + notes_interval;
    auto message = reports_.blank_message();
    work_.collect_notes(*message);
    notes_end_ = reports_.next_number();
    if (message->progress_size() + message->logs_size() > 0)
      actions.to_results.push_back(std::move(message));
  }
  if (well_stocked() && now < reports_due_) return;
  reports_due_ = now + report_interval;
  reports_.send(now, actions.to_results);
}

void Core::speak(Time now, Actions& actions) {
  if (hello_due_) received_ = {};
  std::vector<std::size_t> closed = work_.closed_handlers();
  const bool changed = allowance_changed() || work_.ready_slots() != told_.slots() ||
                       draining_ != told_.draining() || closed != told_closed_ ||
                       trouble() != told_.trouble();
  if (!hello_due_ && !changed && now < credit_deadline()) return;
  told_closed_ = std::move(closed);
  told_ = credit();
  told_at_ = now;

  if (std::exchange(hello_due_, false)) {
    ++handshake_;
    fetches_.ask_again();
    wire::Hello& hello = *new_message(actions).mutable_hello();
    hello.set_name(options_.name);
    hello.set_release(options_.release);
    hello.set_program_version(DRAINQ_VERSION);
    hello.set_uptime_ms(duration_cast<milliseconds>(now - started_).count());
    hello.set_part_of(raw(options_.part_of));
    for (const std::string& queue : options_.queues) hello.add_queues(queue);
    hello.set_slots(static_cast<std::uint32_t>(options_.slots));
    hello.set_goodbye(goodbye_end_ != never);
    *hello.mutable_credit() = told_;
    reports_.list_held(hello);
    work_.list_held(hello);
  } else {
    *new_message(actions).mutable_credit() = told_;
  }
}

wire::FromConsumer& Core::new_message(Actions& actions) const {
  wire::FromConsumer& message = actions.to_jobs.emplace_back();
  message.set_version(wire::VERSION_CURRENT);
  message.set_session(raw(options_.session));
  message.set_handshake(handshake_);
  return message;
}

Core::Totals Core::allowance() const {
  if (draining_ || !can_report() || reports_.over_cap() || work_.is_returning()) return received_;
  const auto room = [](std::size_t cap, std::size_t used) { return cap - std::min(cap, used); };
  const std::size_t slots = work_.ready_slots();
  return {received_.jobs + room(slots + prefetch_.jobs(slots), work_.running() + work_.waiting()),
          received_.bytes + room(Prefetch::max_bytes, work_.waiting_bytes())};
}

// Small changes wait, as long as what the producer was told keeps every slot busy.
bool Core::allowance_changed() const {
  const Totals latest = allowance();
  const std::size_t step = 1 + (prefetch_.jobs(work_.ready_slots()) / 4);
  return gap_between(latest.jobs, told_.jobs()) >= step ||
         gap_between(latest.bytes, told_.bytes()) >= Prefetch::max_bytes / 4;
}

wire::Credit Core::credit() const {
  const Totals totals = allowance();
  wire::Credit credit;
  credit.set_jobs(totals.jobs);
  credit.set_bytes(totals.bytes);
  credit.set_slots(static_cast<std::uint32_t>(work_.ready_slots()));
  credit.set_running(static_cast<std::uint32_t>(work_.running()));
  credit.set_draining(draining_);
  if (!troubles_.empty()) credit.set_trouble(std::string{trouble()});
  for (const std::size_t handler : told_closed_) {
    const auto [first, end] = std::ranges::equal_range(options_.handlers, handler);
    for (auto each = first; each != end; ++each) {
      credit.add_closed_queues(options_.queues[each - options_.handlers.begin()]);
    }
  }
  return credit;
}

Time Core::credit_deadline() const {
  if (!contact_.is_up(Channel::jobs)) return never;
  Time interval = limits::heartbeat_interval(consumer_timeout_);
  if (!welcomed_) interval = std::min(interval, retry_interval);
  return told_at_ + interval;
}

}  // namespace drainq::consumer
