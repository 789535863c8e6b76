#include <csignal>
#include <string>

#include "tests/support/catch.h"
#include "tests/support/cluster.h"

// What the jobs of `drainq run` share with it, as they would with xargs.
namespace drainq::test {
namespace {

bool is_suspended(pid_t pid) {
  return contains(read_file("/proc/" + std::to_string(pid) + "/stat"), ") T ");
}

TEST_CASE("the jobs of a run inherit its open files", "[handlers]") {
  Cluster cluster;
  cluster.dir.write("words", "apple\npear\n");
  const Finished finished =
      cluster.start({"bash", "-c", "echo words | drainq run -- grep -f <(echo pe)"}).finish();
  CHECK(finished.exit == 0);
  CHECK(finished.out == "pear\n");
}

TEST_CASE("Ctrl-Z suspends a run's jobs with it, and they go on with it", "[handlers]") {
  Cluster cluster;
  Gate gate;
  cluster.dir.write("job", "echo $$ > job.pid; " + gate.pass() + "echo whole");
  // A process group of its own, as a shell gives it. An orphaned one cannot be suspended.
  auto& shell = cluster.start({"python3", "-c", R"(
import os, subprocess, sys
run = subprocess.Popen(["drainq", "run", "--", "sh", "job"], preexec_fn=os.setpgrp)
print(run.pid, flush=True)
sys.exit(run.wait()))"},
                              {.input = "x\n", .wrapper = {"env", "--default-signal=TSTP"}});
  gate.wait_for_arrivals(1);
  shell.wait_for_out("\n");
  const pid_t run = std::stoi(shell.out());
  const pid_t job = std::stoi(cluster.dir.read("job.pid"));

  ::kill(run, SIGTSTP);
  CHECK(eventually([&] { return is_suspended(run) && is_suspended(job); }));
  gate.open();
  ::kill(run, SIGCONT);
  CHECK(shell.wait() == 0);
  CHECK(contains(shell.out(), "whole\n"));
}

TEST_CASE("as PID 1 a run leaves no zombies", "[handlers]") {
  const Args as_init{"unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"};
  if (run(join(as_init, {"true"})).exit != 0) {
    WARN("skipped: this machine does not allow a PID namespace");
    return;
  }
  Cluster cluster;
  // A zombie keeps its id, so this ends only once the orphan has been collected.
  const std::string script =
      "orphan=$(sleep 0.05 >&- & echo $!); while [ -e /proc/$orphan ]; do sleep 0.01; done; echo "
      "gone";
  const Finished finished =
      cluster.drainq({"run", "--", "sh", "-c", script}, {.input = "x\n", .wrapper = as_init});
  CHECK(finished.out == "gone\n");
}

}  // namespace
}  // namespace drainq::test
