// A job's stderr: that of its ended runs from the store, and that of the run under way from its
// consumer, which sends it only when it is asked. Nothing of that is stored.
#include <algorithm>
#include <string>

#include "producer/core/features.h"
#include "producer/core/views/views.h"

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

// Returns whether `page` is to be sent.
bool fill_log_page(Parts& parts, const wire::Logs& request, bool may_hold, wire::LogPage& page) {
  const Job job = require_job(parts, request.id());
  page.set_state(job.state().state());
  page.set_run(request.run());
  page.set_offset(request.offset());

  const stored::History history = parts.jobs.histories.get(job);
  std::uint64_t run = history.dropped_runs();
  for (const wire::Run& ended : history.runs()) add_ended_run(page, run++, ended);
  if (job.state().final()) {
    OutcomeReader reader{parts.ledger, OutcomeReader::Outputs::small};
    add_ended_run(page, run, reader.run(job));
    return true;
  }

  const bool follows = request.hold_ms() != 0;
  const auto may_go = [&] { return !follows || !page.pieces().empty() || !may_hold; };
  const Lease* lease = job.state().lease;
  if (lease == nullptr || parts.sessions.prefetched(job)) return may_go();

  const std::uint64_t from = offset_in(page, run);
  const auto told = parts.jobs.news.logs.find(job.id);
  const bool answered = told != parts.jobs.news.logs.end() &&
                        told->second.lease() == raw(lease->token) && told->second.asked() <= from;
  if (answered) {
    add_piece(page, run, job.state().attempts + 1, told->second.offset(), told->second.text());
  }
  if ((answered || follows) && may_go()) return true;
  if (!may_hold) {
    page.set_gap(wire::LogPage::NO_ANSWER);
    return true;
  }
  parts.sessions.ask_for_log(job, from, follows);
  return false;
}

}  // namespace

void serve_logs(Parts& parts) {
  const auto intent = [](const wire::Logs& request) {
    return Intent{.purpose = Purpose::follow, .job = request.id()};
  };
  const auto answer = [&parts](const wire::Logs& request, wire::LogPage& page, Call& call) {
    if (fill_log_page(parts, request, call.may_hold, page)) return Progress::answered;
    constexpr std::chrono::milliseconds again{250};  // A job may start, or a Tail be lost.
    return call.hold({.finished = request.id(), .again = again});
  };
  parts.kinds.add<wire::Logs, wire::LogPage>({intent, answer});
}

}  // namespace drainq::producer
