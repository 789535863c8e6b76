#include "producer/cli/output/console.h"

#include <poll.h>
#include <spdlog/fmt/fmt.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "common/exit_code.h"
#include "common/os/files.h"

namespace drainq::cli {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";

// If stderr fails there is nowhere left to say so.
void put_stderr(std::string_view bytes) { std::fwrite(bytes.data(), 1, bytes.size(), stderr); }

bool can_draw() { return ::isatty(STDERR_FILENO) != 0 && variable("TERM") != "dumb"; }

// An ignored SIGHUP, as under nohup, stays ignored.
Signals stop_signals() {
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler == SIG_IGN) return Signals{SIGINT, SIGTERM};
  return Signals{SIGINT, SIGTERM, SIGHUP};
}

}  // namespace

Console::Console(bool json)
    : json_(json),
      signals_(stop_signals()),
      terminal_(can_draw()),
      shares_screen_(terminal_ && ::isatty(STDOUT_FILENO) != 0) {}

Console::~Console() { erase_bar(); }

void Console::flush() {
  if (out_.empty()) return;
  if (shares_screen_) {
    erase_bar();
    line_open_ = out_.back() != '\n';
  }
  for (std::size_t done = 0; done < out_.size();) {
    // A signal cuts a write short only if it has begun, so wait for room first.
    std::array items{pollfd{STDOUT_FILENO, POLLOUT, 0}, pollfd{signals_.fd(), POLLIN, 0}};
    if (::poll(items.data(), items.size(), -1) < 0) continue;
    if (items[0].revents == 0) {
      out_.erase(0, done);
      throw client::Interrupted();
    }
    const auto written = ::write(STDOUT_FILENO, out_.data() + done, out_.size() - done);
    if (written >= 0) {
      done += static_cast<std::size_t>(written);
    } else if (const int cause = errno; cause != EAGAIN && cause != EINTR) {
      out_.clear();
      if (cause == EPIPE) throw OutputClosed();
      throw Error(fmt::format("cannot write to stdout: {}", std::strerror(cause)));
    }
  }
  out_.clear();
}

void Console::say(std::string_view message) {
  write_stderr(fmt::format("{}drainq: {}\n", line_open_ ? "\n" : "", message));
}

void Console::remark(std::string_view message) {
  flush();
  say(message);
}

void Console::write_stderr(std::string_view bytes) {
  erase_bar();
  put_stderr(bytes);
  if (!bytes.empty()) line_open_ = bytes.back() != '\n';
}

std::size_t Console::bar_width() const {
  if (!terminal_ || !bar_allowed_ || line_open_) return 0;
  // A command in the background leaves the prompt alone.
  const auto foreground = ::tcgetpgrp(STDERR_FILENO);
  if (foreground > 0 && foreground != ::getpgrp()) return 0;
  winsize size{};
  constexpr std::size_t usual_columns = 80;
  const bool known = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0;
  return (known ? size.ws_col : usual_columns) - 1;
}

void Console::draw_bar(std::string_view line) {
  constexpr std::chrono::milliseconds frame{100};
  const auto now = std::chrono::steady_clock::now();
  if (bar_shown_ && now - bar_drawn_ < frame) return;
  bar_drawn_ = now;
  put_stderr(fmt::format("{}{}", erase_line, line));
  bar_shown_ = true;
}

void Console::erase_bar() {
  if (bar_shown_) put_stderr(erase_line);
  bar_shown_ = false;
}

void Console::check_interrupt(std::chrono::milliseconds timeout) const {
  pollfd item{signals_.fd(), POLLIN, 0};
  if (::poll(&item, 1, static_cast<int>(timeout.count())) == 0) return;
  // The signal itself may have ended that wait.
  if (::poll(&item, 1, 0) > 0) throw client::Interrupted();
}

client::ConnectionOptions Console::attach(client::ConnectionOptions options) {
  options.notice = [this](const std::string& message) { say(message); };
  options.interrupt_fd = signals_.fd();
  return options;
}

int with_console(bool json, const std::function<int(Console&)>& body) {
  Console console{json};
  try {
    const int code = body(console);
    console.flush();
    return code;
  } catch (const client::Interrupted&) {
    return exit_code::interrupted_by(console.signals().next().value_or(SIGINT));
  } catch (const OutputClosed&) {
    return exit_code::interrupted_by(SIGPIPE);
  }
}

}  // namespace drainq::cli
