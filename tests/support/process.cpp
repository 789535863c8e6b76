#include "tests/support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <spdlog/fmt/fmt.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "common/limits.h"
#include "common/text/text.h"
#include "tests/support/files.h"
#include "tests/support/verdict.h"

namespace drainq::test {
namespace {

constexpr std::size_t shown_log_bytes = 2 * limits::kib;

Descriptor memory_file(std::string_view content = {}) {
  Descriptor file{::memfd_create("drainq-test", MFD_CLOEXEC)};
  if (!file) throw_errno("memfd_create");
  write_all(file.get(), content);
  ::lseek(file.get(), 0, SEEK_SET);
  ::fcntl(file.get(), F_SETFL, O_APPEND);
  return file;
}

std::string content_of(const Descriptor& file) {
  return read_file(fmt::format("/proc/self/fd/{}", file.get()));
}

// The reading end, then the writing end.
std::pair<Descriptor, Descriptor> open_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("pipe");
  return {Descriptor{ends[0]}, Descriptor{ends[1]}};
}

// The test's side, then the child's.
std::pair<Descriptor, Descriptor> open_terminal() {
  int ours = -1;
  int theirs = -1;
  const winsize size{.ws_row = 24, .ws_col = 100};
  if (::openpty(&ours, &theirs, nullptr, nullptr, &size) != 0) throw_errno("openpty");
  return {Descriptor{ours}, Descriptor{theirs}};
}

Args child_environment(std::map<std::string, std::string> variables) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text{*entry};
    const auto equals = text.find('=');
    if (!text.starts_with("DRAINQ_")) {
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  variables["PATH"].insert(0, (build_dir() / "bin:").string());
  Args entries;
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> pointers_to(Args& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (auto& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t spawn_child(Args command, const ProcessOptions& options, std::array<int, 3> streams) {
  auto environment = child_environment(options.env);
  auto envp = pointers_to(environment);
  const auto argv = pointers_to(command);
  const bool on_main_thread = ::gettid() == ::getpid();
  // A signal that the test sends at once must not run Catch's handler in the child.
  sigset_t all;
  sigset_t usual;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &usual);
  const pid_t pid = ::fork();
  if (pid != 0) ::pthread_sigmask(SIG_SETMASK, &usual, nullptr);
  if (pid < 0) throw_errno("fork");
  if (pid > 0) return pid;

  // So that a test that is killed leaves nothing running. It fires when this thread ends.
  if (on_main_thread) ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::setsid();
  for (int fd = 0; fd < 3; ++fd) ::dup2(streams.at(fd), fd);
  ::closefrom(3);
  if (options.terminal) ::ioctl(STDIN_FILENO, TIOCSCTTY, 0);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM}) std::signal(number, SIG_DFL);
  ::pthread_sigmask(SIG_SETMASK, &usual, nullptr);
  for (const auto& [resource, value] : options.limits) {
    rlimit limit{};
    ::getrlimit(resource, &limit);
    limit.rlim_cur = value;
    if (::setrlimit(resource, &limit) != 0) ::_exit(126);
  }
  if (!options.cwd.empty() && ::chdir(options.cwd.c_str()) != 0) ::_exit(126);
  environ = envp.data();
  ::execvp(argv[0], argv.data());
  ::_exit(127);
}

int exit_code_of(int status) {
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

bool is_crash(int status) {
  constexpr std::array faults{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
  return WIFSIGNALED(status) && std::ranges::count(faults, WTERMSIG(status)) > 0;
}

}  // namespace

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
const bool sanitized = true;
#elif defined(__has_feature)
// NOLINTNEXTLINE(misc-redundant-expression): both are false in most builds.
const bool sanitized = __has_feature(address_sanitizer) || __has_feature(thread_sanitizer);
#else
const bool sanitized = false;
#endif

Args join(Args first, const Args& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Process::Process(const Args& command, const ProcessOptions& options) {
  std::signal(SIGPIPE, SIG_IGN);  // A write() to a child that has gone throws instead.
  for (const auto& word : command) command_ += printable(word, limits::preview_bytes) + ' ';
  const auto whole = join(options.wrapper, command);

  Descriptor in;
  Descriptor out;
  if (options.terminal) {
    std::tie(stream_, in) = open_terminal();
    input_ = Descriptor{::fcntl(stream_.get(), F_DUPFD_CLOEXEC, 0)};
    pid_ = spawn_child(whole, options, {in.get(), in.get(), in.get()});
  } else {
    in = memory_file(options.input);
    out_file_ = memory_file();
    err_file_ = memory_file();
    if (options.input_pipe) std::tie(in, input_) = open_pipe();
    if (options.output_pipe) std::tie(stream_, out) = open_pipe();
    pid_ = spawn_child(whole, options, {in.get(), (out ? out : out_file_).get(), err_file_.get()});
  }
  if (stream_) ::fcntl(stream_.get(), F_SETFL, O_NONBLOCK);
}

Process::~Process() {
  const bool was_running = running();
  if (was_running) {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }
  const auto log = err();
  const auto report = std::min(log.find("Sanitizer: "), log.find(": runtime error: "));
  if (report != std::string::npos) {
    fail_test(command_ + "had a sanitizer's report:\n" +
              log.substr(log.rfind('\n', report) + 1, 8 * shown_log_bytes));
  } else if (!was_running && is_crash(*status_)) {
    fail_test(fmt::format("{}crashed with signal {}", command_, WTERMSIG(*status_)));
  }
  if (log.empty() && status_ == 0) return;
  show_on_failure(fmt::format(
      "---- {}({})\n{}", command_,
      was_running ? "still running" : fmt::format("exit {}", exit_code_of(*status_)),
      log.size() > shown_log_bytes ? "..." + log.substr(log.size() - shown_log_bytes) : log));
}

bool Process::running() {
  if (int status = 0; !status_ && ::wait4(pid_, &status, WNOHANG, &usage_) == pid_) {
    status_ = status;
  }
  return !status_;
}

void Process::signal(int number) {
  if (running()) ::kill(pid_, number);
}

int Process::wait(std::chrono::milliseconds limit) {
  const auto ended = [this] {
    read_stream();
    return !running();
  };
  if (!eventually(ended, limit)) throw std::runtime_error(command_ + "did not exit");
  return exit_code_of(*status_);
}

int Process::stop(int signal_number) {
  signal(signal_number);
  return wait();
}

Finished Process::finish(std::chrono::milliseconds limit) {
  close_input();
  return {wait(limit), out(), err()};
}

void Process::read_stream() {
  if (!stream_) return;
  std::array<char, 64 * limits::kib> buffer{};
  // A writer that has filled the pipe gets a moment to fill it again.
  pollfd more{.fd = stream_.get(), .events = POLLIN};
  // Bounded, so that waiting for a first line does not drain a quick writer.
  for (const std::size_t enough = streamed_.size() + (4 * limits::mib);
       streamed_.size() < enough;) {
    const ssize_t size = ::read(stream_.get(), buffer.data(), buffer.size());
    if (size <= 0) return;
    streamed_.append(buffer.data(), size);
    ::poll(&more, 1, 10);
  }
}

std::string Process::out() {
  read_stream();
  return stream_ ? streamed_ : content_of(out_file_);
}

std::string Process::err() { return err_file_ ? content_of(err_file_) : out(); }

void Process::wait_for(std::string_view text, std::string (Process::*printed)()) {
  const auto seen = [&] { return contains((this->*printed)(), text); };
  if (!eventually([&] { return seen() || !running(); }) || !seen()) {
    throw std::runtime_error(fmt::format("{}never printed '{}'", command_, text));
  }
}

void Process::wait_for_out(std::string_view text) { wait_for(text, &Process::out); }
void Process::wait_for_log(std::string_view text) { wait_for(text, &Process::err); }

void Process::write(std::string_view bytes) { write_all(input_.get(), bytes); }
void Process::close_input() { input_.close(); }

std::size_t Process::peak_memory() {
  constexpr std::string_view field = "VmHWM:";
  const auto status = running() ? read_file(fmt::format("/proc/{}/status", pid_)) : "";
  if (const auto at = status.find(field); at != std::string::npos) {
    return std::stoul(status.substr(at + field.size())) * limits::kib;
  }
  wait();
  return usage_.ru_maxrss * limits::kib;
}

Finished run(const Args& command, const ProcessOptions& options) {
  return Process{command, options}.finish();
}

bool is_alive(pid_t pid) {
  const auto status = read_file(fmt::format("/proc/{}/status", pid));
  return !status.empty() && !contains(status, "State:\tZ");
}

}  // namespace drainq::test
