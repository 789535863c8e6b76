#include "producer/core/requests/results.h"

#include <algorithm>

#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

class PageFiller {
 public:
  PageFiller(Books& books, Views& views, BatchNumber batch, const wire::Results& request,
             wire::ResultsPage& page)
      : books_(books),
        views_(views),
        batch_(batch),
        request_(request),
        page_(page),
        budget_(books.ledger) {
    page_.set_cursor(request.cursor());
  }

  JobId fill() && {
    const bool at_end = request_.order() == wire::Results::FINISHED ? as_finished() : by_index();
    const stored::Batch& batch = books_.batches.get(batch_);
    page_.set_more(!at_end && stopped_at_ == 0);
    page_.set_complete(at_end && batch.sealed() && unfinished(batch) == 0);
    return stopped_at_;
  }

 private:
  [[nodiscard]] bool full() const {
    // Rows that add nothing to the page still stay on its arena.
    return bytes_ >= 2 * limits::message_fill_bytes || budget_.spent() ||
           page_.GetArena()->SpaceAllocated() >= 2 * limits::mib;
  }

  // The cursor is the last job passed. Returns whether it reached the batch's end.
  bool by_index() {
    JobId next = request_.cursor() + 1;
    while (const SegmentPtr segment = books_.segments.next_in(batch_, next)) {
      for (next = std::max(next, segment->first()); next <= segment->last();) {
        if (full()) return false;
        const bool in_order = request_.order() == wire::Results::SUBMITTED;
        // A running job needs no look at the row of outcomes after it, which may be large.
        Piece piece = in_order && books_.leases.holder_of(*segment, next) != nullptr
                          ? Piece{next, next}
                          : books_.outcomes.piece(*segment, next, page_.GetArena());
        if (!piece.outcomes && in_order) {
          stopped_at_ = next;
          return false;
        }
        add(*segment, piece, next);
        page_.set_cursor(piece.last);
        next = piece.last + 1;
      }
    }
    return true;
  }

  // The cursor is the last position passed in the batch's log.
  bool as_finished() {
    for (std::uint64_t position = request_.cursor() + 1;
         position <= books_.batches.get(batch_).last_log(); ++position) {
      if (full()) return false;
      const auto entry =
          books_.ledger.get<stored::Span>(Table::batch_log, in_batch(batch_, position));
      const SegmentPtr segment = books_.segments.get(entry.first());
      for (JobId next = entry.first(); next <= entry.last();) {
        Piece piece = books_.outcomes.piece(*segment, next, page_.GetArena());
        // Jobs that were retried since are further on in the log.
        if (piece.outcomes && piece.outcomes->log() == position) add(*segment, piece, next);
        next = piece.last + 1;
      }
      page_.set_cursor(position);
    }
    return true;
  }

  void add(const Segment& segment, Piece& piece, JobId from) {
    if (!piece.outcomes) return;
    for (JobId id = from; id <= piece.last; ++id) {
      if (request_.only_failed() && state_after(piece.run(id)) != wire::STATE_FAILED) continue;
      wire::Job& job = *page_.add_jobs();
      Views::final_job(segment, piece, id, job);
      wire::Run& outcome = *job.mutable_outcome();
      if (request_.brief()) {
        outcome.clear_started_at();
        outcome.clear_finished_at();
      } else {
        outcome.set_consumer(piece.outcomes->consumer());
      }
      if (request_.payloads()) {
        views_.set_payload(segment, limits::payload_bytes, job);
      } else if (job.state() != wire::STATE_SUCCEEDED) {
        views_.set_payload(segment, limits::preview_bytes, job);
      }
      constexpr std::size_t job_overhead = 64;
      bytes_ += job_overhead + job.payload().size() + outcome.output().size() +
                outcome.error().size() + outcome.stderr_tail().size();
    }
  }

  Books& books_;
  Views& views_;
  BatchNumber batch_;
  const wire::Results& request_;
  wire::ResultsPage& page_;
  Budget budget_;
  JobId stopped_at_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

JobId find_results(Books& books, Views& views, BatchNumber batch, const wire::Results& request,
                   wire::ResultsPage& page) {
  if (request.cursor() > sign_bit / 2 || !wire::Results::Order_IsValid(request.order())) {
    throw UsageError{"the cursor or the order of a Results is not valid"};
  }
  return PageFiller{books, views, batch, request, page}.fill();
}

}  // namespace drainq::producer
