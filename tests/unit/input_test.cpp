#include "producer/cli/input/input.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <ctime>

#include "tests/support/catch.h"
#include "tests/support/files.h"

namespace drainq::cli {
namespace {

TEST_CASE("the end of a pipe that comes with a signal is not the end of the input", "[input]") {
  const auto format = GENERATE(format::InputFormat::lines, format::InputFormat::whole);
  const test::TempDir dir;
  const auto pipe = dir / "pipe";
  REQUIRE(::mkfifo(pipe.c_str(), 0600) == 0);
  Console console;
  Input input{{.file = pipe, .format = format}, console};
  write_all(Descriptor{::open(pipe.c_str(), O_WRONLY | O_CLOEXEC)}.get(), "a line that is cu");
  REQUIRE(input.read());
  REQUIRE_FALSE(input.next());

  // The kernel keeps this timer ahead of the wait for the signal, however busy the machine is.
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGINT;
  timer_t timer{};
  REQUIRE(::timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  const itimerspec lag{.it_value = {.tv_nsec = GENERATE(1, 1'000'000)}};
  ::timer_settime(timer, 0, &lag, nullptr);
  CHECK_THROWS_AS(input.read(), client::Interrupted);
  ::timer_delete(timer);
  CHECK_FALSE(input.next());
  CHECK_FALSE(input.at_end());
}

}  // namespace
}  // namespace drainq::cli
