// What each command of `drainq` takes.
#include "producer/cli/commands/command_line.h"

#include <cstdio>
#include <cstdlib>
#include <limits>
#include <map>
#include <utility>

#include "common/exit_code.h"
#include "common/log.h"
#include "common/net/credentials.h"
#include "common/text/text.h"
#include "common/typed.h"
#include "producer/cli/commands/arguments.h"
#include "producer/cli/commands/backup.h"
#include "producer/cli/commands/inspect.h"
#include "producer/cli/commands/migrate.h"
#include "producer/cli/commands/operate.h"
#include "producer/cli/commands/serve.h"
#include "producer/cli/commands/submit.h"
#include "producer/cli/run/run.h"
#include "producer/format/job_options.h"

namespace drainq::cli {
namespace {

using client::Connection;

std::uint64_t parse_positive(const std::string& text,
                             std::uint64_t most = std::numeric_limits<std::int64_t>::max()) {
  return client::parse_whole_number(text, 1, static_cast<std::int64_t>(most));
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "drainq " DRAINQ_VERSION);
    app_.require_subcommand(0, 1);
    app_.get_formatter()->column_width(32);
    add_connection_options(app_);
    add_run();
    add_serve();
    add_submit();
    add_inspection();
    add_selections();
    add_queue_controls();
    add_administration();
    app_.footer(R"(
Examples:
  find . -name '*.iso' | drainq run -j 4 -- sha256sum {}

  drainq serve --data ./queue &
  drainq-consumer thumbs -j 4 -- ./thumbnail.sh {} &
  drainq submit thumbs --lines photos.txt --wait

`drainq COMMAND --help` tells more.)");
  }

  int execute(std::vector<std::string> arguments);

 private:
  CLI::App& add(const std::string& name, const std::string& help, const std::string& examples,
                std::function<int()> action) {
    auto* const command = app_.add_subcommand(name, help)->footer("\nExamples:\n  " + examples);
    actions_[command] = std::move(action);
    return *command;
  }

  // A command that talks to a producer.
  CLI::App& add_client(const std::string& name, const std::string& help,
                       const std::string& examples,
                       const std::function<int(Connection&, Console&)>& action) {
    auto& command = add(name, help, examples, [this, action] {
      return with_console([&](Console& console) {
        Connection connection{console.attach(client::resolve(client_options()))};
        return action(connection, console);
      });
    });
    add_connection_options(command);
    return command;
  }

  void add_connection_options(CLI::App& command) {
    const auto* const group = "Connection and output";
    option(command, "--connect", "HOST:PORT",
           "The producer, or several with commas [DRAINQ_CONNECT, 127.0.0.1:7750]", into(connect_))
        ->group(group);
    option(command, "--credentials", "FILE", "The key file [DRAINQ_CREDENTIALS]",
           into(credentials_))
        ->group(group);
    option(command, "--connect-timeout", "DURATION",
           "How long to wait for an absent producer [DRAINQ_CONNECT_TIMEOUT, 30s]",
           into(connect_timeout_))
        ->group(group);
    command.add_flag_callback(
               "--json", [this] { json_ = true; }, "Print one JSON object a line")
        ->group(group);
  }

  [[nodiscard]] client::ClientOptions client_options() const {
    const auto either = [](const std::string& given, const char* variable) -> std::string {
      const char* const value = std::getenv(variable);
      return given.empty() && value != nullptr ? value : given;
    };
    client::ClientOptions options{.credentials = either(credentials_, "DRAINQ_CREDENTIALS")};
    if (auto text = either(connect_, "DRAINQ_CONNECT"); !text.empty()) options.connect = text;
    if (auto text = either(connect_timeout_, "DRAINQ_CONNECT_TIMEOUT"); !text.empty()) {
      options.connect_timeout = parse_duration(text);
    }
    return options;
  }

  void add_input_option(CLI::App& command, const std::string& name, InputFormat format,
                        const std::string& help) {
    option(command, name, "FILE", help, [this, format](const std::string& file) {
      into(jobs_.input.file)(file);
      jobs_.input.format = format;
      ++input_forms_;
    })->group("Input");
  }

