#include "producer/server/mailbox.h"

#include <utility>

namespace drainq::producer {

void Mailbox::set_bell(std::function<void()> ring) {
  const std::lock_guard lock{mutex_};
  ring_ = std::move(ring);
}

bool Mailbox::post(std::uint64_t call, std::string& bytes, const Sender& sender) {
  const std::lock_guard lock{mutex_};
  if (stage_ != Stage::open || post_.requests.size() >= turn_messages ||
      posted_bytes_ >= turn_bytes) {
    return false;
  }
  posted_bytes_ += bytes.size();
  post_.requests.push_back({call, std::exchange(bytes, {}), sender});
  return true;
}

void Mailbox::hang_up(std::uint64_t call) {
  const std::lock_guard lock{mutex_};
  post_.hang_ups.push_back(call);
}

std::vector<Mailbox::Letter> Mailbox::collect() {
  const std::lock_guard lock{mutex_};
  if (stage_ == Stage::answered) stage_ = Stage::open;
  reply_bytes_ = 0;
  return std::exchange(replies_, {});
}

Mailbox::Health Mailbox::health() const {
  const std::lock_guard lock{mutex_};
  Health health{.store = store_};
  if (turn_began_) health.in_turn = std::chrono::steady_clock::now() - *turn_began_;
  return health;
}

Mailbox::Post Mailbox::begin_turn() {
  const std::lock_guard lock{mutex_};
  turn_began_ = std::chrono::steady_clock::now();
  if (!post_.requests.empty()) stage_ = Stage::in_turn;
  posted_bytes_ = 0;
  return std::exchange(post_, {});
}

void Mailbox::end_turn(std::vector<Letter> replies, std::string store) {
  const std::lock_guard lock{mutex_};
  turn_began_.reset();
  store_ = std::move(store);
  if (stage_ != Stage::in_turn && replies.empty()) return;
  if (stage_ == Stage::in_turn) stage_ = Stage::answered;
  constexpr std::size_t short_bytes = 4096;
  for (Letter& reply : replies) {
    if (may_drop(reply.call) && reply.bytes.size() > short_bytes &&
        reply_bytes_ >= 4 * turn_bytes) {
      replies_.push_back({.call = reply.call, .dropped = reply.bytes.size()});
    } else {
      reply_bytes_ += reply.bytes.size();
      replies_.push_back(std::move(reply));
    }
  }
  if (ring_) ring_();
}

}  // namespace drainq::producer
