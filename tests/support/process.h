#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/os/descriptor.h"
#include "tests/support/eventually.h"

namespace drainq::test {

using Args = std::vector<std::string>;

Args join(Args first, const Args& second);

// Whether this build has a sanitizer, under which memory figures and limits mean nothing.
extern const bool sanitized;

struct ProcessOptions {
  std::string input;                       // All of stdin, as a regular file.
  std::map<std::string, std::string> env;  // Added to the test's own, which loses its DRAINQ_*.
  std::filesystem::path cwd;
  bool input_pipe = false;       // Stdin is a pipe, fed by write().
  bool output_pipe = false;      // Stdout is a pipe that only out() and the waits read.
  bool terminal = false;         // All three streams are one terminal, and out() is err().
  std::map<int, rlim_t> limits;  // Soft limits, such as {{RLIMIT_NOFILE, 64}}.
  Args wrapper;                  // Goes in front of the command, such as {"unshare", "-r"}.
};

struct Finished {
  int exit = 0;  // 128 plus the signal, if one ended it.
  std::string out;
  std::string err;
};

// A child in a session of its own, with this build's programs first on its PATH. It is killed when
// this is destroyed. A crash or a sanitizer's report fails the test, and a test that fails prints
// the child's stderr. A wait that runs out throws.
class Process {
 public:
  explicit Process(const Args& command, const ProcessOptions& options = {});
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }
  bool running();
  void signal(int number);

  // These return the exit code.
  int wait(std::chrono::milliseconds limit = patience);
  int stop(int signal_number = SIGTERM);

  // Closes stdin and waits.
  Finished finish(std::chrono::milliseconds limit = patience);

  // What it has printed so far.
  std::string out();
  std::string err();
  void wait_for_out(std::string_view text);
  void wait_for_log(std::string_view text);

  // To the pipe or the terminal, where "\x03" is Ctrl-C.
  void write(std::string_view bytes);
  void close_input();

  // The most bytes that it has had resident. Best asked while it runs: afterwards the figure is at
  // least what this process had when it forked.
  std::size_t peak_memory();

 private:
  void read_stream();
  void wait_for(std::string_view text, std::string (Process::*printed)());

  std::string command_;
  pid_t pid_ = 0;
  std::optional<int> status_;
  rusage usage_{};
  Descriptor input_;
  Descriptor stream_;  // Stdout, if it is a pipe or a terminal.
  std::string streamed_;
  Descriptor out_file_;
  Descriptor err_file_;
};

// Runs a command to its end.
Finished run(const Args& command, const ProcessOptions& options = {});

// Whether any process has this id, other than a zombie.
bool is_alive(pid_t pid);

}  // namespace drainq::test