  void add_job_option(CLI::App& command, std::string name, const std::string& value,
                      const std::string& help) {
    const auto set = [this, name](const std::string& text) {
      client::set_job_option(jobs_.submission.options, name, text);
    };
    std::ranges::replace(name, '_', '-');
    option(command, "--" + name, value, help, set)->group("Job options");
  }

  // What `run` and `submit` have in common.
  void add_job_options(CLI::App& command, const std::string& attempts) {
    add_input_option(command, "--lines", InputFormat::lines, "A job for each line; - is stdin");
    add_input_option(command, "--jsonl", InputFormat::records,
                     "A job for each JSON record, with `payload` and job options");
    command.add_flag("-0,--null", null_, "Split on NUL, as for `find -print0`")->group("Input");
    add_job_option(command, "attempts", "N", "How often a job may fail [" + attempts + "]");
    add_job_option(command, "backoff", "DURATION", "The wait before a retry; it doubles [5s]");
    add_job_option(command, "max_backoff", "DURATION", "The longest such wait [1h]");
    add_job_option(command, "job_timeout", "DURATION", "Fail an attempt that takes longer");
    option(command, "--max-failures", "N", "Cancel the waiting jobs once N have failed",
           [this](auto& text) { jobs_.submission.batch.max_failures = parse_positive(text); })
        ->group("Job options");
  }

  void add_results_options(CLI::App& command) {
    auto& results = jobs_.results;
    command.add_flag("--unordered", results.unordered, "Print results as they finish");
    command.add_flag("--failed", results.failed, "Print only the failed jobs");
    command.add_flag("--payloads", results.payloads, "Print payloads in place of outputs");
  }

  SubmitOptions job_options() {
    if (input_forms_ + (jobs_.input.payloads.empty() ? 0 : 1) > 1) {
      throw UsageError("give only one of PAYLOAD arguments, --lines, --jsonl and --payload-file");
    }
    if (null_ && (jobs_.input.format != InputFormat::lines || !jobs_.input.payloads.empty())) {
      throw UsageError("--null goes only with --lines, or with lines on stdin");
    }
    if (null_) jobs_.input.format = InputFormat::null_separated;
    jobs_.results.json = json_;
    jobs_.results.null = null_;
    return jobs_;
  }

  void add_run();
  void add_serve();
  void add_submit();
  void add_inspection();
  CLI::App& add_selection(const std::string& name, wire::Select::Action action,
                          const std::string& help, const std::string& examples);
  void add_selections();
  void add_queue_controls();
  void add_administration();

  CLI::App app_{"drainq: a durable job queue whose processes can be restarted at any moment",
                "drainq"};
  std::map<const CLI::App*, std::function<int()>> actions_;
  std::vector<std::string> typed_;
  std::vector<std::string> after_dashes_;

  std::string connect_;
  std::string credentials_;
  std::string connect_timeout_;
  bool json_ = false;

  SubmitOptions jobs_;
  int input_forms_ = 0;
  bool null_ = false;
  RunOptions run_;
  ServeOptions serve_;
  std::string log_level_ = "info";
  std::string log_format_ = "text";
  std::string operand_;  // The batch, file or folder that a command is about.
  std::uint64_t job_ = 0;
  wire::Select selection_;
  bool confirmed_ = false;
  wire::Configure change_;
};

void CommandLine::add_run() {
  auto& command = add("run", "Run a COMMAND, given after --, for each line, all on this machine",
                      "find . -name '*.iso' | drainq run -j 4 -- sha256sum {}\n"
                      "  drainq run --lines urls.txt --attempts 3 --data ./fetch -- curl -fsS",
                      [this] {
                        run_.jobs = job_options();
                        run_.command = after_dashes_;
                        return with_console([&](Console& console) { return run(console, run_); });
                      });
  option(command, "-j,--jobs", "N", "How many jobs run at once [the CPUs]", [this](auto& text) {
    run_.slots = static_cast<std::uint32_t>(parse_positive(text, limits::slots));
  });
  command.add_flag("--stdin", run_.use_stdin, "Pass each line on stdin, not as an argument");
  command.add_flag("--literal-braces", run_.literal_braces, "Allow {} inside a longer argument");
  auto* const data = option(command, "--data", "DIR",
                            "Keep the run here, or carry on the one that is here", into(run_.data));
  command.add_flag("--retry-failed", run_.retry_failed, "In carrying on, run failed jobs again")
      ->needs(data);
  command.add_flag_callback("--json", [this] { json_ = true; }, "Print one JSON object a job");
  add_results_options(command);
  add_job_options(command, "1");
}

