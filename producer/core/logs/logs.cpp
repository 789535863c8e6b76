#include "producer/core/logs/logs.h"

#include <algorithm>
#include <string>

namespace drainq::producer {
namespace {

std::uint64_t offset_in(const wire::LogPage& page, std::uint64_t run) {
  return run == page.run() ? page.offset() : 0;
}

// Adds what lies past the page's cursor of a run's `text`, which begins at `start`.
void add_piece(wire::LogPage& page, std::uint64_t run, std::uint32_t attempt, std::uint64_t start,
               const std::string& text) {
  const std::uint64_t from = offset_in(page, run);
  const std::uint64_t end = start + text.size();
  if (run < page.run() || end <= std::max(from, start)) return;
  wire::LogPage::Piece& piece = *page.add_pieces();
  piece.set_run(run);
  piece.set_attempt(attempt);
  piece.set_skipped(start - std::min(start, from));
  piece.set_text(text.substr(from - std::min(from, start)));
  page.set_run(run);
  page.set_offset(end);
}

void add_ended_run(wire::LogPage& page, std::uint64_t number, const wire::Run& run) {
  add_piece(page, number, run.attempt(),
            std::max<std::uint64_t>(run.stderr_skipped(), run.stderr_cut() ? 1 : 0),
            run.stderr_tail());
}

}  // namespace

void LogViews::receive(const wire::Reports& reports) {
  for (const wire::LogPart& part : reports.logs()) {
    const Lease* lease = jobs_.leases.find(SessionId{reports.session()}, part.lease());
    if (lease != nullptr && lease->job(part.job()) &&
        part.text().size() <= 2 * limits::stderr_bytes) {
      jobs_.news.logs.try_emplace(part.job(), part);
    }
  }
}

bool LogViews::page(const wire::Logs& request, bool may_hold, Arena& arena, wire::LogPage& page) {
  const Job job = job_views_.require(request.id());
  page.set_state(job.state().state());
  page.set_run(request.run());
  page.set_offset(request.offset());

  const stored::History history = jobs_.histories.get(job);
  std::uint64_t run = history.dropped_runs();
  for (const wire::Run& ended : history.runs()) add_ended_run(page, run++, ended);
  if (job.state().final()) {
    OutcomeReader reader{ledger_, arena, OutcomeReader::Outputs::small};
    add_ended_run(page, run, reader.run(job));
    return true;
  }

  const bool follows = request.hold_ms() != 0;
  const auto may_go = [&] { return !follows || !page.pieces().empty() || !may_hold; };
  const Lease* lease = job.state().lease;
  if (lease == nullptr || sessions_.prefetched(job)) return may_go();

  const std::uint64_t from = offset_in(page, run);
  const auto told = jobs_.news.logs.find(job.id);
  const bool answered = told != jobs_.news.logs.end() &&
                        told->second.lease() == raw(lease->token) && told->second.asked() <= from;
  if (answered) {
    add_piece(page, run, job.state().attempts + 1, told->second.offset(), told->second.text());
  }
  if ((answered || follows) && may_go()) return true;
  if (!may_hold) {
    page.set_gap(wire::LogPage::NO_ANSWER);
    return true;
  }
  sessions_.ask_for_log(job, from, follows);
  return false;
}

}  // namespace drainq::producer
