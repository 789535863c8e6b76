// `drainq logs`.
#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/text/text.h"
#include "producer/cli/commands/command.h"
#include "producer/client/operations.h"

namespace drainq::cli {
namespace {

struct LogFlags {
  NamedJob job;
  bool follow = false;
};

// A handler's text is not to steer the operator's terminal.
void append_printable_lines(std::string& out, std::string_view text) {
  for (std::size_t end = 0; (end = text.find_first_of("\n\r\t")) != std::string_view::npos;
       text.remove_prefix(end + 1)) {
    out.append(printable(text.substr(0, end))) += text[end];
  }
  out += printable(text);
}

// The log goes to stdout, and what is to say about it to stderr.
void print_logs(client::Connection& connection, Console& console, LogFlags& flags) {
  const bool to_terminal = isatty(STDOUT_FILENO) != 0;
  bool line_open = false;
  std::optional<std::uint64_t> run;
  const auto print_text = [&](const wire::LogPage::Piece& piece) {
    if (std::exchange(run, piece.run()) != piece.run()) {
      if (line_open) console.out() += '\n';
      if (piece.run() != 0) console.remark(fmt::format("attempt {}:", piece.attempt()));
    }
    if (piece.skipped() != 0) console.remark("some of the log is no longer kept here");
    if (to_terminal) {
      append_printable_lines(console.out(), piece.text());
    } else {
      console.out() += piece.text();
    }
    line_open = !piece.text().ends_with('\n');
  };
  wire::LogPage::Gap gap = wire::LogPage::NONE;
  const auto print_page = [&](const wire::LogPage& page) {
    for (const wire::LogPage::Piece& piece : page.pieces()) {
      console.json() ? console.print_json(piece) : print_text(piece);
    }
    console.flush();
    if (page.gap() == std::exchange(gap, page.gap()) || gap == wire::LogPage::NONE) return;
    console.say("the job's consumer did not answer, so the attempt under way is missing");
  };
  client::read_logs(connection, flags.job.find(connection), flags.follow, print_page);
}

}  // namespace

Command logs_command() {
  Command command{"logs",
                  "Print what a job has written to stderr, even while it runs",
                  {"drainq logs 17", "drainq logs 17 --follow"}};
  LogFlags& flags = command.talks(print_logs);
  flags.job.add_flags(command);
  command.flag("-f,--follow", "", "Go on until the job has ended", into(flags.follow));
  return command;
}

}  // namespace drainq::cli
