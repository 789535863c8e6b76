#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <cstdio>
#include <string>

#include "common/net/credentials.h"
#include "common/text/text.h"
#include "producer/access/key_folder.h"
#include "producer/cli/commands/command.h"

namespace drainq::cli {
namespace {

struct KeygenSettings {
  std::string folder;
  std::string add;
  std::string role;
  std::string queues = "*";
  bool token = false;
  std::string replace;
  std::string revoke;
};

// Returns what the user is to do after the SIGHUP.
std::string change_keys(const KeygenSettings& settings, producer::KeyFolder& folder) {
  if (!settings.add.empty()) {
    if (settings.role.empty()) {
      throw UsageError{"--add needs --role: reader, submitter, client or consumer"};
    }
    folder.add(settings.token ? producer::Grant::Kind::token : producer::Grant::Kind::key,
               settings.add, producer::parse_rights(settings.role, settings.queues));
    return {};
  }
  if (!settings.replace.empty()) {
    folder.replace(settings.replace);
    return fmt::format(". Then hand out what is new, and --revoke {}.old", settings.replace);
  }
  const bool had_tokens = folder.has_tokens();
  folder.revoke(settings.revoke);
  if (folder.has(settings.revoke + ".old")) {
    return fmt::format(". {}.old is still admitted: --revoke that too", settings.revoke);
  }
  return had_tokens && !folder.has_tokens()
             ? ". No token is left: without --http-token-file, HTTP now admits nobody"
             : "";
}

void keygen(KeygenSettings& settings, const Invocation& /*given*/) {
  if (settings.add.empty() && settings.replace.empty() && settings.revoke.empty()) {
    generate_credentials(settings.folder);
    fmt::print(stderr,
               "drainq: wrote producer.key, consumer.key and client.key in {}; "
               "give each program its own with --credentials\n",
               printable(settings.folder));
    return;
  }
  producer::KeyFolder folder{settings.folder};
  const std::string next = change_keys(settings, folder);
  fmt::print(stderr, "drainq: wrote {} in {}; send the producer SIGHUP{}\n",
             fmt::join(folder.written(), ", "), printable(settings.folder), next);
}

}  // namespace

Command keygen_command() {
  Command command{
      "keygen",
      "Write the first keys, or add, replace or revoke one",
      {"drainq keygen ./keys", "drainq keygen ./keys --add shop --role submitter --queues 'shop.*'",
       "drainq keygen ./keys --add prometheus --role reader --token"}};
  KeygenSettings& settings = command.runs(keygen);
  const auto with_add = [&](const char* name, const char* value, const char* help, auto& target) {
    command.flag(name, value, help, into(target)).needs = "--add";
  };
  command.operand("DIR", "The folder, made with the first keys if need be", into(settings.folder));
  command.flag("--add", "NAME", "Write one more key, NAME.key", into(settings.add));
  with_add("--role", "ROLE", "reader, submitter, client or consumer", settings.role);
  with_add("--queues", "PATTERN,...", "Only for these queues, in which * stands for anything [*]",
           settings.queues);
  with_add("--token", "", "Write NAME.token, for HTTP, in place of a key", settings.token);
  command
      .flag("--replace", "NAME", "Write it anew; the former works on as NAME.old",
            into(settings.replace))
      .excludes = {"--add"};
  command.flag("--revoke", "NAME", "Admit it no more", into(settings.revoke)).excludes = {
      "--add", "--replace"};
  return command;
}

}  // namespace drainq::cli