void CommandLine::add_serve() {
  auto& command = add("serve", "Run the producer, which stores jobs and hands them to consumers",
                      "drainq serve --data ./queue --http 127.0.0.1:8080\n"
                      "  drainq serve --listen 0.0.0.0:7750 --credentials keys/producer.key",
                      [this] {
                        if (was_typed(typed_, "--data")) {
                          if (was_typed(typed_, "--store")) {
                            throw UsageError("give either --data or --store, not both");
                          }
                          serve_.store.clear();
                        }
                        if (!credentials_.empty()) serve_.credentials = credentials_;
                        configure_log(log_level_, log_format_);
                        return serve(serve_);
                      });
  const auto add_option = [&](const char* name, const char* value, const char* help, auto& target) {
    from_environment(option(command, name, value, help, into(target)));
  };
  add_option("--data", "DIR", "The folder of the SQLite store [./drainq-data]", serve_.data);
  add_option("--store", "URL", "A postgresql:// database, in place of --data", serve_.store);
  add_option("--listen", "HOST:PORT", "Uses PORT to PORT+2 [127.0.0.1:7750]", serve_.listen);
  add_option("--credentials", "FILE", "producer.key, from `drainq keygen`", serve_.credentials);
  from_environment(
      command.add_flag("--insecure", serve_.insecure, "Listen beyond loopback with no keys"));
  add_option("--http", "HOST:PORT", "Serve the API, metrics and dashboard", serve_.http);
  add_option("--http-token-file", "FILE", "The token that HTTP needs", serve_.http_token_file);
  add_option("--consumer-timeout", "DURATION", "The silence after which jobs move [10s]",
             serve_.consumer_timeout);
  add_option("--keep", "DURATION", "How long finished batches stay [7d]", serve_.keep);
  add_option("--log-level", "LEVEL", "trace, debug, info, warn, error or off [info]", log_level_);
  add_option("--log-format", "FORMAT", "text or json [text]", log_format_);
}

void CommandLine::add_submit() {
  auto& command = add_client(
      "submit", "Store jobs, and print the name of their batch or wait for their results",
      "drainq submit thumbs cat.jpg dog.jpg\n"
      "  drainq submit thumbs --lines photos.txt --batch photos --resume --wait\n"
      "  drainq submit mail --delay 1h --idempotency-key order-17 '{\"to\":\"a@example.com\"}'",
      [this](Connection& connection, Console& console) {
        auto& payloads = jobs_.input.payloads;
        payloads.insert(payloads.end(), after_dashes_.begin(), after_dashes_.end());
        return submit(connection, console, job_options());
      });
  option(command, "QUEUE", "", "The queue", into(jobs_.submission.queue))->required();
  option(command, "PAYLOAD", "", "A job each. With none and no file, the lines of stdin",
         [this](auto& text) { jobs_.input.payloads.push_back(text); })
      ->expected(-1)
      ->take_all()
      ->allow_extra_args();
  auto* const batch = option(command, "--batch", "NAME", "Name the batch [at random]",
                             into(jobs_.submission.batch.name));
  command.add_flag("--resume", jobs_.submission.batch.resume, "Add only what the batch lacks")
      ->needs(batch);
  auto* const wait = command.add_flag("--wait", jobs_.results.wait, "Print the results");
  add_results_options(command);
  for (const auto* name : {"--unordered", "--failed", "--payloads"}) {
    command.get_option(name)->needs(wait);
  }
  add_job_options(command, "10");
  add_input_option(command, "--payload-file", InputFormat::whole, "One job, of the whole file");
  add_job_option(command, "priority", "N", "Higher goes first [0]");
  add_job_option(command, "delay", "DURATION", "Start no sooner than this from now");
  add_job_option(command, "at", "TIME", "Start no sooner than this RFC 3339 time");
  add_job_option(command, "idempotency_key", "KEY", "Add nothing if a job has this key");
  add_job_option(command, "group", "KEY", "A group's jobs run one at a time, in order");
}

