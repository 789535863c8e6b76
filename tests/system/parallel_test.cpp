#include <csignal>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {
namespace {

struct ParallelCluster : Cluster {
  ParallelCluster() {
    env["TMPDIR"] = tmp.path();
    env["HOME"] = dir.path();
    env["PARALLEL_SHELL"] = "/bin/bash";
  }

  Finished ours(const Args& args, const std::string& input = {}) {
    return drainq(join({"parallel"}, args), {.input = input});
  }

  // Returns ours, having checked that GNU parallel prints the same and exits the same.
  Finished both(const Args& args, const std::string& input = {}) {
    CAPTURE(args, input);
    auto& gnu = start(join({"parallel", "--will-cite"}, args), {.input = input});
    auto finished = ours(args, input);
    const auto expected = gnu.finish();
    CHECK(finished.out == expected.out);
    CHECK(finished.exit == expected.exit);
    return finished;
  }

  TempDir tmp;
};

const Args awkward_inputs{
    "plain", "a b", "it's", "'", "\"q\"", "$(touch hit)", "`touch hit`",    "a;touch hit",
    "*",     "",    "\\",   "é", "-n",    "{}",           "'$(touch hit)'", "\"; touch hit; \"",
    "#"};

TEST_CASE("parallel builds the commands that GNU parallel builds", "[parallel]") {
  ParallelCluster cluster;
  cluster.dir.write("one", "a\n\nb c\n");
  cluster.dir.write("two", "x\ny");
  cluster.dir.write("none", "");
  const Args paths{"a.tar.gz", "d/e.f/g", "/a/b/", "/",       ".rc",
                   "a.",       "a//b.c",  "//a",   "x y/z.w", ""};
  for (const Args& args :
       std::vector<Args>{join({"echo", ":::"}, awkward_inputs),
                         join({"echo {} {.} {/} {//} {/.} {#}", ":::"}, paths),
                         join({"echo", "{2}", "{2.}", "{2/}", "{2//}", "{2/.}", "x{1}y", "{-1}",
                               "{3}", ":::", "1", "2", ":::"},
                              paths),
                         {"awk '{print $1}' \"a\" {} > {.}.out", ":::", "a b.c"},
                         {"echo", "{#}", ":::", "a"},
                         {"echo", "::::", "one", "two", ":::", "1", "2"},
                         {"echo", ":::", "1", "2", "::::", "-"},
                         {"echo", "::::", "none", ":::", "a", ":::"},
                         {"-n2", "echo", "x{}y", "{2}"},
                         {"-n", "2", "echo", ":::", "a", "b", "c", ":::", "d"},
                         {"--max-args=0", "echo"},
                         {"--colsep", "[,;]", "echo", "{2}", "{}", ":::", "a, b;;", ""},
                         {"-C\\t", "--tag", "echo", "{2}", ":::", "a\tb c"},
                         {":::", "echo", "ls -l", ":::", "a b"},
                         {"{}", "x", ":::", "ls -l"},
                         {"--", "echo", "-k", "--", "--dry-run"}}) {
    cluster.both(join({"-k", "--dry-run"}, args), "p\n\nq r\n");
  }
  CHECK(cluster.both({"-k0", "--dry-run", "echo"}, {"a\nb\0\0c", 6}).out ==
        "echo 'a\nb'\necho ''\necho c\n");
}

TEST_CASE("parallel prints and exits as GNU parallel does", "[parallel]") {
  ParallelCluster cluster;
  cluster.both(join({"-kj3", "printf '<%s>\\n'", ":::"}, awkward_inputs));
  CHECK_FALSE(std::filesystem::exists(cluster.dir / "hit"));
  cluster.both({"-k", "-j", "200%"}, "echo a | tr a b\nexit 3\necho {}\n");
  cluster.both({"-k", "-j", "-1", "--timeout", "1m", "cat; echo {#}"}, "a\nb\n");

  const auto tagged = cluster.both({"-k", "-j0", "--tag", "printf '1\\n\\n2'; echo e >&2; exit {2}",
                                    ":::", "a b", ":::", "0", "7"});
  CHECK(tagged.exit == 1);
  CHECK(tagged.err == "a b 0\te\na b 7\te\n");

  CHECK(cluster.both({"-j+2", "false"}, numbered_lines(1, 102)).exit == 101);
  CHECK(cluster.both({"--retries", "3", "echo >> tries$PPID; echo last; false", ":::", "a"}).out ==
        "last\n");
  for (const auto& file : std::filesystem::directory_iterator{cluster.dir.path()}) {
    if (file.path().filename().string().starts_with("tries")) CHECK(read_file(file) == "\n\n\n");
  }
  CHECK(cluster.both({"--timeout", "0.2", "sleep", ":::", "100"}).exit == 1);
  CHECK(std::filesystem::is_empty(cluster.tmp.path()));
}

TEST_CASE("parallel halts as GNU parallel does", "[parallel]") {
  ParallelCluster cluster;
  const Args jobs{"echo {}; exit {}", ":::", "0", "4", "0", "5", "0"};
  CHECK(cluster.both(join({"-j1", "--halt", "1"}, jobs)).exit == 4);
  CHECK(cluster.both(join({"-j1", "--halt", "soon,fail=2"}, jobs)).out == "0\n4\n0\n5\n");
  cluster.both(join({"-kj1", "--halt", "now,fail=3"}, jobs));
  cluster.both(join({"-j1", "--halt", "never"}, jobs));
  CHECK(cluster.both({"-kj2", "--halt", "now,fail=1", ":::", "sleep 1000", "exit 9", "echo late"})
            .exit == 9);
}

TEST_CASE("parallel keeps an input text even between the command's own quotes", "[parallel]") {
  ParallelCluster cluster;
  cluster.env["PARALLEL_SHELL"] = GENERATE("bash", "dash");
  std::string expected;
  for (const auto& input : awkward_inputs) expected += "<" + input + ">\n";
  for (const auto* command :
       {R"(printf '%s\n' "<{}>")", R"(printf '%s\n' '<{}>')",
        R"x(printf '%s\n' "$(printf '<%s>' {})")x", R"(a=`printf '<%s>' {}`; printf '%s\n' "$a")",
        "cat <<E\n<{}>\nE", "printf '<%s>\\n' {} # {}"}) {
    CAPTURE(command);
    CHECK(cluster.ours(join({"-k", command, ":::"}, awkward_inputs)).out == expected);
  }
  CHECK_FALSE(std::filesystem::exists(cluster.dir / "hit"));
}

TEST_CASE("parallel uses the shell that started it, with its exported functions", "[parallel]") {
  ParallelCluster cluster;
  cluster.env["PARALLEL_SHELL"] = "";
  cluster.env["SHELL"] = "/bin/dash";
  CHECK(cluster.start({"bash", "-c", "f() { echo f$1; }; export -f f; drainq parallel f ::: 1; :"})
            .finish()
            .out == "f1\n");
}

TEST_CASE("parallel does not take a file named {} for its script", "[parallel]") {
  Cluster cluster;
  cluster.dir.write("{}", "");
  CHECK(cluster.drainq({"parallel", "-j1", "rm -f ./*}; echo", ":::", "a", "b"}).out == "a\nb\n");
}

TEST_CASE("parallel refuses by name what it does not have", "[parallel]") {
  ParallelCluster cluster;
  const std::vector<std::pair<Args, std::string>> cases{
      {{"--pipe", "touch"}, "--pipe"},
      {{"--joblog=log", "touch"}, "--joblog"},
      {{"-kX", "touch"}, "-X"},
      {{"touch", "{%}"}, "{%}"},
      {{"touch", "{= s/a/b/ =}"}, "{= =}"},
      {{"touch", ":::", "a", ":::+", "b"}, ":::+"},
      {{"--halt", "now,success=1", "touch"}, "now,success=1"},
      {{"--timeout", "200%", "touch"}, "--timeout"},
      {{"--colsep", "(", "touch"}, "--colsep"},
      {{"touch", "::::", "missing"}, "missing"},
      {{"-j"}, "--jobs"}};
  for (const auto& [args, name] : cases) {
    CAPTURE(args);
    const auto refused = cluster.ours(args, "a\n");
    CHECK(refused.exit == 255);
    CHECK(contains(refused.err, name));
  }
  CHECK(std::filesystem::is_empty(cluster.dir.path()));
}

TEST_CASE("parallel prints while its pipe is open, and carries on after Ctrl-C", "[parallel]") {
  ParallelCluster cluster;
  const Args args{"-k", "--bar", "--tag", "--data", "kept", "echo {} >> starts; echo out"};
  auto& first = cluster.start(join({"drainq", "parallel"}, args), {.input_pipe = true});
  first.write("1\n");
  first.wait_for_out("1\tout\n");
  CHECK(first.stop(SIGINT) == 130);
  CHECK(cluster.ours(args, "other\n").exit == 255);
  CHECK(cluster.ours(args, "1\n2\n").out == "1\tout\n2\tout\n");
  CHECK(cluster.dir.read("starts") == "1\n2\n");
}

TEST_CASE("parallel prints jobs as they end, and draws a bar only when asked", "[parallel]") {
  ParallelCluster cluster;
  Gate gate;
  const bool bar = GENERATE(false, true);
  auto& run = cluster.start(join(join({"drainq", "parallel", "-j2"}, bar ? Args{"--bar"} : Args{}),
                                 {":::", gate.pass() + "echo slow", "echo quick"}),
                            {.env = {{"TERM", "xterm"}}, .terminal = true});
  run.wait_for_out("quick");
  if (bar) run.wait_for_out("1/2 done");
  gate.open();
  const auto finished = run.finish();
  CHECK(contains(finished.out, "slow"));
  CHECK(contains(finished.out, "done") == bar);
}

}  // namespace
}  // namespace drainq::test
