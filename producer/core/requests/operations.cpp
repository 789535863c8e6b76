#include "producer/core/requests/operations.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/text/text.h"
#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/refused.h"

namespace drainq::producer {
namespace {

// One step of a Select.
class Selection {
 public:
  Selection(Books& books, Lifecycle& lifecycle, Sessions& sessions, Views& views,
            const wire::Select& request)
      : books_(books),
        lifecycle_(lifecycle),
        sessions_(sessions),
        views_(views),
        request_(request) {
    choose_states();
    choose_scope();
  }

  wire::Selected step() && {
    const Budget budget{books_.ledger};
    const auto full = [&] {
      return budget.spent() || answer_.jobs_size() >= static_cast<int>(row_jobs) ||
             answer_.matched() >= limits::message_items;
    };
    while (next_ <= last_ && !full()) {
      const SegmentPtr segment =
          batch_ ? books_.segments.next_in(*batch_, next_) : books_.segments.next(next_);
      if (!segment || !in_scope(*segment)) {
        next_ = segment ? segment->last() + 1 : last_ + 1;
        continue;
      }
      next_ = std::max(next_, segment->first());
      while (next_ <= std::min(last_, segment->last()) && !full()) {
        Piece piece = books_.outcomes.piece(*segment, next_);
        const JobId last = std::min(last_, piece.last);
        apply(*segment, std::move(piece), next_, last);
        next_ = last + 1;
      }
    }
    answer_.set_cursor(next_ - 1);
    answer_.set_last_job(last_);
    answer_.set_complete(next_ > last_);
    return std::move(answer_);
  }

 private:
  static constexpr unsigned bit(int state) { return 1U << static_cast<unsigned>(state); }
  static constexpr unsigned unfinished_states =
      (1U << wire::STATE_WAITING) | (1U << wire::STATE_RUNNING);

  void choose_states() {
    if (!wire::Select::Action_IsValid(request_.action()) || request_.cursor() > sign_bit / 2 ||
        !std::ranges::all_of(request_.states(), [](int s) { return wire::State_IsValid(s); })) {
      throw UsageError{"the action, a state or the cursor of a Select is not valid"};
    }
    for (const int state : request_.states()) states_ |= bit(state);
    const bool retry = request_.action() == wire::Select::RETRY;
    if (states_ == 0) states_ = retry ? bit(wire::STATE_FAILED) : ~0U;
    if (retry) states_ &= ~unfinished_states;
    if (request_.action() == wire::Select::CANCEL) states_ &= unfinished_states;
  }

  void choose_scope() {
    next_ = request_.cursor() + 1;
    last_ = books_.meta.last_job();
    if (request_.last_job() != 0) last_ = std::min(last_, request_.last_job());
    if (request_.scope_case() == wire::Select::kJob) {
      views_.require_job(request_.job());
      next_ = std::max(next_, request_.job());
      last_ = request_.job();
    } else if (request_.scope_case() == wire::Select::kBatch) {
      batch_ = books_.batches.require(request_.batch());
    } else if (request_.scope_case() == wire::Select::kQueue) {
      check_name("queue", request_.queue());
      if (books_.queues.find(request_.queue()) == nullptr) last_ = 0;
    }
  }

  // Its batch's counts tell, with no look at the outcomes, when a segment can have no match.
  bool in_scope(const Segment& segment) {
    if ((request_.scope_case() == wire::Select::kQueue && segment.queue() != request_.queue()) ||
        (request_.has_since() && segment.submitted_at() < request_.since()) ||
        (request_.has_until() && segment.submitted_at() >= request_.until())) {
      return false;
    }
    const stored::Batch& batch = books_.batches.get(segment.batch());
    const unsigned present = (unfinished(batch) > 0 ? unfinished_states : 0) |
                             (batch.succeeded() > 0 ? bit(wire::STATE_SUCCEEDED) : 0) |
                             (batch.failed() > 0 ? bit(wire::STATE_FAILED) : 0) |
                             (batch.cancelled() > 0 ? bit(wire::STATE_CANCELLED) : 0);
    return !batch.expired() && (states_ & present) != 0;
  }

  void apply(const Segment& segment, Piece piece, JobId first, JobId last) {
    const std::vector<Lease*> leases = books_.leases.of(segment);
    std::vector<JobId> matches;
    for (JobId job = first; job <= last; ++job) {
      wire::State state = wire::STATE_WAITING;
      if (piece.outcomes) {
        state = state_after(piece.run(job));
      } else if (std::ranges::any_of(leases, [&](Lease* l) { return l->has(job, Lease::held); })) {
        state = wire::STATE_RUNNING;
      }
      if ((states_ & bit(state)) != 0) matches.push_back(job);
    }
    answer_.set_matched(answer_.matched() + matches.size());
    if (matches.empty() || request_.dry_run()) return;

    if (request_.action() == wire::Select::LIST) {
      list(segment, piece, matches);
    } else if (request_.action() == wire::Select::RETRY) {
      lifecycle_.retry(segment, std::move(piece), matches);
    } else {
      if ((states_ & bit(wire::STATE_WAITING)) != 0)
        lifecycle_.cancel_waiting(segment, first, last);
      if ((states_ & bit(wire::STATE_RUNNING)) != 0) {
        for (Lease* lease : leases) sessions_.cancel(*lease, first, last);
      }
    }
  }

  void list(const Segment& segment, Piece& piece, const std::vector<JobId>& jobs) {
    std::map<JobId, std::uint32_t> attempts;
    if (!piece.outcomes) {
      books_.ledger.for_each(
          Table::histories, numbered(jobs.front()), numbered(jobs.back()), [&](const Row& row) {
            attempts[row.key.number] = Ledger::read<stored::History>(row).attempts();
          });
    }
    for (const JobId id : jobs) {
      wire::Job& job = *answer_.add_jobs();
      views_.list_job(segment, piece, id, job);
      if (job.state() == wire::STATE_WAITING) job.set_attempts(attempts[id]);
    }
  }

  Books& books_;
  Lifecycle& lifecycle_;
  Sessions& sessions_;
  Views& views_;
  const wire::Select& request_;
  unsigned states_ = 0;
  std::optional<BatchNumber> batch_;
  JobId next_ = 0;
  JobId last_ = 0;
  wire::Selected answer_;
};

}  // namespace

wire::Selected select(Books& books, Lifecycle& lifecycle, Sessions& sessions, Views& views,
                      const wire::Select& request) {
  return Selection{books, lifecycle, sessions, views, request}.step();
}

void configure(Books& books, const wire::Configure& request) {
  books.queues.check_room(request.queue());
  constexpr double highest_rate = 1e9;
  if (std::isnan(request.rate()) || request.rate() < 0 || request.rate() > highest_rate) {
    throw UsageError{"a rate must be from 0 to a billion jobs a second"};
  }
  Queue& queue = books.queues.get(request.queue());
  stored::Queue& record = books.queues.edit(queue);
  if (request.has_paused()) record.set_paused(request.paused());
  if (request.has_concurrency()) record.set_concurrency(request.concurrency());
  if (request.has_rate() && request.rate() != record.rate()) {
    record.set_rate(std::abs(request.rate()));
    record.clear_last_start();
    queue.tokens = 1;
    queue.refilled = books.meta.now();
  }
}

}  // namespace drainq::producer
