#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/eventually.h"
#include "tests/support/files.h"
#include "tests/support/gate.h"
#include "tests/support/ports.h"
#include "tests/support/process.h"

namespace drainq::test {

using Json = nlohmann::json;

std::vector<Json> json_lines(std::string_view text);

// The real programs, on ports and in a folder of their own:
//
//   Cluster cluster;
//   Gate gate;
//   cluster.start_producer();
//   auto& consumer = cluster.start_shell_consumer("q", gate.pass() + "echo got $1");
//   const auto batch = cluster.submit("q", {"a"});
//   gate.wait_for_arrivals(1);
//   consumer.signal(SIGTERM);
//   gate.open();
//   CHECK(consumer.wait() == 0);
//   CHECK(cluster.wait_for_results(batch).at(0)["output"] == "got a\n");
//
// Every Process& stays valid as long as the cluster does.
class Cluster {
 public:
  TempDir dir;  // Where everything runs, handlers too. The store is in "data".
  Ports ports;

  // For all that is started from now on, unless its options say otherwise.
  std::map<std::string, std::string> env{{"DRAINQ_CONNECT", ports.address().text()}};

  // `drainq serve`, with --listen and --data unless `args` has them or --store. It waits until the
  // producer listens.
  Process& start_producer(const Args& args = {}, const ProcessOptions& options = {});
  Process& producer();  // The latest.

  // Stops the producer, starts it as before, and returns the old one's exit code.
  int restart_producer(int signal = SIGTERM);

  // `drainq-consumer ARGS`. These do not wait for it to connect.
  Process& start_consumer(const Args& args, const ProcessOptions& options = {});
  // One whose handler is a shell script, with the payload in $1.
  Process& start_shell_consumer(const std::string& queue, const std::string& script,
                                const Args& args = {"-j", "1"}, const ProcessOptions& options = {});

  // Any command, in the background.
  Process& start(const Args& command, const ProcessOptions& options = {});

  // `drainq ARGS`, to its end.
  Finished drainq(const Args& args, const ProcessOptions& options = {});

  // The rest is the CLI with --json. It throws if the command does not work.

  // `args` has the payloads, or else they are the lines of `input`. Returns the batch's name.
  std::string submit(const std::string& queue, const Args& args, const std::string& input = {});
  Json status();
  Json queue(const std::string& name);  // Its entry in status(), or null.
  Json show(std::uint64_t id);
  std::vector<Json> results(const std::string& batch);  // Of the jobs that are final by now.
  std::vector<Json> wait_for_results(const std::string& batch);
  void wait_for_consumers(std::size_t count);  // Until status() lists exactly that many.

 private:
  [[nodiscard]] ProcessOptions in_cluster(ProcessOptions options) const;
  std::vector<Json> ask(const Args& args, const std::string& input = {});

  std::list<Process> processes_;
  Process* producer_ = nullptr;
  Args producer_args_;
  ProcessOptions producer_options_;
};

}  // namespace drainq::test
