#include <memory>
#include <string>

#include "common/log.h"
#include "common/typed.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/commands/serve.h"

namespace drainq::cli {

Command serve_command() {
  struct Settings : ServeOptions {
    std::string log_level = "info";
    std::string log_format = "text";
  };
  const auto options = std::make_shared<Settings>();
  Command command{
      .name = "serve",
      .summary = "Run the producer, which stores jobs and hands them to consumers",
      .examples = {"drainq serve --data ./queue --http 127.0.0.1:8080",
                   "drainq serve --listen 0.0.0.0:7750 --credentials keys/producer.key"}};
  const auto add = [&](const char* name, const char* value, const char* help, auto& target) {
    command.flags.push_back({.names = name,
                             .value = value,
                             .help = help,
                             .set = into(target),
                             .from_environment = true});
  };
  add("--data", "DIR", "The folder of the SQLite store [./drainq-data]", options->data);
  add("--store", "URL", "A postgresql:// database, in place of --data", options->store);
  add("--listen", "HOST:PORT", "Uses PORT to PORT+2 [127.0.0.1:7750]", options->listen);
  add("--credentials", "FILE", "producer.key, from `drainq keygen`", options->credentials);
  add("--access", "FILE", "Further keys and tokens [access.list beside --credentials]",
      options->access);
  add("--allow-users", "NAME,...", "With no keys, admit these beside its own user and root",
      options->allow_users);
  add("--insecure", "", "With no keys, admit anyone who can reach the ports", options->insecure);
  add("--http", "HOST:PORT", "Serve the API, metrics and dashboard", options->http);
  add("--http-token-file", "FILE", "The token that HTTP needs", options->http_token_file);
  add("--consumer-timeout", "DURATION", "The silence after which jobs move [10s]",
      options->consumer_timeout);
  add("--keep", "DURATION", "How long finished batches stay [7d]", options->keep);
  add("--no-quarantine", "", "Keep giving jobs to a consumer that fails far more than its peers",
      options->no_quarantine);
  add("--log-level", "LEVEL", "trace, debug, info, warn, error or off [info]", options->log_level);
  add("--log-format", "FORMAT", "text or json [text]", options->log_format);
  command.action = [options](const Invocation& given) {
    if (was_typed(given.typed, "--data")) {
      if (was_typed(given.typed, "--store")) {
        throw UsageError("give either --data or --store, not both");
      }
      options->store.clear();
    }
    if (!given.credentials.empty()) options->credentials = given.credentials;
    configure_log(options->log_level, options->log_format);
    return serve(*options);
  };
  return command;
}

}  // namespace drainq::cli
