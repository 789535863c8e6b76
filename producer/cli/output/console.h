#pragma once

#include <drainq/error.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "common/os/signals.h"
#include "common/pinned.h"
#include "common/text/text.h"
#include "producer/client/connection.h"
#include "producer/format/json_output.h"

namespace drainq::cli {

// Nobody reads stdout any more, as after `| head`.
class OutputClosed : public Error {
 public:
  OutputClosed() : Error("stdout was closed") {}
};

// A command's stdout, its stderr with the progress bar, and its signals.
class Console : Pinned {
 public:
  explicit Console(bool json = false);
  ~Console();

  // What is appended here goes to stdout at the next flush().
  std::string& out() { return out_; }
  void print(std::string_view line) { out_.append(line) += '\n'; }

  // Whether the user asked for JSON. print_json() adds a line with what append_json() makes.
  [[nodiscard]] bool json() const { return json_; }
  template <class... Parts>
  void print_json(const Parts&... parts) {
    format::append_json(out_, parts...);
    out_ += '\n';
  }

  // Throws OutputClosed, Error if stdout fails, and Interrupted if it is stuck at a signal.
  void flush();

  // One line of our own on stderr.
  void say(std::string_view message);
  void remark(std::string_view message);  // The same, after all that is printed so far.
  void write_stderr(std::string_view bytes);

  // How wide a progress bar may be now. 0 when there must be none.
  [[nodiscard]] std::size_t bar_width() const;
  void draw_bar(std::string_view line);
  void forbid_bar() { bar_allowed_ = false; }
  [[nodiscard]] bool is_terminal() const { return terminal_; }

  // Throws Interrupted if a signal is waiting to be taken, or comes within `timeout`.
  void check_interrupt(std::chrono::milliseconds timeout = {}) const;
  Signals& signals() { return signals_; }

  // `options` with notices on stderr, and with waits that end at a signal.
  client::ConnectionOptions attach(client::ConnectionOptions options);

 private:
  void erase_bar();

  bool json_;
  Signals signals_;
  std::string out_;
  bool terminal_;       // Stderr is one.
  bool shares_screen_;  // So is stdout.
  bool bar_allowed_ = true;
  bool bar_shown_ = false;
  std::chrono::steady_clock::time_point bar_drawn_;
  bool line_open_ = false;  // The cursor is behind a job's text, which a bar would overwrite.
};

// Runs `body` and flushes what it printed. Signals and a closed stdout become exit codes.
int with_console(bool json, const std::function<int(Console&)>& body);

}  // namespace drainq::cli
