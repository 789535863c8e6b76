#include "producer/cli/run/child_consumer.h"

#include <drainq/error.h>
#include <fcntl.h>
#include <poll.h>
#include <spdlog/fmt/fmt.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <string_view>

#include "common/exit_code.h"
#include "common/text/text.h"

namespace drainq::cli {
namespace {

std::string consumer_program() {
  const auto path =
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / "drainq-consumer";
  if (::access(path.c_str(), X_OK) != 0) {
    throw UsageError(fmt::format("`run` needs {}: install the two programs side by side",
                                 printable(path.string())));
  }
  return path;
}

// Options meant for other consumers must not reach this one. DRAINQ_CONNECT is overridden by its
// arguments, and stays for handlers that use the CLI.
std::vector<char*> consumer_environment() {
  std::vector<char*> kept;
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view variable{*each};
    if (!variable.starts_with("DRAINQ_") || variable.starts_with("DRAINQ_CONNECT=")) {
      kept.push_back(*each);
    }
  }
  kept.push_back(nullptr);
  return kept;
}

// Other threads may hold locks, so only system calls are made between fork and exec.
[[noreturn]] void become_consumer(pid_t parent, char** argv, char** environment) {
  ::setsid();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const int nothing = ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (::getppid() == parent && nothing >= 0 && ::dup2(nothing, STDIN_FILENO) >= 0) {
    ::execve(argv[0], argv, environment);
  }
  ::_exit(127);
}

}  // namespace

ChildConsumer::ChildConsumer(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), consumer_program());
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (auto& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  auto environment = consumer_environment();

  // An ignored SIGCHLD would reap it behind our back. And it inherits the two signals blocked, so
  // that one sent before it has set up its handlers waits for them.
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t stops;
  sigset_t before;
  sigemptyset(&stops);
  sigaddset(&stops, SIGINT);
  sigaddset(&stops, SIGTERM);
  ::pthread_sigmask(SIG_BLOCK, &stops, &before);
  const pid_t parent = ::getpid();
  pid_ = ::fork();
  if (pid_ == 0) become_consumer(parent, argv.data(), environment.data());
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (pid_ < 0) throw_errno("cannot start drainq-consumer");

  watcher_ = std::thread{[this] {
    siginfo_t info{};
    while (::waitid(P_PID, pid_, &info, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
    }
    ended_.notify();
  }};
}

ChildConsumer::~ChildConsumer() {
  drain();
  // Two signals that are pending together arrive in either order, so this one is repeated.
  for (pollfd item{fd(), POLLIN, 0}; ::poll(&item, 1, 50) <= 0;) stop_handlers();
  watcher_.join();
  ::waitpid(pid_, nullptr, 0);
}

void ChildConsumer::drain() const { ::kill(pid_, SIGTERM); }

void ChildConsumer::stop_handlers() const { ::kill(pid_, SIGINT); }

std::optional<int> ChildConsumer::exit_code() const {
  siginfo_t info{};
  ::waitid(P_PID, pid_, &info, WEXITED | WNOWAIT | WNOHANG);
  if (info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? info.si_status : exit_code::interrupted_by(info.si_status);
}

}  // namespace drainq::cli
