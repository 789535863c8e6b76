#include "producer/core/turn.h"

#include <algorithm>
#include <utility>

#include "producer/core/dispatch/dispatcher.h"
#include "producer/core/features.h"
#include "producer/core/ledger/parse_current.h"
#include "producer/core/requests/access.h"

namespace drainq::producer {
namespace {

std::chrono::milliseconds at_once_if(bool busy) {
  return busy ? std::chrono::milliseconds{} : std::chrono::milliseconds::max();
}

}  // namespace

Turns::Turns(std::unique_ptr<Store> store, const CoreOptions& options, ProcessState& process,
             ClockReading now)
    : parts_{std::move(store), options, process, now} {
  for (const auto serve : request_features) serve(parts_);
  serve_schedules(parts_, schedules_);
  serve_select(parts_, step_endings_);
  serve_status(parts_, schedules_);
  parts_.verdicts.serve(parts_.kinds);
  backups_.serve(parts_.kinds, parts_.meta);
}

// The order of a turn, between taking in what has arrived and the commit.
std::vector<Turns::Step> Turns::steps_in_order() {
  using std::chrono::milliseconds;
  Parts& parts = parts_;
  return {
      // First all that changes which jobs may run: one that is cancelled or blocked in this turn
      // must not start in it.
      {.run = [&] { parts.sessions.judge_silence(); },
       .timeout = [&] { return parts.sessions.next_timeout(); }},
      {.run = [&] { scheduler_.advance(); },
       .timeout = [&] { return scheduler_.next_timeout(); },
       .flush = [&] { schedule_rows_.flush(); }},
      {.run = [&] { requests_.apply_changes(answerer_, parts.store->warning(), now_); }},
      {.run = [&] { parts.prerequisite_check.forget_absent(); }},
      // The pace of purging goes by how many jobs have come, and deletions cancel at that pace.
      {.run = [&] { parts.purge.begin_turn(); }},
      {.run = [&] { deletions_.cancel_step(); },
       .timeout = [&] { return at_once_if(deletions_.busy()); }},
      {.run = [&] { parts.lifecycle.sweep(); },
       .timeout = [&] { return at_once_if(parts.pending_cancels.sweeping()); }},
      {.run = [&] { step_endings_.step(Budget{parts.ledger}); },
       .timeout = [&] { return at_once_if(step_endings_.busy()); },
       .flush = [&] { step_endings_.flush(); }},
      {.run = [&] { parts.backlog.advance(); },
       .timeout =
           [&] {
             return milliseconds{std::max(parts.backlog.next_due(), parts.meta.now()) -
                                 parts.meta.now()};
           }},
      // Dependents learn of all the endings above.
      {.run = [&] { parts.dependencies.step(); },
       .timeout = [&] { return at_once_if(parts.dependencies.busy()); },
       .flush = [&] { parts.dependencies.flush(); }},

      // Then who may have jobs, going by the runs that have ended, and the dispatch.
      {.run = [&] { parts.sessions.send_heartbeats(); }},
      {.run = [&] { parts.sessions.observe(); }},
      {.run = [&] { parts.verdicts.judge(); },
       .timeout = [&] { return parts.verdicts.next_timeout(); }},
      {.run = [&] { for_dispatch_ = Dispatcher{parts}.dispatch(); },
       .timeout = [&] { return for_dispatch_; }},

      // No job ends after this. Whoever waits for one learns of its end before it can be purged.
      {.run = [&] { scheduler_.note_endings(); }},
      {.run = [&] { requests_.answer(answerer_, now_); }},
      {.run = [&] { result_feeds_.serve(); },
       .timeout = [&] { return at_once_if(result_feeds_.busy()); }},

      {.run = [&] { purge(); }, .timeout = [&] { return at_once_if(parts.retention.busy()); }},
      {.run = [&] { parts.names.build_filters(); },
       .timeout = [&] { return at_once_if(parts.names.building_filters()); }},
      {.run = [&] { backups_.lapse(parts.meta.now()); }},
  };
}

void Turns::work(ClockReading now, std::chrono::milliseconds elapsed, Mail& mail) {
  now_ = now;
  parts_.store->keep_alive();
  parts_.meta.advance(now);
  parts_.sessions.advance(elapsed);
  receive(mail);
  for (const Step& step : steps_) step.run();
  commit();
}

void Turns::receive(Mail& mail) {
  for (const Outgoing& message : mail.unsent) parts_.sessions.undeliverable(message);
  step_calls_.begin_turn();
  // Reports first: they free slots, and settle jobs that a hello would otherwise have to stop.
  // Small messages share their reads. Large ones do not, so that each is freed while it is warm.
  const std::size_t share_bytes = parts_.ledger.remote() ? limits::mib : 64 * limits::kib;
  for (auto next = mail.results.begin(); next != mail.results.end();) {
    const auto first = next;
    for (std::size_t bytes = 0; next != mail.results.end() && bytes < share_bytes; ++next) {
      bytes += (*next)->bytes.size();
    }
    receive_reports({first, next}, mail.most_report_bytes);
  }
  for (const auto& [from, message] : mail.jobs) {
    const Route* route = &from->route;
    try {
      if (from->sender) Access{*from->sender, parts_.jobs}.authorize(message);
      message.has_fetch_results() ? result_feeds_.ask(*route, message)
                                  : parts_.sessions.receive(*from, message);
    } catch (const UsageError& error) {
      send_buffer_.refuse(Channel::jobs, *route, message.handshake(), refusal(error));
    }
  }
}

void Turns::receive_reports(std::span<const Incoming* const> messages, std::size_t most_bytes) {
  Arena arena;
  std::vector<Lifecycle::Reported> parsed;
  std::vector<std::pair<const Route*, wire::Acknowledgement>> answers;
  for (const Incoming* message : messages) {
    auto* reports = Arena::CreateMessage<wire::Reports>(&arena);
    try {
      parse_current(message->bytes, *reports, [] {});
      if (message->sender) Access{*message->sender, parts_.jobs}.authorize(*reports);
      parsed.push_back({reports, message->sender.get()});
      answers.emplace_back(&message->route, wire::Acknowledgement{});
    } catch (const UsageError& error) {
      send_buffer_.refuse(Channel::results, message->route, 0, refusal(error));
    }
  }
  step_calls_.read_ahead(parsed);
  for (std::size_t i = 0; i < parsed.size(); ++i) {
    step_calls_.answer(parsed[i], most_bytes, answers[i].second);
  }
  parts_.lifecycle.report(parsed, most_bytes);
  for (std::size_t i = 0; i < parsed.size(); ++i) {
    const auto [reports, sender, taken] = parsed[i];
    parts_.sessions.receive_logs(*reports);
    if (!taken || reports->reports_size() == 0) continue;
    auto& [route, acknowledgement] = answers[i];
    acknowledgement.set_first_number(reports->first_number());
    acknowledgement.set_count(reports->reports_size());
    send_buffer_.acknowledge(*route, std::move(acknowledgement));
  }
}

void Turns::read_only(ClockReading now, const wire::Refusal& failure) {
  parts_.meta.advance(now);
  // A backup holds off the next try for as long as it takes.
  requests_.answer_failing(&answerer_, failure, !backing_up(), now);
  backups_.lapse(parts_.meta.now());
  // Nothing is edited or committed: this bounds the caches.
  parts_.steps.flush();
  parts_.backlog.flush();
  parts_.jobs.flush();
  parts_.ledger.trim();
}

void Turns::recover(Effort effort, ClockReading now) {
  const bool asked = requests_.make_room(answerer_, now);
  parts_.dependencies.collect();
  const bool settles = effort == Effort::settle && (unsettled() || step_endings_.busy());
  if (asked || settles) parts_.store->allow_reserve();
  if (settles) step_endings_.step(Budget{parts_.ledger});
  if (settles) parts_.dependencies.step();
  parts_.purge.begin_turn();
  const bool purges = asked || effort != Effort::write;
  if (purges) deletions_.cancel_step(!parts_.ledger.remote());
  if (settles || !parts_.jobs.news.finished.empty()) scheduler_.note_endings();
  if (purges) purge();
  parts_.meta.touch();
  commit();
}

// Whether dependents or schedules have yet to learn of some job's end.
bool Turns::unsettled() const { return parts_.dependencies.busy() || schedule_rows_.has_endings(); }

// The one place where jobs are removed.
void Turns::purge() {
  parts_.dependencies.collect();
  const bool behind = unsettled();
  parts_.retention.set_unsettled(behind);
  // A new dependent has named its prerequisites, and does not hold them yet.
  if (parts_.prerequisite_check.under_way() || parts_.dependencies.linking()) return;
  deletions_.purge_step(behind);
  parts_.retention.step();
  step_endings_.purge();
}

void Turns::commit() {
  for (const Step& step : steps_) {
    if (step.flush) step.flush();
  }
  if (unsettled()) parts_.retention.set_unsettled(true);
  parts_.steps.flush();
  parts_.backlog.flush();
  parts_.kept.flush();
  parts_.jobs.flush();
  parts_.names.flush();
  parts_.meta.flush();
  parts_.ledger.commit();
}

std::chrono::milliseconds Turns::next_timeout() const {
  auto soonest = std::chrono::milliseconds::max();
  for (const Step& step : steps_) {
    if (step.timeout) soonest = std::min(soonest, step.timeout());
  }
  return soonest;
}

}  // namespace drainq::producer
