#include "producer/core/verdicts/health.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace drainq::producer {
namespace {

constexpr double sick_score = 11.5;  // Odds of 100,000 to 1: five failures beside flawless peers.
constexpr double share_kept = 15.0 / 16;
constexpr double least_peer_share = 0.05;
constexpr double hopeless_peer_share = 0.9;

constexpr std::int64_t first_pause_ms = 50;
constexpr std::int64_t brief_pause_ms = 1000;
constexpr std::int64_t longest_pause_ms = 60'000;

}  // namespace

void Health::note(bool failed, bool first_attempt) {
  heard_ = true;
  ever_succeeded_ = ever_succeeded_ || !failed;
  passed_ = failed ? 0 : passed_ + 1;
  if (!first_attempt) return;
  fresh_.add(failed);
  streak_ = failed ? streak_ + 1 : 0;
}

void Health::note_hand_back() {
  if (std::exchange(probing_, false)) next_probe_ = 0;
}

void Health::note_probe(std::int64_t now) {
  probing_ = true;
  next_probe_ = now + longest_pause_ms;
}

// An average would be too slow to show that a run of bad jobs has reached this consumer too.
double Health::failing() const { return streak_ >= 2 ? 1 : fresh_.blend_into(share_, share_kept); }

// A consumer with prefetched jobs reports late, so one that was broken from its start gets none.
bool Health::doubtful() const { return score_ > (ever_succeeded_ ? sick_score / 2 : 0); }

void Health::judge(const std::optional<Peers>& peers, std::int64_t now) {
  const Tally runs = std::exchange(fresh_, {});
  const bool heard = std::exchange(heard_, false);
  share_ = runs.blend_into(share_, share_kept);
  if (!peers || peers->failing > hopeless_peer_share) {
    score_ = 0;
    pause_ms_ = 0;
    quarantined_ = false;
  } else if (heard) {
    quarantined_ ? follow_probes(runs, *peers, now) : weigh(runs, *peers, now);
  }
}

void Health::weigh(const Tally& runs, const Peers& peers, std::int64_t now) {
  evidence_ = score_ == 0 ? runs : evidence_ + runs;
  const double usual = std::max(peers.failing, least_peer_share);
  score_ = std::max(
      0.0, score_ + (static_cast<double>(runs.failed) * std::log((1 + usual) / 2 / usual)) +
               (static_cast<double>(runs.succeeded) * std::log(0.5)));
  // One that keeps relapsing goes on from the pause that it had reached.
  if (score_ == 0 && share_ < 2 * usual) pause_ms_ = 0;
  if (score_ < sick_score) return;
  quarantined_ = true;
  probing_ = false;
  passed_ = 0;
  next_probe_ = now + pause_ms_;
  successes_seen_ = peers.successes;
}

void Health::follow_probes(const Tally& runs, const Peers& peers, std::int64_t now) {
  const bool probed = std::exchange(probing_, false);
  if (passed_ > 0) {
    next_probe_ = now;
    quarantined_ = passed_ < (pause_ms_ > brief_pause_ms ? 3U : 1U);
    if (!quarantined_) score_ = 0;
  } else if (probed) {
    // Unless a peer has succeeded meanwhile, the jobs may be what is bad.
    const bool compared = std::exchange(successes_seen_, peers.successes) != peers.successes;
    const std::int64_t most = compared ? longest_pause_ms : std::max(pause_ms_, brief_pause_ms);
    pause_ms_ = std::clamp(runs.failed > 0 ? 2 * pause_ms_ : pause_ms_, first_pause_ms, most);
    next_probe_ = now + pause_ms_;
  }
}

}  // namespace drainq::producer
