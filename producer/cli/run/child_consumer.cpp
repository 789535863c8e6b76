#include "producer/cli/run/child_consumer.h"

#include <drainq/error.h>
#include <fcntl.h>
#include <poll.h>
#include <spdlog/fmt/fmt.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <set>
#include <string_view>

#include "common/exit_code.h"
#include "common/os/files.h"
#include "common/os/signals.h"
#include "common/sequences.h"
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

std::atomic<pid_t> consumer_to_suspend = 0;
std::atomic<bool> suspension_asked = false;

// The consumer stops first, so that it starts no job while the others are being stopped.
void ask_for_suspension(int /*signal*/) {
  const int saved = errno;
  suspension_asked = true;
  if (const pid_t consumer = consumer_to_suspend; consumer > 0) ::kill(consumer, SIGSTOP);
  errno = saved;
}

// Each job is a process group in the consumer's session.
std::set<pid_t> job_groups(pid_t consumer) {
  std::set<pid_t> groups;
  for (const std::filesystem::path& entry : list_folder("/proc")) {
    const pid_t pid = read_number<pid_t>(entry.filename().native()).value_or(0);
    if (pid <= 0 || ::getsid(pid) != consumer) continue;
    if (const pid_t group = ::getpgid(pid); group > 1 && group != consumer) groups.insert(group);
  }
  return groups;
}

// What Ctrl-Z and `fg` would do if the jobs were in this process's group.
void suspend_with_jobs(pid_t consumer) {
  const std::set<pid_t> groups = job_groups(consumer);
  for (const pid_t group : groups) ::kill(-group, SIGTSTP);
  std::signal(SIGTSTP, SIG_DFL);
  std::raise(SIGTSTP);
  for (const pid_t group : groups) ::kill(-group, SIGCONT);
  ::kill(consumer, SIGCONT);
  std::signal(SIGTSTP, ask_for_suspension);
}

// Returns when the consumer has ended. PID 1 meanwhile collects the orphans that jobs leave.
void watch_consumer(pid_t consumer) {
  const idtype_t whom = ::getpid() == 1 ? P_ALL : P_PID;
  for (;;) {
    siginfo_t info{};
    if (::waitid(whom, consumer, &info, WEXITED | WSTOPPED | WNOWAIT) != 0) {
      if (errno == EINTR) continue;
      return;
    }
    const pid_t child = info.si_pid;
    const bool stopped = info.si_code == CLD_STOPPED;
    if (child == consumer && !stopped) return;
    ::waitid(P_PID, child, &info, (stopped ? WSTOPPED : WEXITED) | WNOHANG);
    if (child == consumer && suspension_asked.exchange(false)) suspend_with_jobs(consumer);
  }
}

}  // namespace

ChildConsumer::ChildConsumer(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {consumer_program(), "--inherit-descriptors"});
  auto argv = mapped(arguments, [](std::string& argument) { return argument.data(); });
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
    const bool suspends = has_default_action(SIGTSTP);
    consumer_to_suspend = pid_;
    if (suspends) std::signal(SIGTSTP, ask_for_suspension);
    watch_consumer(pid_);
    if (suspends) std::signal(SIGTSTP, SIG_DFL);
    consumer_to_suspend = 0;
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
