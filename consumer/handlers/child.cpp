#include "consumer/handlers/child.h"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/fmt/fmt.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstring>
#include <fstream>
#include <system_error>
#include <utility>
#include <vector>

#include "common/limits.h"

namespace drainq::consumer {
namespace {

constexpr std::chrono::seconds longest_linger{1};
static_assert(longest_linger < limits::kill_delay);  // So it holds up no drain.

struct Launch {
  const char* path;
  char* const* arguments;
  char* const* environment;
  std::array<int, 3> streams;
  std::span<const int> inherited;
  int channel;  // Where the first stream goes in place of stdin, or -1.
  CleanupProcess::Entry& entry;
};

// Runs in the parent's memory, so it makes system calls and nothing else.
[[noreturn]] void become_handler(const Launch& launch) {
  ::setpgid(0, 0);
  launch.entry.group = ::getpid();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // In case the cleanup process is killed too.
  // A read of the terminal from this group would stop it for ever; with none, it fails. setsid()
  // would do that too, but would give each job a scheduler group, with a whole session's share.
  const int terminal = ::open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (terminal >= 0) ::ioctl(terminal, TIOCNOTTY);
  for (int fd = 0; fd < 3; ++fd) ::dup2(launch.streams[fd], fd);
  ::close_range(3, UINT_MAX, CLOSE_RANGE_CLOEXEC);
  for (const int fd : launch.inherited) ::fcntl(fd, F_SETFD, 0);
  if (launch.channel >= 0) {
    ::dup2(STDIN_FILENO, launch.channel);
    ::close(STDIN_FILENO);
    ::open("/dev/null", O_RDONLY);
  }

  struct sigaction by_default{};
  by_default.sa_handler = SIG_DFL;
  struct sigaction discard{};
  discard.sa_handler = SIG_IGN;
  sigset_t pending;
  ::sigpending(&pending);
  for (int signal = 1; signal < NSIG; ++signal) {
    // Such as a Ctrl-C that came while this process was still in the consumer's group.
    if (sigismember(&pending, signal) == 1) ::sigaction(signal, &discard, nullptr);
    ::sigaction(signal, &by_default, nullptr);
  }
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);

  ::execvpe(launch.path, launch.arguments, launch.environment);
  launch.entry.exec_error = errno;
  ::_exit(127);
}

// Not posix_spawn: the child must enter itself in the cleanup process's table before it execs, or a
// consumer that is killed just then would leave it running.
[[gnu::noinline]] pid_t launch_handler(const Launch& launch) {
  const pid_t pid = ::vfork();           // NOLINT(bugprone-unsafe-functions)
  if (pid == 0) become_handler(launch);  // NOLINT(clang-analyzer-unix.Vfork)
  return pid;
}

// exec's signature predates const.
char* exec_text(const std::string& text) { return const_cast<char*>(text.c_str()); }

std::size_t readable_bytes(int fd) {
  int bytes = 0;
  if (::ioctl(fd, FIONREAD, &bytes) != 0) throw_errno("ioctl");
  return static_cast<std::size_t>(bytes);
}

void append_readable(int fd, std::string& text) {
  const std::size_t size = text.size();
  const std::size_t unread = readable_bytes(fd);
  if (unread == 0) return;
  text.resize(size + unread);
  const auto got = ::read(fd, text.data() + size, unread);
  if (got < 0) throw_errno("read");
  text.resize(size + static_cast<std::size_t>(got));
}

}  // namespace

Child::Pipe::Pipe(bool two_way) {
  std::array<int, 2> ends{};
  const int made = two_way ? ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data())
                           : ::pipe2(ends.data(), O_CLOEXEC);
  if (made != 0) throw_errno("pipe");
  read_end = Descriptor{ends[0]};
  write_end = Descriptor{ends[1]};
}

Child::Child(const Program& program, const std::string* argument,
             std::span<const std::string> variables, CleanupProcess::Entry& entry)
    : entry_(entry), has_channel_(program.command.channel), input_(has_channel_) {
  if (program.fork_server) {
    pid_ = program.fork_server->fork(entry_.number, input_.read_end.get(), errors_.write_end.get());
  }
  if (pid_ > 0) entry_.group = pid_;
  int error = pid_ > 0 ? 0 : execute(program, argument, variables);
  if (error == 0) {
    exit_fd_ = Descriptor{static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0))};
    if (!exit_fd_) error = errno;
  }
  if (error != 0) {
    if (pid_ > 0) clean_up();
    const bool lacks_interpreter = error == ENOENT && ::access(program.path.c_str(), F_OK) == 0;
    throw std::system_error(
        error, std::generic_category(),
        fmt::format("cannot run {}{}", program.path,
                    lacks_interpreter ? " (check its #! line, also for a CRLF line end)" : ""));
  }
}