void CommandLine::add_inspection() {
  auto& outputs = add_client("results", "Print the outputs of a batch's finished jobs",
                             "drainq results photos --wait\n"
                             "  drainq results photos --failed --payloads > again.txt",
                             [this](Connection& connection, Console& console) {
                               return results(connection, console, operand_, job_options().results);
                             });
  option(outputs, "BATCH", "", "The batch", into(operand_))->required();
  outputs.add_flag("--wait", jobs_.results.wait, "Carry on until every job is final");
  add_results_options(outputs);
  outputs.add_flag("-0,--null", null_, "End each payload with a NUL, as for `xargs -0`")
      ->needs("--payloads");

  auto& overview = add_client("status", "Show queues and consumers, and why a queue is not moving",
                              "drainq status\n  drainq status --batch photos --json",
                              [this](Connection& connection, Console& console) {
                                return status(connection, console, operand_, json_);
                              });
  option(overview, "--batch", "NAME", "Only this batch and its queue", into(operand_));

  auto& one = add_client("show", "Show one job: its payload, its outcome and each run",
                         "drainq show 17", [this](Connection& connection, Console& console) {
                           return show(connection, console, job_, json_);
                         });
  option(one, "ID", "", "The job", [this](auto& text) { job_ = parse_positive(text); })->required();
}

CLI::App& CommandLine::add_selection(const std::string& name, wire::Select::Action action,
                                     const std::string& help, const std::string& examples) {
  auto& command =
      add_client(name, help, examples, [this, action](Connection& connection, Console& console) {
        selection_.set_action(action);
        return select_jobs(connection, console, selection_, confirmed_, json_);
      });
  auto* const job = option(command, "--job", "ID", "This job",
                           [this](auto& text) { selection_.set_job(parse_positive(text)); });
  auto* const batch = option(command, "--batch", "NAME", "This batch's jobs", [this](auto& text) {
                        check_name("batch", text);
                        selection_.set_batch(text);
                      })->excludes(job);
  option(command, "--queue", "NAME", "This queue's jobs",
         [this](auto& text) {
           check_name("queue", text);
           selection_.set_queue(text);
         })
      ->excludes(job)
      ->excludes(batch);
  option(command, "--state", "STATE", "Only those in this state, or several with commas",
         [this](auto& text) { selection_.add_states(parse_state(text)); })
      ->delimiter(',')
      ->take_all();
  option(command, "--since", "TIME", "Only those submitted from this time, or this long ago",
         [this](auto& text) { selection_.set_since(parse_moment(text)); });
  option(command, "--until", "TIME", "Only those submitted before it",
         [this](auto& text) { selection_.set_until(parse_moment(text)); });
  if (action != wire::Select::LIST) {
    command.add_flag_callback(
        "--dry-run", [this] { selection_.set_dry_run(true); }, "Only count the jobs");
  }
  return command;
}

void CommandLine::add_selections() {
  add_selection("list", wire::Select::LIST, "List jobs",
                "drainq list --queue thumbs --state failed --since 2h");
  add_selection("retry", wire::Select::RETRY,
                "Give failed jobs, or those in --state, fresh attempts",
                "drainq retry --batch photos\n  drainq retry --job 17 --state cancelled");
  add_selection("cancel", wire::Select::CANCEL, "Cancel waiting jobs, and stop running ones",
                "drainq cancel --job 17\n  drainq cancel --queue thumbs --state waiting --yes")
      .add_flag("--yes", confirmed_, "Needed with --queue");
}

