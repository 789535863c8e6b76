#pragma once

#include <cstdint>
#include <optional>

#include "producer/core/metrics.h"

namespace drainq::producer {

// Whether one consumer fails far more than its peers on one queue, and if so when it gets a probe.
//
// The test is a CUSUM of first attempts: "it fails as often as its peers" against "it also fails
// half of what they would pass". A run of bad jobs can look the same for a moment, so a quarantine
// starts with no pause at all, and grows only for as long as its probes fail.
class Health {
 public:
  struct Peers {
    double failing = 0;           // The mean of their failing().
    std::uint64_t successes = 0;  // Of the whole queue, ever.
  };

  void note(bool failed, bool first_attempt);
  void note_hand_back();
  void note_probe(std::int64_t now);

  // Takes in what was noted since the last time. Without peers nobody can be blamed.
  void judge(const std::optional<Peers>& peers, std::int64_t now);

  // The chance that its next job fails, as far as it can serve to judge others.
  [[nodiscard]] double failing() const;
  [[nodiscard]] bool failed_last() const { return streak_ > 0; }
  [[nodiscard]] const Tally& evidence() const { return evidence_; }

  [[nodiscard]] bool spotless() const { return score_ == 0 && pause_ms_ == 0 && !quarantined_; }
  [[nodiscard]] bool doubtful() const;
  [[nodiscard]] bool quarantined() const { return quarantined_; }
  [[nodiscard]] std::int64_t next_probe() const { return next_probe_; }

 private:
  void weigh(const Tally& runs, const Peers& peers, std::int64_t now);
  void follow_probes(const Tally& runs, const Peers& peers, std::int64_t now);

  Tally fresh_;     // First attempts that are not judged yet.
  Tally evidence_;  // Those that make up the score.
  double share_ = 0;
  std::uint64_t streak_ = 0;  // Of failed first attempts.
  double score_ = 0;
  bool ever_succeeded_ = false;

  bool quarantined_ = false;
  bool probing_ = false;
  bool heard_ = false;        // Of any attempt, since the last judgement.
  std::uint64_t passed_ = 0;  // Runs in a row that succeeded.
  std::int64_t pause_ms_ = 0;
  std::int64_t next_probe_ = 0;
  std::uint64_t successes_seen_ = 0;
};

}  // namespace drainq::producer
