// `drainq outbox`.
#include <spdlog/fmt/fmt.h>

#include <string>

#include "common/exit_code.h"
#include "common/log.h"
#include "common/text/json.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/outbox/outbox_tables.h"
#include "producer/cli/outbox/relay.h"
#include "producer/cli/outbox/schema.h"

namespace drainq::cli {
namespace {

struct OutboxFlags : RelayOptions {
  std::string action;
  bool print = false;
  std::string log_level = "info";
  std::string log_format = "text";
};

void check_outbox_flags(const OutboxFlags& flags) {
  if (flags.action != "install" && flags.action != "relay") {
    // A misplaced URL may hold a password.
    throw UsageError(fmt::format("'{}' is neither install nor relay",
                                 printable(flags.action, flags.action.find("://"))));
  }
  if (flags.print && flags.action != "install") {
    throw UsageError("--print is only for `outbox install`");
  }
  if (flags.print) return;
  if (flags.database.empty()) {
    throw UsageError("name the application's database: --database postgresql://USER@HOST/NAME");
  }
  producer::check_postgres_url(flags.database, "database");
}

int install_outbox(const OutboxFlags& flags, bool json) {
  const auto installed =
      flags.print ? OutboxTables::Installed{} : OutboxTables{flags.database, 0}.install();
  const std::string_view answer = flags.print ? outbox_schema : installed.schema;
  return with_console(json, [&](Console& console) {
    for (const std::string& revocation : installed.revocations) console.say(printable(revocation));
    if (json) {
      console.out() += '{';
      append_json_bytes(console.out(), flags.print ? "sql" : "schema", answer);
      console.out() += "}\n";
    } else if (flags.print) {
      console.out() += answer;
    } else {
      console.say(fmt::format("the outbox is installed in the schema {}", printable(answer)));
    }
    return exit_code::done;
  });
}

int run_outbox(OutboxFlags& flags, const Invocation& given) {
  check_outbox_flags(flags);
  if (flags.action == "install") return install_outbox(flags, given.json);
  configure_log(flags.log_level, given.json ? "json" : flags.log_format);
  Signals signals{SIGINT, SIGTERM};
  client::ConnectionOptions options = connection_options(given);
  options.notice = [](const std::string& message) { log().info("{}", message); };
  options.interrupt_fd = signals.fd();
  client::Connection connection{std::move(options)};
  OutboxRelay{flags, connection, signals}.run();
  return exit_code::done;
}

}  // namespace

Command outbox_command() {
  Command command{.name = "outbox",
                  .summary = "Submit jobs inside an application's own PostgreSQL transactions",
                  .examples = {"drainq outbox install --database postgresql://app@db/shop",
                               "drainq outbox relay --database postgresql://app@db/shop &",
                               "psql shop -c \"SELECT drainq_submit('mail', 'a@example.com')\""},
                  .connects = true};
  OutboxFlags& flags = command.runs(run_outbox);
  const auto set_interval = [&](const std::string& text) {
    flags.poll_interval = parse_duration(text);
    if (flags.poll_interval.count() == 0) throw UsageError("it must be at least 1ms");
  };
  const auto setting = [&](const char* name, const char* value, const char* help, Setter set) {
    command.flag(name, value, help, std::move(set)).from_environment = true;
  };
  command.operand("ACTION", "install (the tables and drainq_submit) or relay (until SIGTERM)",
                  into(flags.action));
  setting("--database", "URL", "The application's postgresql:// database", into(flags.database));
  command.flag("--print", "", "Only print the SQL that install would run", into(flags.print));
  setting("--poll-interval", "DURATION", "The longest wait between looks at an empty outbox [20ms]",
          set_interval);
  setting("--log-level", "LEVEL", "trace, debug, info, warn, error or off [info]",
          into(flags.log_level));
  setting("--log-format", "FORMAT", "text or json [text; with --json, json]",
          into(flags.log_format));
  return command;
}

}  // namespace drainq::cli
