#include "producer/client/dry_run.h"

#include <spdlog/fmt/fmt.h>

#include <utility>

#include "common/ids.h"
#include "common/limits.h"

namespace drainq::client {

DryRun::DryRun(wire::Submit head)
    : head_(std::move(head)), missing_batch_(fmt::format("dry-run-{:016x}", random_id())) {}

void DryRun::add(wire::JobOptions options, std::uint64_t line) {
  bytes_ += options.ByteSizeLong();
  jobs_.push_back({std::move(options), line});
}

bool DryRun::is_full() const {
  constexpr std::size_t most_jobs = 1000;
  return jobs_.size() >= most_jobs || bytes_ >= limits::message_fill_bytes;
}

std::size_t DryRun::next_count() const {
  return refused_ ? (at_least_ + *refused_) / 2 : jobs_.size();
}

std::optional<wire::Submit> DryRun::question() const {
  if (jobs_.empty() || at_least_ >= refused_.value_or(jobs_.size() + 1)) return std::nullopt;
  wire::Submit submit = head_;
  const auto add_job = [&]() -> wire::JobOptions& {
    wire::Submit::Part& part = *submit.add_parts();
    part.add_payloads();
    return *part.mutable_options();
  };
  for (std::size_t i = 0; i < next_count(); ++i) add_job() = jobs_[i].options;
  add_job().add_after_batches(missing_batch_);
  return submit;
}

bool DryRun::hear(std::string_view refusal) {
  // There is no refusal if the batch has gone, which the real Submit will find.
  if (refusal.empty() || refusal.find(missing_batch_) != std::string_view::npos) {
    at_least_ = next_count() + 1;
    return true;
  }
  refused_ = next_count();
  cause_ = refusal;
  return false;
}

std::optional<DryRun::Fault> DryRun::fault() const {
  if (refused_.value_or(0) == 0) return std::nullopt;
  return Fault{*refused_ - 1, jobs_[*refused_ - 1].line, cause_};
}

}  // namespace drainq::client
