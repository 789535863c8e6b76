#include <string>

#include "common/text/text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/commands/job_flags.h"
#include "producer/cli/output/follower.h"

namespace drainq::cli {
namespace {

struct ResultsFlags : ResultsOptions {
  std::string batch;
};

int print_results(client::Connection& connection, Console& console, ResultsFlags& flags) {
  check_name("batch", flags.batch);
  Follower follower{connection, console, flags};
  follower.start(flags.batch);
  follower.run();
  return follower.conclude();
}

}  // namespace

Command results_command() {
  Command command{
      "results",
      "Print the outputs of a batch's finished jobs",
      {"drainq results photos --wait", "drainq results photos --failed --payloads > again.txt"}};
  ResultsFlags& flags = command.talks(print_results);
  command.operand("BATCH", "The batch", into(flags.batch));
  command.flag("--wait", "", "Carry on until every job is final", into(flags.wait));
  add_results_flags(command, flags);
  command.flag("-0,--null", "", "End each payload with a NUL, as for `xargs -0`", into(flags.null))
      .needs = "--payloads";
  return command;
}

}  // namespace drainq::cli
