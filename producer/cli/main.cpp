// The start of `drainq`, and what becomes of its errors.
#include <drainq/error.h>
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <exception>

#include "common/exit_code.h"
#include "producer/cli/commands/command_line.h"

namespace drainq::cli {
namespace {

// Otherwise the next file to be opened would become stdin, stdout or stderr. Using them still
// fails.
void occupy_closed_streams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

int report_failure(const std::exception& error, int code) {
  std::fprintf(stderr, "drainq: %s\n", error.what());
  return code;
}

}  // namespace
}  // namespace drainq::cli

int main(int argc, char** argv) {
  namespace cli = drainq::cli;
  cli::occupy_closed_streams();
  std::signal(SIGPIPE, SIG_IGN);
  try {
    return cli::execute({argv + 1, argv + argc});
  } catch (const drainq::UnavailableError& error) {
    return cli::report_failure(error, drainq::exit_code::unavailable);
  } catch (const drainq::Error& error) {
    return cli::report_failure(error, drainq::exit_code::usage);
  } catch (const std::exception& error) {
    return cli::report_failure(error, drainq::exit_code::unavailable);
  }
}
