// `drainq step` and `drainq signal`.

#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "common/limits.h"
#include "common/sequences.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/steps/step_link.h"
#include "producer/client/operations.h"
#include "producer/format/json_object.h"

namespace drainq::cli {
namespace {

struct StepFlags {
  wire::Step step;
  std::vector<std::string> command;
  std::optional<std::chrono::milliseconds> time;  // Of a sleep or a timeout.
  bool json = false;
};

// Returns its exit status, as a shell has it. Of its stdout it keeps a byte more than the limit.
int run_step_command(std::vector<std::string>& words, std::string& output) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("pipe");
  const Descriptor from_child{ends[0]};
  Descriptor childs_stdout{ends[1]};
  std::vector<char*> arguments = mapped(words, [](std::string& word) { return word.data(); });
  arguments.push_back(nullptr);
  const pid_t child = ::fork();
  if (child < 0) throw_errno("fork");
  if (child == 0) {
    ::dup2(childs_stdout.get(), STDOUT_FILENO);
    std::signal(SIGPIPE, SIG_DFL);
    ::execvp(arguments[0], arguments.data());
    const int cause = errno;
    fmt::print(stderr, "drainq: cannot run '{}': {}\n", printable(words[0]), std::strerror(cause));
    ::_exit(cause == ENOENT ? 127 : 126);
  }
  childs_stdout.close();
  std::array<char, 64 * limits::kib> block{};
  for (ssize_t got = 0; (got = ::read(from_child.get(), block.data(), block.size())) > 0;) {
    output.append(block.data(),
                  std::min<std::size_t>(got, limits::step_result_bytes + 1 - output.size()));
  }
  int status = 0;
  if (::waitpid(child, &status, 0) < 0) throw_errno("waitpid");
  return WIFEXITED(status) ? WEXITSTATUS(status) : exit_code::interrupted_by(WTERMSIG(status));
}

int take_step(StepFlags& flags, const Invocation& invocation) {
  wire::Step step = flags.step;
  if (is_wait(step) != flags.command.empty()) {
    throw UsageError{"a step has one of --sleep, --signal and a COMMAND after --"};
  }
  check_step(step);
  StepLink link;
  const wire::StepAnswer answer = link.begin(step, flags.time);
  if (answer.step().status() != wire::Step::RUNNING) {
    step = answer.step();
  } else {
    ::setenv("DRAINQ_STEP_KEY", answer.key().c_str(), 1);
    const int status = run_step_command(flags.command, *step.mutable_result());
    step.set_status(status == 0 ? wire::Step::DONE : wire::Step::FAILED);
    if (status != 0) {
      step.set_exit_code(status);
      step.set_error(fmt::format("exit status {}", status));
      step.mutable_result()->resize(std::min(step.result().size(), limits::step_result_bytes));
    }
    try {
      link.call(wire::StepCall::STORE, step);
    } catch (const UsageError& error) {
      fmt::print(stderr, "drainq: {}\n", error.what());
      return EX_DATAERR;  // Another attempt would do the work again, and in vain.
    }
  }

  if (step.status() == wire::Step::TIMED_OUT) {
    fmt::print(stderr, "drainq: {} timed out\n", describe_step(step.name()));
    return link.fail_with(exit_code::timed_out);
  }
  std::string printed = step.result();
  if ((flags.json || invocation.json) && step.kind() == wire::Step::SIGNAL) {
    printed.clear();
    {
      format::JsonObject object{printed};
      object.text("name", step.signal());
      object.bytes("value", step.result());
    }
    printed += '\n';
  }
  write_all(STDOUT_FILENO, printed);
  if (step.status() != wire::Step::FAILED) return exit_code::done;
  if (answer.key().empty()) {
    fmt::print(stderr, "drainq: {} failed in an earlier run: {}\n", describe_step(step.name()),
               printable(step.error()));
  }
  return step.has_exit_code() ? step.exit_code() : exit_code::jobs_failed;
}

struct SignalFlags {
  NamedJob job;
  std::vector<std::string> words;
  std::string file;
  std::string once;
};

void send_signal(client::Connection& connection, Console& console, SignalFlags& flags) {
  if (flags.words.empty() || flags.words.size() > (flags.file.empty() ? 2 : 1)) {
    throw UsageError{"give the signal's NAME, and at most one VALUE or --value-file"};
  }
  if ((flags.job.id == 0) == flags.job.key.empty()) {
    throw UsageError{"say which job, with either --job or both --queue and --key"};
  }
  if (!flags.file.empty()) {
    flags.words.push_back(with_prefix(printable(flags.file), [&] {
      return read_file(flags.file == "-" ? "/dev/stdin" : flags.file,
                       limits::step_result_bytes + 1);
    }));
  }
  flags.words.resize(2);
  wire::Signal signal = client::signal_request(flags.job.id, flags.words[0], flags.words[1]);
  signal.set_queue(flags.job.queue);
  signal.set_key(flags.job.key);
  if (!flags.once.empty()) signal.set_once(flags.once);
  const wire::Signalled stored = connection.call(signal).signalled();
  if (console.json()) return console.print_json(stored);
  if (stored.duplicate() && !flags.once.empty()) {
    console.say(fmt::format("job {} has had that signal; nothing was added", stored.id()));
  }
}

}  // namespace