void CommandLine::add_queue_controls() {
  const auto add_control = [this](const std::string& name, const std::string& help,
                                  const std::string& examples) -> CLI::App& {
    auto& command =
        add_client(name, help, examples, [this, name](Connection& connection, Console& console) {
          change_.set_queue(operand_);
          if (name != "limit") change_.set_paused(name == "pause");
          return configure(connection, console, change_, json_);
        });
    option(command, "QUEUE", "", "The queue", into(operand_))->required();
    return command;
  };
  add_control("pause", "Start no more jobs of a queue", "drainq pause thumbs");
  add_control("resume", "Let a paused queue run again", "drainq resume thumbs");
  auto& limit = add_control("limit", "Limit a queue across all consumers, or show its limits",
                            "drainq limit mail --concurrency 2 --rate 10/s\n"
                            "  drainq limit mail --clear");
  limit.add_flag_callback(
      "--clear",
      [this] {
        if (!change_.has_concurrency()) change_.set_concurrency(0);
        if (!change_.has_rate()) change_.set_rate(0);
      },
      "Lift the limits that are not given");
  option(limit, "--concurrency", "N", "At most N jobs run at once", [this](auto& text) {
    constexpr auto most = std::numeric_limits<std::uint32_t>::max();
    change_.set_concurrency(static_cast<std::uint32_t>(parse_positive(text, most)));
  });
  option(limit, "--rate", "N/s", "At most N jobs start in a second; also N/m and N/h",
         [this](auto& text) { change_.set_rate(parse_rate(text)); });
}

void CommandLine::add_administration() {
  auto& copy = add_client("backup", "Copy a running producer's store into a new file",
                          "drainq backup monday.db\n"
                          "  mkdir new && cp monday.db new/drainq.db && drainq serve --data new",
                          [this](Connection& connection, Console& console) {
                            backup(connection, console, operand_);
                            return exit_code::done;
                          });
  option(copy, "FILE", "", "It must not exist; - is stdout", into(operand_))->required();

  auto& move = add("migrate", "Copy a stopped SQLite store into an empty PostgreSQL database",
                   "drainq migrate --from ./queue --to postgresql://drainq@db/jobs", [this] {
                     migrate(operand_, serve_.store);
                     fmt::print(stderr, "drainq: copied {}; from now on serve only with --store\n",
                                printable(operand_));
                     return exit_code::done;
                   });
  option(move, "--from", "DIR", "The data folder", into(operand_))->required();
  option(move, "--to", "URL", "The postgresql:// database", into(serve_.store))->required();

  auto& keygen = add("keygen", "Write producer.key, consumer.key and client.key",
                     "drainq keygen ./keys", [this] {
                       generate_credentials(operand_);
                       fmt::print(stderr,
                                  "drainq: wrote producer.key, consumer.key and client.key in {}; "
                                  "give each program its own with --credentials\n",
                                  printable(operand_));
                       return exit_code::done;
                     });
  option(keygen, "DIR", "", "The folder, made if need be", into(operand_))->required();
}

int CommandLine::execute(std::vector<std::string> arguments) {
  // What follows -- is a COMMAND or payloads, and none of CLI11's business.
  const auto dashes = std::ranges::find(arguments, "--");
  if (dashes != arguments.end() && std::any_of(arguments.begin(), dashes, [](const auto& word) {
        return word == "run" || word == "submit";
      })) {
    after_dashes_.assign(dashes + 1, arguments.end());
    arguments.erase(dashes, arguments.end());
  }
  typed_ = arguments;
  std::ranges::transform(arguments, arguments.begin(), shield);
  std::ranges::reverse(arguments);
  try {
    app_.parse(arguments);
  } catch (const CLI::Success& request) {
    return app_.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app_.get_subcommands();
    const auto name = chosen.empty() ? "" : chosen.front()->get_name() + " ";
    // A misplaced URL may hold a password.
    const std::string_view cause = error.what();
    const auto shown = std::min(cause.find("://"), cause.size());
    throw UsageError(fmt::format("{}. {}See `drainq {}--help`", printable(cause, shown),
                                 name == "run " ? "COMMAND goes after --. " : "", name));
  }
  if (!app_.get_subcommands().empty()) return actions_.at(app_.get_subcommands().front())();
  fmt::print(stderr, "{}", app_.help());
  return exit_code::usage;
}

}  // namespace

int execute(std::vector<std::string> arguments) {
  return CommandLine{}.execute(std::move(arguments));
}

}  // namespace drainq::cli
