#include "common/os/signals.h"

#include <array>
#include <chrono>
#include <csignal>

#include "common/os/descriptor.h"
#include "common/os/poll.h"
#include "tests/support/catch.h"

namespace drainq::test {
namespace {

// A deadline that has passed must not mean "for ever".
bool is_readable_now(int fd) {
  std::array items{readable(fd)};
  poll(items, std::chrono::milliseconds{-1});
  return items[0].revents != 0;
}

}  // namespace

TEST_CASE("a signal that was blocked and ignored is delivered and then left as it was",
          "[common]") {
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR1);
  sigset_t original_mask;
  pthread_sigmask(SIG_BLOCK, &blocked, &original_mask);
  const auto original_handler = std::signal(SIGUSR1, SIG_IGN);
  {
    Signals signals{SIGUSR1, SIGUSR2};
    CHECK_FALSE(is_readable_now(signals.fd()));
    std::raise(SIGUSR1);
    std::raise(SIGUSR2);
    CHECK(is_readable_now(signals.fd()));
    CHECK(signals.next() == SIGUSR1);
    CHECK(signals.next() == SIGUSR2);
    CHECK_FALSE(signals.next());
  }
  CHECK((std::signal(SIGUSR1, original_handler) == SIG_IGN));
  pthread_sigmask(SIG_SETMASK, &original_mask, &blocked);
  CHECK(sigismember(&blocked, SIGUSR1) == 1);
}

TEST_CASE("a wakeup stays readable until it is cleared", "[common]") {
  const Wakeup wakeup;
  wakeup.notify();
  wakeup.notify();
  CHECK(is_readable_now(wakeup.fd()));
  wakeup.clear();
  CHECK_FALSE(is_readable_now(wakeup.fd()));
}

}  // namespace drainq::test
