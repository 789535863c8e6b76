// The flags of `drainq backup` and `migrate`.
#include <spdlog/fmt/fmt.h>

#include <cstdio>
#include <memory>
#include <string>

#include "common/exit_code.h"
#include "common/text/text.h"
#include "producer/cli/commands/backup.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/commands/migrate.h"

namespace drainq::cli {

Command backup_command() {
  const auto file = std::make_shared<std::string>();
  return with_connection(
      {.name = "backup",
       .summary = "Copy a running producer's store into a new file",
       .examples = {"drainq backup monday.db",
                    "mkdir new && cp monday.db new/drainq.db && drainq serve --data new"},
       .flags = {{.names = "FILE",
                  .help = "It must not exist; - is stdout",
                  .set = into(*file),
                  .required = true}}},
      [file](client::Connection& connection, Console& console, const Invocation& /*given*/) {
        backup(connection, console, *file);
        return exit_code::done;
      });
}

Command migrate_command() {
  const auto from = std::make_shared<std::string>();
  const auto to = std::make_shared<std::string>();
  return {.name = "migrate",
          .summary = "Copy a stopped SQLite store into an empty PostgreSQL database",
          .examples = {"drainq migrate --from ./queue --to postgresql://drainq@db/jobs"},
          .flags = {{.names = "--from",
                     .value = "DIR",
                     .help = "The data folder",
                     .set = into(*from),
                     .required = true},
                    {.names = "--to",
                     .value = "URL",
                     .help = "The postgresql:// database",
                     .set = into(*to),
                     .required = true}},
          .action = [from, to](const Invocation& /*given*/) {
            migrate(*from, *to);
            fmt::print(stderr, "drainq: copied {}; from now on serve only with --store\n",
                       printable(*from));
            return exit_code::done;
          }};
}

}  // namespace drainq::cli