// Returns an errno, or 0.
int Child::execute(const Program& program, const std::string* argument,
                   std::span<const std::string> variables) {
  std::vector<char*> arguments;
  arguments.reserve(program.command.arguments.size() + 1);
  for (const std::string& word : program.command.arguments) {
    arguments.push_back(
        exec_text(argument != nullptr && word == payload_placeholder ? *argument : word));
  }
  arguments.push_back(nullptr);
  std::vector<char*> environment;
  environment.reserve(program.environment.size() + variables.size() + 2);
  const auto is_trace = [](const std::string& text) { return text.starts_with("TRACEPARENT="); };
  const bool traced = std::ranges::any_of(variables, is_trace);
  for (const std::string& text : program.environment) {
    if (!traced || !is_trace(text)) environment.push_back(exec_text(text));
  }
  for (const std::string& text : variables) environment.push_back(exec_text(text));
  const std::string slot = fmt::format("DRAINQ_SLOT={}", entry_.number);
  environment.push_back(exec_text(slot));
  environment.push_back(nullptr);
  if (argument != nullptr) end_input();

  // No signal handler of ours may run in the child.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  pid_ = launch_handler(
      {.path = program.path.c_str(),
       .arguments = arguments.data(),
       .environment = environment.data(),
       .streams = {input_.read_end.get(), (has_channel_ ? errors_ : output_).write_end.get(),
                   errors_.write_end.get()},
       .inherited = program.command.descriptors,
       .channel = has_channel_ ? program.channel_descriptor() : -1,
       .entry = entry_});
  const int error = pid_ < 0 ? errno : entry_.exec_error.exchange(0);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return error;
}

Child::~Child() { clean_up(); }

void Child::clean_up() {
  if (!spared_) kill();
  if (!status_) reap();
  entry_.group = 0;
}

void Child::reap() {
  int status = 0;
  while (::waitpid(pid_, &status, 0) < 0) {
    if (errno == EINTR) continue;
    status = W_EXITCODE(UCHAR_MAX, 0);  // Someone else took it, and it must not pass for success.
    break;
  }
  status_ = status;
}

void Child::feed(std::string_view bytes, bool then_close) {
  unsent_ = bytes;
  close_input_ = then_close;
  const bool fits_an_empty_pipe = then_close && bytes.size() <= PIPE_BUF;
  if (input_blocks_ && !fits_an_empty_pipe) {
    ::fcntl(input_.write_end.get(), F_SETFL, O_NONBLOCK);
    input_blocks_ = false;
  }
  write_some();
}

void Child::end_input() {
  if (!has_channel_) return input_.write_end.close();
  ::shutdown(input_.write_end.get(), SHUT_WR);
}

std::size_t Child::unread_input() const { return readable_bytes(input_.read_end.get()); }

int Child::output_fd() const { return (has_channel_ ? input_.write_end : output_.read_end).get(); }

void Child::read_errors(std::string& text) const { append_readable(errors_.read_end.get(), text); }

void Child::read_output(std::string& text) {
  const std::size_t known = text.size();
  append_readable(output_fd(), text);
  // It has shut its side down, so no answer can come. Mostly it is about to exit.
  if (has_channel_ && text.size() == known) {
    output_ended_ = true;
    if (!kill_at_) kill_at_ = Clock::now() + limits::kill_delay;
  }
}

void Child::write_some() {
  if (!unsent_.empty()) {
    // A process can shut its socket down, though the other end is open here too.
    const int fd = input_.write_end.get();
    const auto written = has_channel_ ? ::send(fd, unsent_.data(), unsent_.size(), MSG_NOSIGNAL)
                                      : ::write(fd, unsent_.data(), unsent_.size());
    if (written < 0 && errno == EPIPE) kill();
    if (written > 0) unsent_.remove_prefix(static_cast<std::size_t>(written));
  }
  if (unsent_.empty() && close_input_) end_input();
}

