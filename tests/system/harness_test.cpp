#include <sys/socket.h>

#include <array>

#include "tests/support/catch.h"
#include "tests/support/cluster.h"
#include "tests/support/relay.h"

namespace drainq::test {

TEST_CASE("the harness gives a child its input, variables, folder and limits", "[harness]") {
  const TempDir dir;
  dir.write("file", "content\n");
  const auto finished = run({"sh", "-c", "cat - file; ulimit -n; echo $WORD >&2; exit 7"},
                            {.input = "in\n",
                             .env = {{"WORD", "w"}},
                             .cwd = dir.path(),
                             .limits = {{RLIMIT_NOFILE, 50}}});
  CHECK(finished.exit == 7);
  CHECK(finished.out == "in\ncontent\n50\n");
  CHECK(finished.err == "w\n");

  Process piped{{"cat"}, {.input_pipe = true, .output_pipe = true}};
  piped.write("one");
  piped.wait_for_out("one");
  CHECK(piped.peak_memory() > 0);
  CHECK(piped.finish().exit == 0);

  Process typed{{"sh", "-c", "test -t 2 && echo ready && exec cat"}, {.terminal = true}};
  typed.wait_for_log("ready");
  typed.write("\x03");
  CHECK(typed.wait() == 128 + SIGINT);
  CHECK_FALSE(is_alive(typed.pid()));
}

TEST_CASE("the harness fails a test whose child has a sanitizer's report",
          "[harness][!shouldfail]") {
  run({"sh", "-c", "echo '==1==ERROR: AddressSanitizer: planted by this test' >&2"});
}

TEST_CASE("the harness's gate holds a script until it opens", "[harness]") {
  Gate gate;
  Process script{{"sh", "-c", gate.pass() + "echo through"}};
  gate.wait_for_arrivals(1);
  CHECK(script.running());
  gate.open();
  CHECK(script.finish().out == "through\n");
}

TEST_CASE("the harness's relay stalls, resumes and resets a connection", "[harness]") {
  const Ports ports;
  const auto listener = listen_on(ports.address().at(Channel::jobs));
  Relay relay{ports.address()};
  const auto near = connect_to(relay.address().at(Channel::jobs));
  const Descriptor far{::accept(listener.get(), nullptr, nullptr)};
  std::array<char, 8> buffer{};

  relay.stall();
  write_all(near.get(), "abc");
  CHECK(relay.bytes(Channel::jobs) == 0);
  relay.resume();
  CHECK(::recv(far.get(), buffer.data(), 3, MSG_WAITALL) == 3);
  relay.reset(Channel::jobs);
  CHECK(::recv(near.get(), buffer.data(), 1, 0) == -1);
}

}  // namespace drainq::test
