#include <csignal>
#include <string>

#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {

TEST_CASE("the Python client submits once and gets its results across a producer's crash") {
  Cluster cluster;
  const std::string proto = source_dir() / "proto";
  REQUIRE(
      run({"protoc", "-I", proto, "--python_out", cluster.dir.path(), proto + "/drainq/json.proto",
           proto + "/drainq/job.proto", proto + "/drainq/client.proto"})
          .exit == 0);
  const Args client{"/usr/bin/python3", source_dir() / "examples/python_client.py",
                    cluster.ports.address().text()};
  const ProcessOptions options{.env = {{"PYTHONPATH", cluster.dir.path()}}};
  Gate gate;
  cluster.start_producer();
  cluster.start_shell_consumer("q", gate.pass() + "[ $1 != bad ] || exit 65; echo got $1");

  auto& waiting = cluster.start(join(client, {"q", "a", "bad", "b"}), options);
  gate.wait_for_arrivals(1);
  cluster.restart_producer(SIGKILL);
  gate.open();

  const Finished finished = waiting.finish();
  CHECK(finished.exit == 1);
  CHECK(finished.out == "got a\ngot b\n");
  CHECK(contains(finished.err, "'bad' did not succeed"));
  CHECK(gate.arrivals() == 3);

  const Finished refused = run(join(client, {"no spaces", "a"}), options);
  CHECK(refused.exit == 1);
  CHECK(contains(refused.err, "no spaces"));
}

}  // namespace drainq::test
