#include "producer/core/requests/requests.h"

#include <algorithm>
#include <utility>

#include "producer/core/intake/submit.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/requests/operations.h"
#include "producer/core/requests/results.h"

namespace drainq::producer {
namespace {

bool changes_something(const wire::Request& request) {
  return request.has_submit() || request.has_configure() ||
         (request.select().action() != wire::Select::LIST && !request.select().dry_run());
}

}  // namespace

void Requests::add(Route route, wire::Request request, Moment now) {
  if (request.body_case() == wire::Request::BODY_NOT_SET) {
    throw UsageError{"the request is empty, or of a kind that this producer does not know"};
  }
  // A held request keeps even the fields that this producer does not know.
  constexpr std::size_t most_bytes = 4 * limits::kib;
  if (!request.has_submit() && request.ByteSizeLong() > most_bytes) {
    throw UsageError{"a request that is not a Submit may have 4 KiB at most"};
  }
  // Submits are never kept past their turn, so waiting requests need not stand in their way.
  constexpr std::size_t most_pending = 10'000;
  if (pending_.size() >= most_pending && !request.has_submit() && !request.has_configure()) {
    throw Refused{wire::Refusal::BUSY, "too many requests are waiting at the producer"};
  }
  const std::chrono::milliseconds hold{
      std::max(request.results().hold_ms(), request.show().hold_ms())};
  pending_.push_back(
      {std::move(route), std::move(request), now.uptime + std::min(hold, limits::hold)});
}

void Requests::apply_changes(Engine& engine, Moment now) {
  failure_.reset();
  const Budget budget{engine.books.ledger};
  for (Pending& pending : pending_) {
    // What a turn reads bounds the work of its Submits, but a small Select can cause a lot.
    if (changes_something(pending.request) && !(pending.request.has_select() && budget.spent())) {
      serve(engine, pending, now);
    }
  }
}

void Requests::answer(Engine* engine, const std::optional<wire::Refusal>& failure, Moment now) {
  failure_ = failure;
  std::optional<Budget> budget;
  if (engine != nullptr) budget.emplace(engine->books.ledger);
  replied_bytes_ = 0;

  for (Pending& pending : pending_) {
    if (pending.answered) continue;
    if (failure && (engine == nullptr || changes_something(pending.request))) {
      wire::Reply reply;
      pending.request.has_status() ? reply.mutable_status()->Clear()
                                   : reply.mutable_refusal()->CopyFrom(*failure);
      send(pending, reply);
    } else if (engine != nullptr && !changes_something(pending.request)) {
      if (pending.watch && (now.uptime >= pending.hold_until || is_stirred(*engine, pending))) {
        pending.watch.reset();
      }
      // A reply from a cache costs the ledger nothing, however large it is.
      const bool turn_is_full = budget->spent() || replied_bytes_ >= 8 * limits::mib;
      if (!pending.watch && !turn_is_full) serve(*engine, pending, now);
    }
  }
  if (engine != nullptr) engine->books.outcomes.forget_news();
}

bool Requests::is_stirred(Engine& engine, const Pending& pending) {
  const auto [job, batch] = *pending.watch;
  if (job != 0 && engine.books.outcomes.just_finished(job)) return true;
  if (!engine.books.batches.edited(batch)) return false;
  return job == 0 || (pending.retries_told &&
                      pending.retries_told != engine.books.batches.get(batch).retries());
}

void Requests::serve(Engine& engine, Pending& pending, Moment now) {
  Arena arena;
  const auto reply = make_on<wire::Reply>(pending.request.has_results() ? &arena : nullptr);
  try {
    respond(engine, pending, now.uptime < pending.hold_until, *reply);
  } catch (const UsageError& error) {
    *reply->mutable_refusal() = refusal(error);
  }
  if (!pending.watch) send(pending, *reply);
}

// Fills `reply`, or sets the watch if the request is to be held.
void Requests::respond(Engine& engine, Pending& pending, bool may_hold, wire::Reply& reply) {
  auto& [store, books, lifecycle, sessions, views, retention, backups] = engine;
  wire::Request& request = pending.request;
  switch (request.body_case()) {
    case wire::Request::kSubmit:
      *reply.mutable_submitted() = submit(books, lifecycle, sessions, *request.mutable_submit());
      break;
    case wire::Request::kResults: {
      const BatchNumber batch = books.batches.require(request.results().batch());
      retention.spare(batch);
      wire::ResultsPage& page = *reply.mutable_results();
      const JobId stopped_at = find_results(books, views, batch, request.results(), page);
      const std::uint64_t retries = books.batches.get(batch).retries();
      const bool retried = retries != pending.retries_told.value_or(retries);
      if (may_hold && page.cursor() == request.results().cursor() && !page.complete() && !retried) {
        pending.watch = {stopped_at, batch};
        if (retries < limits::notices) pending.retries_told = retries;
        return;
      }
      *page.mutable_batch() = views.batch(batch);
      break;
    }
    case wire::Request::kShow: {
      const JobId job = request.show().id();
      const SegmentPtr segment = views.require_job(job);
      if (may_hold && !books.outcomes.piece(*segment, job).outcomes) {
        pending.watch = {job};
        return;
      }
      *reply.mutable_job() = views.show(request.show());
      break;
    }
    case wire::Request::kStatus:
      *reply.mutable_status() = views.status(request.status());
      break;
    case wire::Request::kSelect:
      *reply.mutable_selected() = select(books, lifecycle, sessions, views, request.select());
      break;
    case wire::Request::kConfigure:
      configure(books, request.configure());
      *reply.mutable_queue() = views.queue(request.configure().queue());
      break;
    case wire::Request::kBackup:
      *reply.mutable_backup() = backups.page(request.backup(), books.meta.now());
      break;
    case wire::Request::BODY_NOT_SET:
      break;
  }
}

void Requests::send(Pending& pending, wire::Reply& reply) {
  if (reply.has_status()) {
    wire::StatusReport& status = *reply.mutable_status();
    const bool standby = failure_ && failure_->reason() == wire::Refusal::STANDBY;
    status.set_store(!failure_ ? "ok" : standby ? "standby" : failure_->message());
    status.set_commit_failures(metrics_.commit_failures);
  }
  outbox_.reply(pending.route, pending.request.id(), reply);
  replied_bytes_ += reply.GetCachedSize();
  pending.answered = true;
}

void Requests::confirm() {
  pending_.remove_if([](const Pending& pending) { return pending.answered; });
}

void Requests::rewind() {
  for (Pending& pending : pending_) {
    pending.answered = false;
    pending.watch.reset();
  }
}

std::chrono::milliseconds Requests::patience(Moment now) const {
  auto until = std::chrono::milliseconds::max();
  for (const Pending& pending : pending_) {
    until = std::min(until, pending.watch ? pending.hold_until : now.uptime);
  }
  return pending_.empty() ? until : std::max(until - now.uptime, std::chrono::milliseconds{0});
}

}  // namespace drainq::producer
