#include "producer/core/turn.h"

#include <algorithm>
#include <utility>

#include "producer/core/fleet/dispatcher.h"
#include "producer/core/ledger/parse_current.h"
#include "producer/core/requests/access.h"

namespace drainq::producer {

Turns::Turns(std::unique_ptr<Store> store, const CoreOptions& options, Lasting& lasting, Moment now)
    : lasting_(lasting),
      store_(std::move(store)),
      ledger_(*store_, options.sizes),
      meta_(ledger_, now, options.seed, *store_),
      lifecycle_(meta_, jobs_, backlog_, kept_, doom_, options.seed),
      verdicts_(ledger_, meta_, jobs_, lasting.metrics, options.quarantines),
      sessions_(ledger_, meta_, jobs_.leases, lifecycle_, verdicts_, lasting.outbox,
                options.consumer_timeout),
      retention_(ledger_, meta_, jobs_, kept_, dependencies_.graph(), purge_, lasting.readers,
                 options.keep),
      backups_(*store_, options.seed + static_cast<std::uint64_t>(now.uptime.count())),
      declarations_(meta_, sessions_, verdicts_, options.sizes.declaration_lapse_ms, options.seed) {
}

void Turns::work(Moment now, std::chrono::milliseconds elapsed, Mail& mail) {
  store_->keep_alive();
  meta_.advance(now);
  sessions_.advance(elapsed);

  receive(mail);
  sessions_.judge_silence();
  scheduler_.advance();
  lasting_.requests.apply_changes(answers_, store_->warning(), now);
  purge_.begin_turn();
  deletions_.cancel_step();
  lifecycle_.sweep(ledger_);
  backlog_.advance();
  dependencies_.step();
  sessions_.send_heartbeats();
  sessions_.observe(jobs_.news.ended);
  verdicts_.judge();
  for_dispatch_ =
      Dispatcher{ledger_, meta_, jobs_, backlog_, doom_, lifecycle_, verdicts_, lasting_.outbox}
          .dispatch(sessions_.all());
  scheduler_.note_endings();
  lasting_.requests.answer(answers_, now);
  result_feeds_.serve();
  purge();
  backups_.lapse(meta_.now());
  commit();
}

void Turns::receive(Mail& mail) {
  for (const Outgoing& message : mail.unsent) sessions_.undeliverable(message);
  // Reports first: they free slots, and settle jobs that a hello would otherwise have to stop.
  // Small messages share their reads. Large ones do not, so that each is freed while it is warm.
  const std::size_t share_bytes = ledger_.remote() ? limits::mib : 64 * limits::kib;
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
      if (from->sender) authorize(*from->sender, message, jobs_.leases);
      message.has_fetch_results() ? result_feeds_.ask(*route, message)
                                  : sessions_.receive(*from, message);
    } catch (const UsageError& error) {
      lasting_.outbox.refuse(Channel::jobs, *route, message.handshake(), refusal(error));
    }
  }
}

void Turns::receive_reports(std::span<const Incoming* const> messages, std::size_t most_bytes) {
  Arena arena;
  std::vector<Lifecycle::Reported> parsed;
  std::vector<const Route*> routes;
  for (const Incoming* message : messages) {
    auto* reports = Arena::CreateMessage<wire::Reports>(&arena);
    try {
      parse_current(message->bytes, *reports, [] {});
      if (message->sender) authorize(*message->sender, *reports, jobs_.leases);
      parsed.push_back({reports});
      routes.push_back(&message->route);
    } catch (const UsageError& error) {
      lasting_.outbox.refuse(Channel::results, message->route, 0, refusal(error));
    }
  }
  lifecycle_.report(parsed, most_bytes);
  for (std::size_t i = 0; i < parsed.size(); ++i) {
    const auto [reports, taken] = parsed[i];
    log_views_.receive(*reports);
    if (!taken || reports->reports_size() == 0) continue;
    wire::Acknowledgement acknowledgement;
    acknowledgement.set_first_number(reports->first_number());
    acknowledgement.set_count(reports->reports_size());
    lasting_.outbox.acknowledge(*routes[i], std::move(acknowledgement));
  }
}

void Turns::read_only(Moment now, const wire::Refusal& failure) {
  meta_.advance(now);
  // A backup holds off the next try for as long as it takes.
  lasting_.requests.answer_failing(&answers_, failure, !backing_up(), now);
  backups_.lapse(meta_.now());
  // Nothing is edited or committed: this bounds the caches.
  backlog_.flush();
  jobs_.flush();
  ledger_.trim();
}

void Turns::recover(Effort effort, Moment now) {
  const bool asked = lasting_.requests.make_room(answers_, now);
  const bool settles = effort == Effort::settle && unsettled();
  if (asked || settles) store_->allow_reserve();
  if (settles) dependencies_.step();
  purge_.begin_turn();
  const bool purges = asked || effort != Effort::write;
  if (purges) deletions_.cancel_step(!ledger_.remote());
  if (settles || !jobs_.news.finished.empty()) scheduler_.note_endings();
  if (purges) purge();
  meta_.touch();
  commit();
}

bool Turns::unsettled() { return dependencies_.busy() || schedule_rows_.has_endings(); }

// The one place where jobs are removed.
void Turns::purge() {
  const bool behind = unsettled();
  retention_.set_unsettled(behind);
  // A new dependent has named its prerequisites, and does not hold them yet.
  if (vetting_.under_way() || dependencies_.linking()) return;
  deletions_.purge_step(behind);
  retention_.step();
}

void Turns::commit() {
  if (unsettled()) retention_.set_unsettled(true);
  dependencies_.flush();
  backlog_.flush();
  kept_.flush();
  schedule_rows_.flush();
  jobs_.flush();
  names_.flush();
  meta_.flush();
  ledger_.commit();
}

std::chrono::milliseconds Turns::patience() const {
  if (doom_.sweeping() || retention_.busy() || dependencies_.has_tasks() || result_feeds_.busy() ||
      deletions_.busy()) {
    return {};
  }
  const std::chrono::milliseconds for_backlog{std::max(backlog_.next_due(), meta_.now()) -
                                              meta_.now()};
  return std::min({for_backlog, for_dispatch_, sessions_.patience(), verdicts_.patience(),
                   scheduler_.patience()});
}

}  // namespace drainq::producer
