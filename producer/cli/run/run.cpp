#include "producer/cli/run/run.h"

#include <spdlog/fmt/fmt.h>
#include <xxhash.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>

#include "common/exit_code.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/os/poll.h"
#include "common/text/text.h"
#include "producer/cli/output/wording.h"
#include "producer/cli/run/child_consumer.h"
#include "producer/cli/run/private_producer.h"
#include "producer/client/operations.h"
#include "producer/store/sqlite_store.h"

namespace drainq::cli {
namespace {

constexpr const char* run_name = "run";  // Of the queue and of the batch.

// The consumer's death is seen directly, so its silence can only mean a starved machine.
constexpr std::chrono::hours run_consumer_timeout{24};

std::string fingerprint(const std::vector<std::string>& command) {
  std::uint64_t hash = 0;
  for (const auto& word : command) hash = XXH3_64bits_withSeed(word.data(), word.size(), hash);
  return fmt::format("run {:016x}", hash);
}

// A run that was killed left jobs on a consumer that is gone. An impatient producer frees them.
void free_abandoned_jobs(Console& console, const std::filesystem::path& data) {
  const PrivateProducer producer{data, limits::min_consumer_timeout};
  client::Connection connection{console.attach({.addresses = {producer.address()}})};
  for (;; connection.wait(std::chrono::milliseconds{50})) {
    const auto batch = client::find_batch(connection, run_name);
    if (!batch || batch->counts().running() == 0) return;
  }
}

class Run {
 public:
  Run(Console& console, const RunOptions& options, const std::filesystem::path& data)
      : console_(console),
        options_(options),
        producer_(data, run_consumer_timeout),
        connection_(console.attach({.addresses = {producer_.address()}})),
        follower_(connection_, console, options.results) {
    follower_.never_explain(wire::BLOCKER_NO_CONSUMER);
    follower_.never_explain(wire::BLOCKER_CONCURRENCY);
  }

  // Returns the exit code once every job is final.
  int complete(JobSource& input) {
    if (options_.submission.batch.max_failures != 0) forbid_prefetch();
    auto& submitter = submitter_.emplace(connection_, options_.submission);
    if (!submitter.resumed()) {
      start_consumer();
      await_consumer();
    } else if (submitter.resumed()->tag() != options_.submission.tag) {
      throw client::InputChanged("COMMAND is not the one that it was started with");
    }
    follower_.expect(input.total(), submitter.resumed());
    while (true) {
      const bool wants_input = feed(input, submitter);
      // When carrying on, the first confirmation means that the input has proved to be the same.
      if (submitter.stored() && !follower_.has_started()) {
        if (!consumer_) carry_on(submitter.resumed()->counts());
        follower_.start(run_name);
      }
      follower_.step();
      if (follower_.is_done()) return follower_.conclude();
      // The batch stays open, so that the rest of the input can be added in carrying on.
      if (follower_.reached_max_failures() &&
          (!submitter.is_finished() || options_.stops_running_jobs)) {
        drain(options_.stops_running_jobs);
        if (!submitter.is_finished()) console_.say("the rest of the input was not read");
        return exit_code::jobs_failed;
      }
      wait(std::chrono::seconds{1}, wants_input ? input.fd() : -1);
    }
  }

  // Lets the running jobs finish, unless `at_once` or there is a Ctrl-C meanwhile, and prints what
  // is final.
  void drain(bool at_once = false) {
    if (consumer_) consumer_->drain();
    while (consumer_ && !consumer_->exit_code()) {
      std::array items{readable(consumer_->fd()), readable(console_.signals().fd())};
      poll(items, std::chrono::milliseconds{at_once ? 50 : 3'600'000});
      // Again and again, since a SIGINT that overtakes the drain's SIGTERM only drains.
      if (at_once) consumer_->stop_handlers();
      if (console_.signals().next() != SIGINT) continue;
      console_.say("stopping the running jobs");
      at_once = true;
    }
    if (accepted() == 0) return;
    submitter_->wait_until_stored();
    if (!follower_.has_started()) follower_.start(run_name);
    follower_.stop_waiting();
    follower_.run();
    follower_.conclude();
  }

  // None, as long as the input is still being checked against that of an earlier run.
  [[nodiscard]] std::uint64_t accepted() const { return consumer_ ? submitter_->added() : 0; }

 private:
  // A job that was prefetched would start after the one that failed. No job is prefetched from a
  // queue with a limit, even one that it cannot reach.
  void forbid_prefetch() {
    wire::Configure change;
    change.set_queue(run_name);
    change.set_concurrency(limits::slots);
    connection_.call(change);
  }

