#include "consumer/core/unacknowledged_reports.h"

#include <google/protobuf/arena.h>

#include <utility>

namespace drainq::consumer {

void list_held(wire::Hello& hello, std::uint64_t lease, JobId job) {
  if (hello.held().empty() || hello.held().rbegin()->lease() != lease) {
    hello.add_held()->set_lease(lease);
  }
  hello.mutable_held()->rbegin()->add_jobs(job);
}

void UnacknowledgedReports::add_run(JobId job, LeaseToken lease, wire::Run&& run) {
  const std::size_t bytes = run.output().size() + run.error().size() + run.stderr_tail().size();
  wire::Run& kept = *add(job, lease, bytes).mutable_run();
  // Moving a message into an arena copies it, so the one large field is moved by itself.
  if (!run.output().empty()) {
    kept.set_output(std::move(*run.mutable_output()));
    run.clear_output();
  }
  kept.MergeFrom(run);
}

void UnacknowledgedReports::add_checkpoint(JobId job, LeaseToken lease, std::string checkpoint) {
  wire::Report& report = add(job, lease, checkpoint.size());
  report.set_checkpoint(std::move(checkpoint));
  pending_.back().goes_first = true;
}

std::uint64_t UnacknowledgedReports::add_step(JobId job, LeaseToken lease,
                                              const wire::StepCall& call) {
  *add(job, lease, call.ByteSizeLong()).mutable_step() = call;
  if (call.step().status() == wire::Step::FAILED) pending_.back().goes_first = true;
  return next_number_ - 1;
}

std::shared_ptr<wire::Reports> UnacknowledgedReports::blank_message() const {
  // Thousands of reports are made on one thread and freed on another, which malloc is slow at.
  const auto arena = std::make_shared<google::protobuf::Arena>();
  std::shared_ptr<wire::Reports> message{arena, wire::Reports::default_instance().New(arena.get())};
  message->set_version(wire::VERSION_CURRENT);
  message->set_session(raw(session_));
  return message;
}

wire::Report& UnacknowledgedReports::add(JobId job, LeaseToken lease, std::size_t content_bytes) {
  constexpr std::size_t overhead_bytes = 64;
  static_assert(limits::message_fill_bytes / overhead_bytes <= limits::message_items);

  if (pending_.empty() || pending_.back().sealed) {
    pending_.push_back({.message = blank_message()});
    pending_.back().message->set_first_number(next_number_);
  }
  ++next_number_;
  Pending& pending = pending_.back();
  pending.bytes += content_bytes + overhead_bytes;
  bytes_ += content_bytes + overhead_bytes;
  pending.sealed = pending.bytes >= limits::message_fill_bytes;

  wire::Report& report = *pending.message->add_reports();
  report.set_job(job);
  report.set_lease(raw(lease));
  return report;
}

bool UnacknowledgedReports::can_send() const {
  if (in_flight_ == pending_.size()) return false;
  // If such a report were lost on the way, a later one of its job must not overtake it.
  if (in_flight_ > 0 && pending_[in_flight_ - 1].goes_first) return false;
  return in_flight_ < window || pending_[in_flight_].sealed;
}

void UnacknowledgedReports::send(Time now, Messages& out) {
  while (can_send()) {
    Pending& pending = pending_[in_flight_++];
    pending.sealed = true;
    pending.sent = now;
    out.push_back(pending.message);
  }
}

std::optional<Time> UnacknowledgedReports::acknowledge(std::uint64_t first_number,
                                                       std::uint64_t count, Time now) {
  for (std::size_t i = 0; i < pending_.size(); ++i) {
    const Pending& pending = pending_[i];
    if (pending.sealed && pending.message->first_number() == first_number &&
        static_cast<std::uint64_t>(pending.message->reports_size()) == count) {
      const Time took = now - pending.sent;
      bytes_ -= pending.bytes;
      if (i < in_flight_) --in_flight_;
      pending_.erase(pending_.begin() + static_cast<std::ptrdiff_t>(i));
      return took;
    }
  }
  return std::nullopt;
}

void UnacknowledgedReports::list_held(wire::Hello& hello) const {
  for (const Pending& pending : pending_) {
    for (const wire::Report& report : pending.message->reports()) {
      if (report.has_run()) consumer::list_held(hello, report.lease(), report.job());
    }
  }
}

}  // namespace drainq::consumer