Child::Events Child::wait(const Wakeup& wakeup, Clock::time_point deadline) {
  // Nothing announces the end of a process group, so it is asked for at intervals.
  constexpr std::chrono::milliseconds group_interval{10};
  const auto now = Clock::now();
  if (kill_at_ && !killed_) {
    if (now >= *kill_at_) {
      hung_up_ = !terminating_;
      kill();
    }
    deadline = std::min(deadline, *kill_at_);
  }
  if (status_) deadline = std::min(deadline, now + group_interval);
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(deadline - now).count();

  // The exit comes first: if poll sees it, it then sees all that was written before it.
  std::array<pollfd, 5> watched{{{status_ ? -1 : exit_fd_.get(), POLLIN, 0},
                                 {output_ended_ ? -1 : output_fd(), POLLIN, 0},
                                 {errors_.read_end.get(), POLLIN, 0},
                                 {unsent_.empty() ? -1 : input_.write_end.get(), POLLOUT, 0},
                                 {wakeup.fd(), POLLIN, 0}}};
  // If this process adopts orphans, those of the group count as long as nobody collects them.
  while (status_ && terminating_ && ::waitpid(-pid_, nullptr, WNOHANG) > 0) {
  }
  const bool group_gone =
      status_ && (killed_ || (::kill(-pid_, 0) != 0 && descendants_.have_ended()));
  const int wait_ms = group_gone ? 0 : static_cast<int>(std::clamp<long>(timeout, 0, INT_MAX));
  if (::poll(watched.data(), watched.size(), wait_ms) < 0) {
    if (errno != EINTR) throw_errno("poll");
    return {};
  }
  const auto [exit, output, errors, input, woken] = watched;
  if (exit.revents != 0) reap();
  if (input.revents != 0) write_some();
  if (woken.revents != 0) wakeup.clear();
  return {.ended = status_ && (group_gone || !terminating()),
          .output = output.revents != 0,
          .errors = errors.revents != 0};
}

Child::Events Child::linger() {
  if (!linger_until_) {
    // Asking the pipes alone would also wait for other jobs' processes that have yet to exec.
    const bool left_processes = !terminating() && ::kill(-pid_, 0) == 0;
    linger_until_ = left_processes ? Clock::now() + longest_linger : Clock::now();
    output_.write_end.close();
    errors_.write_end.close();
  }
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(*linger_until_ - Clock::now());
  std::array<pollfd, 2> watched{{{output_ended_ ? -1 : output_.read_end.get(), POLLIN, 0},
                                 {errors_ended_ ? -1 : errors_.read_end.get(), POLLIN, 0}}};
  const int wait_ms = static_cast<int>(std::max<long>(left.count(), 0));
  if (::poll(watched.data(), watched.size(), wait_ms) < 0) {
    if (errno != EINTR) throw_errno("poll");
    return {};
  }
  const auto [output, errors] = watched;
  output_ended_ = output_ended_ || output.revents == POLLHUP;
  errors_ended_ = errors_ended_ || errors.revents == POLLHUP;
  return {.ended = wait_ms == 0 || (output_ended_ && errors_ended_),
          .output = (output.revents & POLLIN) != 0,
          .errors = (errors.revents & POLLIN) != 0};
}

void Child::terminate() {
  if (std::exchange(terminating_, true)) return;
  if (!kill_at_) kill_at_ = Clock::now() + limits::kill_delay;
  if (!status_) descendants_.find(pid_);
  for (const int signal : {SIGTERM, SIGCONT}) descendants_.send(pid_, signal);
}

void Child::kill() {
  if (killed_) return;
  killed_ = true;
  if (!status_) descendants_.find(pid_);
  descendants_.send(pid_, SIGKILL);
  if (!status_) ::kill(pid_, SIGKILL);  // It may have left its group.
}

std::uint64_t Child::resident_bytes() const {
  std::uint64_t most_pages = 0;
  for (const pid_t pid : family_of(pid_)) {
    std::uint64_t size = 0;
    std::uint64_t pages = 0;
    std::ifstream{fmt::format("/proc/{}/statm", pid)} >> size >> pages;
    most_pages = std::max(most_pages, pages);
  }
  return most_pages * ::sysconf(_SC_PAGESIZE);
}

std::optional<int> Child::exit_code() const {
  if (!WIFEXITED(*status_)) return std::nullopt;
  return WEXITSTATUS(*status_);
}

std::string Child::describe_end() const {
  if (const auto code = exit_code()) return fmt::format("exit status {}", *code);
  if (hung_up_) return "killed, since it had closed its channel";
  const int signal = WTERMSIG(*status_);
  const char* name = ::sigabbrev_np(signal);
  return fmt::format("killed by signal {}{}", signal,
                     name != nullptr ? fmt::format(" (SIG{})", name) : "");
}

}  // namespace drainq::consumer
