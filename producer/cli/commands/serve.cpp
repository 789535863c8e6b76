// `drainq serve`.
#include <spdlog/fmt/fmt.h>

#include <array>
#include <chrono>
#include <csignal>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "common/limits.h"
#include "common/log.h"
#include "common/net/address.h"
#include "common/os/descriptor.h"
#include "common/os/poll.h"
#include "common/os/signals.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "common/typed.h"
#include "producer/cli/commands/command.h"
#include "producer/http/http_server.h"
#include "producer/http/limits.h"
#include "producer/server/server.h"
#include "producer/store/postgres_store.h"
#include "producer/store/sqlite_store.h"

namespace drainq::cli {
namespace {

// Empty strings are options that were not given.
struct ServeOptions {
  std::string data = "drainq-data";
  std::string store;
  std::string listen{default_address};
  std::string credentials;
  std::string access;
  std::string allow_users;
  bool insecure = false;
  std::string http;
  std::string http_token_file;
  std::chrono::milliseconds consumer_timeout = limits::default_consumer_timeout;
  std::chrono::milliseconds keep = std::chrono::days{7};
  bool no_quarantine = false;
  std::string log_level = "info";
  std::string log_format = "text";
};

std::optional<producer::AllowedUsers> allowed_users(const ServeOptions& options) {
  if (!options.allow_users.empty() && (options.insecure || !options.credentials.empty())) {
    throw UsageError{options.insecure
                         ? "give either --allow-users or --insecure, which admits anyone"
                         : "--allow-users has no use with --credentials: give those users a key"};
  }
  if (options.insecure) return std::nullopt;
  return producer::AllowedUsers{options.allow_users};
}

producer::ServerOptions server_options(const ServeOptions& options,
                                       std::shared_ptr<const producer::Keyring> keyring) {
  producer::ServerOptions server{.listen = parse_address(options.listen),
                                 .keyring = std::move(keyring),
                                 .users = allowed_users(options),
                                 .consumer_timeout = options.consumer_timeout,
                                 .keep = options.keep,
                                 .quarantines = !options.no_quarantine};
  if (options.consumer_timeout < limits::min_consumer_timeout) {
    throw UsageError{fmt::format("--consumer-timeout must be at least {}",
                                 format_duration(limits::min_consumer_timeout))};
  }
  if (options.credentials.empty() && !server.listen.is_local() && !options.insecure) {
    throw UsageError{fmt::format(
        "{} can be reached from other machines: make keys with `drainq keygen DIR` and pass "
        "--credentials DIR/producer.key, or pass --insecure to let anyone submit and take jobs",
        printable(server.listen.text()))};
  }
  server.open_store = options.store.empty()
                          ? producer::sqlite_opener(options.data)
                          : producer::postgres_opener(options.store, options.consumer_timeout);
  return server;
}

// SIGHUP is no reason to stop: it comes when a terminal closes, and just before the SIGCONT that a
// stopped process gets when its parent exits.
void await_stop(Signals& signals, const Wakeup& ended, const std::function<void()>& reload) {
  std::array items{readable(signals.fd()), readable(ended.fd())};
  while (items[1].revents == 0) {
    poll(items, std::chrono::hours{1});
    while (const auto signal = signals.next()) {
      if (*signal != SIGHUP) return;
      reload();
    }
  }
}

void serve(ServeOptions& options, const Invocation& given) {
  if (was_typed(given.typed, "--data")) {
    if (was_typed(given.typed, "--store"))
      throw UsageError("give either --data or --store, not both");
    options.store.clear();
  }
  if (!given.credentials.empty()) options.credentials = given.credentials;
  configure_log(options.log_level, options.log_format);

  Signals signals{SIGTERM, SIGINT, SIGHUP};
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then a full disk, not a crash.
  raise_descriptor_limit();
  zmq::context_t context{1, static_cast<int>(limits::consumers)};
  if (options.http.empty() && !options.http_token_file.empty()) {
    throw UsageError{"--http-token-file has no use without --http HOST:PORT"};
  }
  const auto keyring = std::make_shared<producer::Keyring>(
      producer::KeyFiles{options.credentials, options.access, options.http_token_file});
  const producer::ServerOptions settings = server_options(options, keyring);
  std::optional<producer::Server> server{std::in_place, context, settings};
  std::optional<producer::HttpServer> http;

  const Wakeup ended;
  std::packaged_task<void(const std::stop_token&)> serving{
      [&](const std::stop_token& stop) { server->run(stop); }};
  auto outcome = serving.get_future();
  {
    const std::jthread thread{[&](const std::stop_token& stop) {
      serving(stop);
      ended.notify();
    }};
    if (!options.http.empty()) {
      http.emplace(*settings.mailbox,
                   producer::HttpOptions{parse_address(options.http), keyring, settings.users});
    }
    log().info("listening on {}", printable(options.listen));

    await_stop(signals, ended, [&] {
      keyring->reload();
      settings.mailbox->wake_server();
    });
    log().info("stopping");
    if (http) {
      http->release_server(options.store.empty() ? producer::http::stop_grace
                                                 : producer::http::handover_grace);
    }
  }
  server.reset();  // Frees the store for a standby, while slow HTTP requests may still be ending.
  outcome.get();
}

}  // namespace

Command serve_command() {
  Command command{"serve",
                  "Run the producer, which stores jobs and hands them to consumers",
                  {"drainq serve --data ./queue --http 127.0.0.1:8080",
                   "drainq serve --listen 0.0.0.0:7750 --credentials keys/producer.key"}};
  ServeOptions& options = command.runs(serve);
  const auto add = [&](const char* name, const char* value, const char* help, auto& target) {
    command.flag(name, value, help, into(target)).from_environment = true;
  };
  add("--data", "DIR", "The folder of the SQLite store [./drainq-data]", options.data);
  add("--store", "URL", "A postgresql:// database, in place of --data", options.store);
  add("--listen", "HOST:PORT", "Uses PORT to PORT+2 [127.0.0.1:7750]", options.listen);
  add("--credentials", "FILE", "producer.key, from `drainq keygen`", options.credentials);
  add("--access", "FILE", "Further keys and tokens [access.list beside --credentials]",
      options.access);
  add("--allow-users", "NAME,...", "With no keys, admit these beside its own user and root",
      options.allow_users);
  add("--insecure", "", "With no keys, admit anyone who can reach the ports", options.insecure);
  add("--http", "HOST:PORT", "Serve the API, metrics and dashboard", options.http);
  add("--http-token-file", "FILE", "The token that HTTP needs", options.http_token_file);
  add("--consumer-timeout", "DURATION", "The silence after which jobs move [10s]",
      options.consumer_timeout);
  add("--keep", "DURATION", "How long finished batches stay [7d]", options.keep);
  add("--no-quarantine", "", "Keep giving jobs to a consumer that fails far more than its peers",
      options.no_quarantine);
  add("--log-level", "LEVEL", "trace, debug, info, warn, error or off [info]", options.log_level);
  add("--log-format", "FORMAT", "text or json [text]", options.log_format);
  return command;
}

}  // namespace drainq::cli
