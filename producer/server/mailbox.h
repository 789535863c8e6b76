#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/os/descriptor.h"
#include "producer/core/principal.h"

namespace drainq::producer {

// What a turn takes from one source. These bound its memory, and how long the others wait.
inline constexpr std::size_t turn_messages = 2048;
inline constexpr std::size_t turn_bytes = std::size_t{2} << 20U;

// Carries the client protocol between the Server and one other thread of the process, a turn's
// worth at a time, and tells that thread how the turns are going.
class Mailbox {
 public:
  // A serialized Request or Reply. Each request has a number of its own, which its replies bear.
  struct Letter {
    std::uint64_t call = 0;
    std::string bytes;
    Sender sender;            // Of a request.
    std::size_t dropped = 0;  // The size of a reply that came without its bytes.
  };

  // An odd number marks a question that can be asked again. While many replies wait to be
  // collected, its own is dropped unless it is short: the core can answer faster than the client
  // reads.
  static bool may_drop(std::uint64_t call) { return call % 2 == 1; }
  static std::uint64_t call_number(std::uint64_t serial, bool droppable) {
    return (2 * serial) + (droppable ? 1 : 0);
  }

  // Having dealt with so many replies of one turn, the client wakes the Server, which waits for
  // that.
  static constexpr std::size_t many_replies = 8;

  struct Health {
    std::string store;                              // As Core::health(), after the last turn.
    std::chrono::steady_clock::duration in_turn{};  // How long the present one has taken so far.
  };

  // ---- For the client's thread

  // `ring` runs on the Server's thread when there is something to collect().
  void set_bell(std::function<void()> ring);

  // Takes `bytes`, unless a turn's worth is waiting, or the last requests have gone into a turn and
  // its end has not been collected. So the clients that one turn answers share the next commit.
  bool post(std::uint64_t call, std::string& bytes, const Sender& sender);

  // The core is to forget that request, if it holds it.
  void hang_up(std::uint64_t call);

  // Starts a turn for what has been posted or hung up.
  void wake_server() const { wakeup_.notify(); }

  std::vector<Letter> collect();
  [[nodiscard]] Health health() const;

  // ---- For the Server

  struct Post {
    std::vector<Letter> requests;
    std::vector<std::uint64_t> hang_ups;
  };

  [[nodiscard]] const Wakeup& wakeup() const { return wakeup_; }
  Post begin_turn();
  void end_turn(std::vector<Letter> replies, std::string store);

 private:
  enum class Stage : std::uint8_t { open, in_turn, answered };

  Wakeup wakeup_;
  mutable std::mutex mutex_;
  std::function<void()> ring_;
  Stage stage_ = Stage::open;
  Post post_;
  std::size_t posted_bytes_ = 0;
  std::vector<Letter> replies_;
  std::size_t reply_bytes_ = 0;
  std::string store_;
  std::optional<std::chrono::steady_clock::time_point> turn_began_;  // Empty between turns.
};

}  // namespace drainq::producer