  void carry_on(wire::Counts earlier) {
    earlier.clear_waiting();
    const bool any_failed = earlier.failed() + earlier.cancelled() != 0;
    const auto* const advice = options_.retry_failed ? "; retrying the failed jobs"
                                                     : "; --retry-failed retries the failed jobs";
    console_.say(fmt::format("carrying on: {} earlier{}", describe_counts(earlier),
                             any_failed ? advice : ""));
    if (options_.retry_failed) retry_failed();
    start_consumer();
  }

  // Only --max-failures cancels a run's jobs, so those go with the failed ones.
  void retry_failed() {
    wire::Select selection;
    selection.set_action(wire::Select::RETRY);
    selection.set_batch(run_name);
    selection.add_states(wire::STATE_FAILED);
    selection.add_states(wire::STATE_CANCELLED);
    client::change_jobs(connection_, std::move(selection));
  }

  void start_consumer() {
    std::vector<std::string> arguments{
        run_name, "--connect", producer_.address().text(), "--grace", "inf", "--log-level", "warn"};
    if (options_.slots != 0)
      arguments.insert(arguments.end(), {"-j", std::to_string(options_.slots)});
    if (options_.literal_braces) arguments.emplace_back("--literal-braces");
    arguments.emplace_back("--");
    arguments.insert(arguments.end(), options_.command.begin(), options_.command.end());
    consumer_.emplace(std::move(arguments));
  }

  // So that a COMMAND which the consumer refuses is not recorded in the store.
  void await_consumer() {
    while (connection_.call(wire::Status{}).status().consumers().empty())
      wait(std::chrono::milliseconds{2});
  }

  void wait(std::chrono::milliseconds timeout, int input_fd = -1) {
    std::vector<int> fds;
    if (consumer_) fds.push_back(consumer_->fd());
    if (input_fd >= 0) fds.push_back(input_fd);
    connection_.wait(timeout, fds);
    producer_.check();
    const auto code = consumer_ ? consumer_->exit_code() : std::nullopt;
    if (code == exit_code::usage) throw UsageError("COMMAND was not run");
    if (code) throw UnavailableError(fmt::format("the consumer ended with exit code {}", *code));
  }

  Console& console_;
  const RunOptions& options_;
  PrivateProducer producer_;
  std::optional<ChildConsumer> consumer_;
  client::Connection connection_;
  std::optional<client::Submitter> submitter_;
  Follower follower_;
};

int run_or_drain(Run& run, JobSource& input, Console& console) {
  try {
    return run.complete(input);
  } catch (const client::Interrupted&) {
    const int signal = console.signals().next().value_or(SIGINT);
    console.say("draining: running jobs may finish; Ctrl-C stops them");
    try {
      run.drain();
    } catch (const OutputClosed&) {
      // Ctrl-C has also ended the rest of the pipeline.
      console.say("stdout was closed");
    }
    return exit_code::interrupted_by(signal);
  } catch (const BadInput& error) {
    console.say(
        fmt::format("{}. {} accepted before it", error.what(), count_of(run.accepted(), "job")));
    run.drain();
    return exit_code::usage;
  }
}

}  // namespace

void add_resume_flags(Command& command, RunOptions& options) {
  command.flag("--data", "DIR", "Keep the run here, or carry on the one that is here",
               into(options.data));
  command
      .flag("--retry-failed", "", "In carrying on, run failed jobs again",
            into(options.retry_failed))
      .needs = "--data";
}

int run(Console& console, RunOptions options, JobSource& input) {
  configure_log("error", "text");
  options.results.wait = true;
  options.results.job_stderr = true;
  auto& submission = options.submission;
  submission.queue = submission.batch.name = run_name;
  submission.batch.resume = true;
  submission.may_reopen = false;
  submission.tag = fingerprint(options.command);
  if (!submission.options.has_attempts()) submission.options.set_attempts(1);

  std::optional<PrivateFolder> scratch;
  if (options.data.empty()) {
    options.data = scratch.emplace(temporary_root(), "drainq-run-").path();
  } else {
    PrivateFolder::keep(options.data);
  }
  const std::filesystem::path data = options.data;
  if (std::error_code unreadable; exists(data / producer::sqlite_file_name, unreadable)) {
    free_abandoned_jobs(console, data);
  }

  Run run{console, options, data};
  const auto offer_to_carry_on = [&] {
    if (run.accepted() == 0) return;
    if (scratch) scratch->keep();
    console.say(fmt::format("to carry on, give the same input and COMMAND again with --data {}",
                            printable(options.data)));
  };
  try {
    const int code = run_or_drain(run, input, console);
    if (code > exit_code::jobs_failed) offer_to_carry_on();
    return code;
  } catch (const client::InputChanged& error) {
    throw UsageError(fmt::format(
        "cannot carry on the run in {}: {}. No job was run; to start afresh, use another --data",
        printable(options.data), error.what()));
  } catch (const OutputClosed&) {
    throw;
  } catch (const Error&) {
    offer_to_carry_on();
    throw;
  }
}

}  // namespace drainq::cli
