#include <spdlog/fmt/fmt.h>

#include <cstdio>
#include <memory>
#include <string>

#include "common/exit_code.h"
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

int keygen(const KeygenSettings& settings) {
  if (settings.add.empty() && settings.replace.empty() && settings.revoke.empty()) {
    generate_credentials(settings.folder);
    fmt::print(stderr,
               "drainq: wrote producer.key, consumer.key and client.key in {}; "
               "give each program its own with --credentials\n",
               printable(settings.folder));
    return exit_code::done;
  }
  producer::KeyFolder folder{settings.folder};
  const std::string next = change_keys(settings, folder);
  std::string files;
  for (const std::string& file : folder.written()) files.append(files.empty() ? "" : ", ") += file;
  fmt::print(stderr, "drainq: wrote {} in {}; send the producer SIGHUP{}\n", files,
             printable(settings.folder), next);
  return exit_code::done;
}

}  // namespace

Command keygen_command() {
  const auto settings = std::make_shared<KeygenSettings>();
  return {.name = "keygen",
          .summary = "Write the first keys, or add, replace or revoke one",
          .examples = {"drainq keygen ./keys",
                       "drainq keygen ./keys --add shop --role submitter --queues 'shop.*'",
                       "drainq keygen ./keys --add prometheus --role reader --token"},
          .flags = {{.names = "DIR",
                     .help = "The folder, made with the first keys if need be",
                     .set = into(settings->folder),
                     .required = true},
                    {.names = "--add",
                     .value = "NAME",
                     .help = "Write one more key, NAME.key",
                     .set = into(settings->add)},
                    {.names = "--role",
                     .value = "ROLE",
                     .help = "reader, submitter, client or consumer",
                     .set = into(settings->role),
                     .needs = "--add"},
                    {.names = "--queues",
                     .value = "PATTERN,...",
                     .help = "Only for these queues, in which * stands for anything [*]",
                     .set = into(settings->queues),
                     .needs = "--add"},
                    {.names = "--token",
                     .help = "Write NAME.token, for HTTP, in place of a key",
                     .set = into(settings->token),
                     .needs = "--add"},
                    {.names = "--replace",
                     .value = "NAME",
                     .help = "Write it anew; the former works on as NAME.old",
                     .set = into(settings->replace),
                     .excludes = {"--add"}},
                    {.names = "--revoke",
                     .value = "NAME",
                     .help = "Admit it no more",
                     .set = into(settings->revoke),
                     .excludes = {"--add", "--replace"}}},
          .action = [settings](const Invocation& /*given*/) { return keygen(*settings); }};
}

}  // namespace drainq::cli
