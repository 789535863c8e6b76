#include <memory>
#include <string>
#include <utility>

#include "common/text/text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/commands/job_flags.h"
#include "producer/cli/output/follower.h"

namespace drainq::cli {

Command results_command() {
  const auto batch = std::make_shared<std::string>();
  const auto options = std::make_shared<ResultsOptions>();
  Command command{
      .name = "results",
      .summary = "Print the outputs of a batch's finished jobs",
      .examples = {"drainq results photos --wait",
                   "drainq results photos --failed --payloads > again.txt"},
      .flags = {{.names = "BATCH", .help = "The batch", .set = into(*batch), .required = true},
                {"--wait", "", "Carry on until every job is final", into(options->wait)}}};
  add_results_flags(command.flags, *options);
  command.flags.push_back({.names = "-0,--null",
                           .help = "End each payload with a NUL, as for `xargs -0`",
                           .set = into(options->null),
                           .needs = "--payloads"});
  return with_connection(std::move(command), [=](auto& connection, auto& console, auto& given) {
    check_name("batch", *batch);
    options->json = given.json;
    Follower follower{connection, console, *options};
    follower.start(*batch);
    follower.run();
    return follower.conclude();
  });
}

}  // namespace drainq::cli
