#include <spdlog/fmt/fmt.h>

#include <cstdio>
#include <memory>
#include <string>

#include "common/exit_code.h"
#include "common/net/credentials.h"
#include "common/text/text.h"
#include "producer/cli/commands/command.h"

namespace drainq::cli {

Command keygen_command() {
  const auto folder = std::make_shared<std::string>();
  return {.name = "keygen",
          .summary = "Write producer.key, consumer.key and client.key",
          .examples = {"drainq keygen ./keys"},
          .flags = {{.names = "DIR",
                     .help = "The folder, made if need be",
                     .set = into(*folder),
                     .required = true}},
          .action = [folder](const Invocation& /*given*/) {
            generate_credentials(*folder);
            fmt::print(stderr,
                       "drainq: wrote producer.key, consumer.key and client.key in {}; "
                       "give each program its own with --credentials\n",
                       printable(*folder));
            return exit_code::done;
          }};
}

}  // namespace drainq::cli
