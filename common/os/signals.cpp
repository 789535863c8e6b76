#include "common/os/signals.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <stdexcept>
#include <thread>
#include <utility>

namespace drainq {
namespace {

// The process that has a Signals, or 0. A child keeps the handler and the pipe until it execs.
std::atomic<pid_t> signals_owner{0};

// Never closed: another thread may still be in the handler when a Signals is destroyed.
std::atomic<int> signals_read_end{-1};
std::atomic<int> signals_write_end{-1};

void note_signal(int signal) {
  if (::getpid() != signals_owner) return;
  const int saved = errno;
  const auto byte = static_cast<unsigned char>(signal);
  [[maybe_unused]] const auto written = ::write(signals_write_end, &byte, 1);
  errno = saved;
}

}  // namespace

Signals::Signals(const std::vector<int>& signals) {
  if (signals_owner == ::getpid()) throw std::logic_error("only one Signals may exist at a time");
  if (signals_read_end < 0) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) throw_errno("pipe");
    signals_read_end = ends[0];
    signals_write_end = ends[1];
  }
  while (next()) {
  }
  signals_owner = ::getpid();

  struct sigaction action{};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  sigset_t handled;
  sigemptyset(&handled);
  for (const int signal : signals) {
    auto& previous = previous_actions_.emplace_back(Previous{.signal = signal});
    ::sigaction(signal, &action, &previous.action);
    sigaddset(&handled, signal);
  }
  ::pthread_sigmask(SIG_UNBLOCK, &handled, &previous_mask_);
}

Signals::~Signals() {
  ::pthread_sigmask(SIG_SETMASK, &previous_mask_, nullptr);
  for (const auto& [signal, action] : previous_actions_) ::sigaction(signal, &action, nullptr);
  signals_owner = 0;
}

int Signals::fd() const { return signals_read_end; }

std::optional<int> Signals::next() {
  unsigned char byte = 0;
  if (::read(fd(), &byte, 1) != 1) return std::nullopt;
  return byte;
}

bool has_default_action(int signal) {
  struct sigaction action{};
  ::sigaction(signal, nullptr, &action);
  return action.sa_handler == SIG_DFL;
}

sigset_t block_signals() {
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) sigdelset(&blocked, fault);
  ::pthread_sigmask(SIG_BLOCK, &blocked, &before);
  return before;
}

void start_background_thread(std::function<void()> work) {
  const sigset_t before = block_signals();
  const absl::Cleanup restore = [&] { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); };
  std::thread{std::move(work)}.detach();
}

}  // namespace drainq
