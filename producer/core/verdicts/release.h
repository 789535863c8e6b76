#pragma once

#include <cstdint>

#include "ledger/records.pb.h"
#include "producer/core/metrics.h"

namespace drainq::producer {

// One release on one queue, and its trial.
//
// The trial is Wald's sequential test of first attempts: "it fails as often as the proven releases
// do meanwhile" against "it also fails a tenth of what they would pass". It ends at odds of 1,000
// to 1 either way.
class Release {
 public:
  // What the proven releases did in one turn.
  struct Control {
    Tally runs;
    double failing = 0;  // The share of their last few first attempts, before or after these.
  };

  // Takes in `fresh`, and returns the verdict that the evidence calls for. Without a control a
  // failure only undoes a success.
  wire::Verdict judge(const Control* control);

  // On trial, it earns its jobs by those that go to proven releases.
  [[nodiscard]] std::uint64_t allowance() const {
    return earned_ < 1 ? 0 : static_cast<std::uint64_t>(earned_);
  }
  void earn(std::uint64_t jobs);
  void spend(std::uint64_t jobs);

  [[nodiscard]] bool on_trial() const { return record.verdict() == wire::VERDICT_TRIAL; }

  stored::Release record;
  Tally fresh;  // First attempts that are not in the record yet.
  std::uint32_t consumers = 0;
  bool dirty = false;
  std::int64_t saved = 0;

 private:
  void weigh_failures(const Control& control, std::uint64_t failures);
  [[nodiscard]] double failure_weight() const;

  double earned_ = 1;
  double phase_ = 0;

  // A failure is weighed only after a few more jobs of the control, which show whether it was one
  // of a run of bad jobs.
  std::uint64_t ripening_ = 0;
  std::uint64_t heard_since_ = 0;
  double worst_control_ = 0;
};

}  // namespace drainq::producer
