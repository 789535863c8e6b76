// `drainq logs`.
#include <spdlog/fmt/fmt.h>
#include <unistd.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/exit_code.h"
#include "common/text/text.h"
#include "producer/cli/commands/command.h"
#include "producer/client/operations.h"
#include "producer/format/json_output.h"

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
class LogPrinter {
 public:
  LogPrinter(Console& console, bool json) : console_(console), json_(json) {}

  void print(const wire::LogPage& page) {
    for (const wire::LogPage::Piece& piece : page.pieces()) {
      json_ ? print_json(piece) : print_text(piece);
    }
    console_.flush();
    if (page.gap() == std::exchange(gap_, page.gap()) || gap_ == wire::LogPage::NONE) return;
    remark("the job's consumer did not answer, so the attempt under way is missing");
  }

 private:
  void print_json(const wire::LogPage::Piece& piece) {
    format::append_json(console_.out(), piece);
    console_.out() += '\n';
  }

  void print_text(const wire::LogPage::Piece& piece) {
    if (std::exchange(run_, piece.run()) != piece.run()) {
      if (std::exchange(line_open_, false)) console_.out() += '\n';
      if (piece.run() != 0) remark(fmt::format("attempt {}:", piece.attempt()));
    }
    if (piece.skipped() != 0) remark("some of the log is no longer kept here");
    if (to_terminal_) {
      append_printable_lines(console_.out(), piece.text());
    } else {
      console_.out() += piece.text();
    }
    line_open_ = !piece.text().ends_with('\n');
  }

  void remark(std::string_view text) {
    console_.flush();
    console_.say(text);
  }

  Console& console_;
  bool json_;
  bool to_terminal_ = isatty(STDOUT_FILENO) != 0;
  bool line_open_ = false;
  std::optional<std::uint64_t> run_;
  wire::LogPage::Gap gap_ = wire::LogPage::NONE;
};

}  // namespace

Command logs_command() {
  const auto flags = std::make_shared<LogFlags>();
  std::vector<Flag> all = flags->job.flags();
  all.push_back({"-f,--follow", "", "Go on until the job has ended", into(flags->follow)});
  return with_connection({.name = "logs",
                          .summary = "Print what a job has written to stderr, even while it runs",
                          .examples = {"drainq logs 17", "drainq logs 17 --follow"},
                          .flags = std::move(all)},
                         [flags](auto& connection, auto& console, auto& given) {
                           LogPrinter printer{console, given.json};
                           client::read_logs(
                               connection, flags->job.find(connection), flags->follow,
                               [&](const wire::LogPage& page) { printer.print(page); });
                           return exit_code::done;
                         });
}

}  // namespace drainq::cli
