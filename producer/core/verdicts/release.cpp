#include "producer/core/verdicts/release.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace drainq::producer {
namespace {

constexpr double harm = 0.1;
constexpr double decisive_score = 6.91;  // The logarithm of 1,000.
constexpr std::uint64_t fewest_failures = 8;

}  // namespace

// The control's share of failures is taken a standard error too high, since it is only an estimate.
double Release::failure_weight() const {
  constexpr double least_share = 0.02;
  const auto failed = static_cast<double>(record.control_failed());
  const double all = failed + static_cast<double>(record.control_succeeded());
  const double share = std::clamp((failed + std::sqrt(failed) + 1) / (all + 2), least_share, 1.0);
  const double usual = worst_control_ >= 0.5 ? std::max(share, worst_control_) : share;
  return std::log1p(harm * (1 - usual) / usual);
}

void Release::weigh_failures(const Control& control, std::uint64_t failures) {
  constexpr std::uint64_t enough_heard = 8;
  record.set_control_succeeded(record.control_succeeded() + control.runs.succeeded);
  record.set_control_failed(record.control_failed() + control.runs.failed);
  record.set_unweighed(record.unweighed() + failures);
  worst_control_ = std::max(worst_control_, control.failing);
  heard_since_ += control.runs.total();
  if (ripening_ > 0 && heard_since_ < enough_heard) return;

  record.set_score(record.score() + (static_cast<double>(ripening_) * failure_weight()));
  record.set_unweighed(record.unweighed() - ripening_);
  ripening_ = record.unweighed();
  heard_since_ = 0;
  worst_control_ = control.failing;
}

wire::Verdict Release::judge(const Control* control) {
  const Tally runs = std::exchange(fresh, {});
  record.set_succeeded(record.succeeded() + runs.succeeded);
  record.set_failed(record.failed() + runs.failed);
  if (!on_trial()) return record.verdict();

  record.set_score(record.score() + (static_cast<double>(runs.succeeded) * std::log1p(-harm)));
  if (control != nullptr) {
    weigh_failures(*control, runs.failed);
  } else if (record.score() < 0) {
    record.set_score(
        std::min(record.score() - (static_cast<double>(runs.failed) * std::log1p(-harm)), 0.0));
  }
  if (record.score() >= decisive_score && record.failed() >= fewest_failures) {
    return wire::VERDICT_REJECTED;
  }
  const double at_worst =
      record.score() + (static_cast<double>(record.unweighed()) * failure_weight());
  return at_worst <= -decisive_score ? wire::VERDICT_PROVEN : wire::VERDICT_TRIAL;
}

// From a tenth of the queue's jobs to a half, as the evidence grows.
void Release::earn(std::uint64_t jobs) {
  constexpr double most_saved = 4;
  const double share = 0.1 + (0.4 * std::clamp(-record.score() / decisive_score, 0.0, 1.0));
  earned_ = std::min(earned_ + (static_cast<double>(jobs) * share / (1 - share)), most_saved);
}

// The price varies, or it would get every tenth job, and so might get all of a pattern of bad ones.
void Release::spend(std::uint64_t jobs) {
  phase_ = std::fmod(phase_ + std::numbers::phi, 1.0);
  earned_ = std::max(earned_ - static_cast<double>(jobs), 0.0) + 0.5 - phase_;
}

}  // namespace drainq::producer