Command step_command() {
  Command command{"step",
                  "In a job's script: run a command once, sleep, or wait for a signal",
                  {R"(receipt=$(drainq step charge --undo refunds -- ./charge.sh "$1"))",
                   "drainq step cool-off --sleep 1h",
                   "answer=$(drainq step approval --signal approved --timeout 7d)"}};
  StepFlags& flags = command.runs(take_step);
  const auto set_sleep = [&](const std::string& text) {
    flags.step.set_kind(wire::Step::SLEEP);
    flags.time = parse_duration(text);
  };
  const auto add_signals = [&](const std::string& text) {
    flags.step.set_kind(wire::Step::SIGNAL);
    for (const std::string_view name : split(text, ","))
      flags.step.add_signals(std::string{trim(name)});
  };
  command.operand("NAME", "Each run finds the step by it", into(*flags.step.mutable_name()));
  command.flag("--undo", "QUEUE", "If the job does not succeed, a job there gets the result",
               into(*flags.step.mutable_undo()));
  command.flag("--sleep", "DURATION", "Wait this long, with no slot", set_sleep).excludes = {
      "--undo"};
  Flag& signals = command.flag(
      "--signal", "NAME", "Wait for it, or for one of several with commas, and print its value",
      add_signals);
  signals.excludes = {"--undo", "--sleep"};
  signals.again = true;
  command.flag("--timeout", "DURATION", "Exit with 4 if none has come by then", into(flags.time))
      .needs = "--signal";
  command.flag("--json", "", "Print the signal's name and value", into(flags.json)).needs =
      "--signal";
  command.rest = Command::Rest::after_dashes;
  command.set_rest = into(flags.command);
  return command;
}

Command signal_command() {
  Command command{"signal",
                  "Send a job a signal, for a step that waits for it now or later",
                  {"drainq signal --job 17 approved yes",
                   "drainq signal --queue orders --key order-17 approved"}};
  SignalFlags& flags = command.talks(send_signal);
  command.flag("--job", "ID", "The job",
               [&](const auto& text) { flags.job.id = parse_positive(text); });
  command.flag("--queue", "NAME", "With --key: the job's queue", into(flags.job.queue)).excludes = {
      "--job"};
  command.flag("--key", "KEY", "In place of --job: its idempotency key", into(flags.job.key))
      .needs = "--queue";
  command.flag("--value-file", "FILE", "The value is the whole file; - is stdin", into(flags.file));
  command.flag("--idempotency-key", "KEY", "Add nothing if the job has had a signal with this key",
               into(flags.once));
  command.operands("SIGNAL", "Its name, and then its value if it has one", flags.words);
  return command;
}

}  // namespace drainq::cli
