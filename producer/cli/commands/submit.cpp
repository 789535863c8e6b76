#include <spdlog/fmt/fmt.h>

#include <array>
#include <chrono>
#include <span>
#include <utility>

#include "common/exit_code.h"
#include "common/text/text.h"
#include "producer/cli/commands/command.h"
#include "producer/cli/commands/job_flags.h"
#include "producer/cli/steps/step_link.h"
#include "producer/client/operations.h"

namespace drainq::cli {
namespace {

// The producer keeps an open batch for a day after it last heard from its submitter.
constexpr std::chrono::minutes refresh_interval{10};

void print_receipt(Console& console, const client::Submitter& submitter) {
  const auto receipt = submitter.receipt();
  if (!console.json()) return console.print(receipt.batch);
  console.out() += fmt::format(R"({{"batch":"{}","accepted":{},"duplicates":{})", receipt.batch,
                               receipt.accepted, receipt.duplicates);
  if (submitter.added() == 1) console.out() += fmt::format(R"(,"id":{})", receipt.id);
  if (const auto& before = submitter.resumed()) {
    console.out() += fmt::format(R"(,"resumed_from":{})", before->consumed());
  }
  console.out() += "}\n";
}

void tell_surprises(Console& console, const client::Submitter& submitter) {
  const auto receipt = submitter.receipt();
  if (submitter.added() == 0) {
    console.say("the input has no jobs");
  } else if (submitter.debounces() && receipt.duplicates != 0) {
    console.say(
        submitter.added() == 1
            ? fmt::format("job {} was waiting with that debounce key, and now has this payload",
                          receipt.id)
            : fmt::format("{} debounced, or had an idempotency key that is in use",
                          count_of(receipt.duplicates, "input") +
                              (receipt.duplicates == 1 ? " was" : " were")));
  } else if (submitter.added() == 1 && receipt.duplicates == 1) {
    console.say(fmt::format("job {} has that idempotency key; nothing was added", receipt.id));
  } else if (receipt.duplicates != 0) {
    console.say(fmt::format("added no job for {}; each stands for the job that has its key",
                            count_of(receipt.duplicates, "duplicate")));
  }
}

// A person may have started a consumer a moment ago, so it gets a second to arrive before it is
// missed. Not if earlier jobs wait too, or a loop would be held up at every turn.
wire::Blocker blocker_after_a_moment(client::Connection& connection,
                                     const client::Submitter& submitter) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{1};
  wire::Status request;
  request.set_batch(submitter.batch());
  try {
    for (auto call = connection.send(request); std::chrono::steady_clock::now() < deadline;) {
      const auto reply = call.reply();
      connection.wait(std::chrono::milliseconds{20});
      if (!reply) continue;
      for (const auto& queue : reply->status().queues()) {
        if (queue.blocked_by() != wire::BLOCKER_NO_CONSUMER ||
            queue.counts().waiting() > submitter.added()) {
          return queue.blocked_by();
        }
      }
      call.repeat();
    }
  } catch (const UnavailableError&) {
    return wire::BLOCKER_NO_CONSUMER;  // As far as is known, and no reason to fail.
  } catch (const client::NotFound&) {
    return wire::BLOCKER_NONE;  // It has run and expired already.
  }
  return wire::BLOCKER_NO_CONSUMER;
}

// Until the batch is stored. With --wait, results are printed meanwhile.
void store_batch(client::Connection& connection, Input& input, client::Submitter& submitter,
                 Follower& follower, const SubmitOptions& options, bool on_terminal) {
  const bool single = !options.submission.options.idempotency_key().empty();
  auto refreshed = std::chrono::steady_clock::now();
  bool told_unserved = false;
  while (true) {
    const bool wants_input = feed(input, submitter, single);
    const bool unserved =
        submitter.stored() && !submitter.stored()->served() && submitter.receipt().accepted != 0;
    if (unserved && !options.results.wait && !std::exchange(told_unserved, true)) {
      follower.explain(
          on_terminal ? blocker_after_a_moment(connection, submitter) : wire::BLOCKER_NO_CONSUMER,
          options.submission.queue);
      continue;  // Confirmations may have come meanwhile.
    }
    const bool has_results = submitter.stored() && submitter.stored()->consumed() != 0 &&
                             submitter.receipt().batch == submitter.batch();
    if (has_results && options.results.wait && !follower.has_started()) {
      follower.start(submitter.batch());
    }
    if (submitter.is_done()) return;
    follower.step();
    if (const auto now = std::chrono::steady_clock::now(); now - refreshed > refresh_interval) {
      submitter.refresh();
      refreshed = now;
    }
    try {
      const std::array fds{input.fd()};
      connection.wait(std::chrono::seconds{1}, std::span{fds}.first(wants_input ? 1 : 0));
    } catch (const UnavailableError&) {
      // A quiet pipe outlasts any absence of the producer: only a refresh is waiting for it.
      const bool all_stored =
          submitter.stored() && submitter.stored()->consumed() == submitter.added();
      if (!all_stored || submitter.is_finished() || options.results.wait) throw;
    }
  }
}

bool is_open_and_awaited(client::Connection& connection, client::Submitter& submitter) {
  if (!submitter.stored() && !submitter.resumed()) return false;
  submitter.flush();
  submitter.wait_until_stored();
  const auto& stored = submitter.stored();
  if (!stored || stored->sealed()) return false;
  try {
    return !connection.call(client::job_lookup(stored->id())).job().dependents().first().empty();
  } catch (const client::NotFound&) {
    return false;
  }
}

std::string jobs_accepted(const client::Submitter& submitter) {
  const std::uint64_t accepted = submitter.receipt().accepted;
  return count_of(accepted, "job") + (accepted == 1 ? " was accepted" : " were accepted");
}

// Seals what came before the bad line, so that it can be waited for; --resume can still add to it.
// Not if jobs wait for the batch: they would take a part of it for the whole.
[[noreturn]] void keep_what_came_before(const BadInput& error, const JobSource& input,
                                        client::Connection& connection,
                                        client::Submitter& submitter) {
  if (submitter.added() == 0 || submitter.is_checking()) {
    throw UsageError(fmt::format("{}. 0 jobs were accepted", error.what()));
  }
  bool stays_open = false;
  try {
    stays_open = is_open_and_awaited(connection, submitter);
    if (!stays_open) submitter.finish();
    submitter.wait_until_stored();
  } catch (const client::LineRefused& earlier) {
    keep_what_came_before(input.bad(earlier.what()), input, connection, submitter);
  }
  throw UsageError(fmt::format(
      "{0}. {1} before it, in batch {2}{3}; to add the rest, submit the mended input with "
      "--batch {2} --resume",
      error.what(), jobs_accepted(submitter), submitter.batch(),
      stays_open ? ", which stays open since other jobs wait for it" : ""));
}

void tell_how_to_carry_on(Console& console, const client::Submitter& submitter) {
  const auto receipt = submitter.receipt();
  if (submitter.is_done()) {
    console.say(fmt::format("every job is stored; to resume waiting: drainq results {} --wait",
                            receipt.batch));
  } else if (submitter.added() != 0) {
    console.say(fmt::format(
        "{} confirmed so far; to store the rest and nothing twice, repeat the command with "
        "--batch {} --resume",
        count_of(receipt.accepted, "job"), submitter.batch()));
  }
}

struct SubmitFlags : SubmitOptions {
  std::string step;
  std::optional<std::chrono::milliseconds> timeout;
};

// What it prints is the same in every run of the parent.
int submit_children(client::Connection& connection, Console& console, SubmitFlags& options) {
  wire::Step step;
  step.set_name(options.step);
  step.set_kind(wire::Step::SUBMIT);
  wire::Step wait;
  wait.set_name(options.step + " (wait)");
  wait.set_kind(wire::Step::CHILDREN);
  check_step_name("step", wait.name());
  if (options.timeout && !options.results.wait) throw UsageError("--timeout needs --wait");
  StepLink link;
  step = link.begin(step).step();
  if (step.status() == wire::Step::RUNNING) {
    SubmitOptions quietly = options;
    quietly.results = {};
    quietly.submission.batch.parent = link.parent(step);
    Input input{options.input, console};
    client::Submitter submitter{connection, quietly.submission};
    Follower follower{connection, console, {}};
    store_batch(connection, input, submitter, follower, quietly, false);
    if (submitter.stored()->consumed() == 1) step.set_job(submitter.receipt().id);
    step.set_status(wire::Step::DONE);
    link.call(wire::StepCall::DROP, step);
  }
  if (!options.results.wait) {
    const std::string id = step.job() != 0 ? fmt::format(R"(,"id":{})", step.job()) : "";
    console.print(console.json() ? fmt::format(R"({{"batch":"{}"{}}})", step.batch(), id)
                                 : step.batch());
    return exit_code::done;
  }
  wait.set_batch(step.batch());
  if (link.begin(wait, options.timeout).step().status() == wire::Step::TIMED_OUT) {
    console.say(
        fmt::format("the children of {} have not ended in time", describe_step(step.name())));
    return link.fail_with(exit_code::timed_out);
  }
  Follower follower{connection, console, options.results};
  follower.start(step.batch());
  follower.run();
  const int status = follower.conclude();
  return status == exit_code::done ? status : link.fail_with(status);
}

int submit(client::Connection& connection, Console& console, SubmitFlags& options) {
  options.combine();
  check_name("queue", options.submission.queue);
  if (!options.step.empty()) return submit_children(connection, console, options);
  Input input{options.input, console};
  client::Submission submission = options.submission;
  submission.lone = options.input.payloads.size() == 1 ||
                    options.input.format == format::InputFormat::whole ||
                    !submission.options.idempotency_key().empty();
  client::Submitter submitter{connection, std::move(submission)};
  Follower follower{connection, console, options.results};
  follower.expect(input.total(), submitter.resumed());
  try {
    try {
      store_batch(connection, input, submitter, follower, options, console.is_terminal());
    } catch (const BadInput& error) {
      keep_what_came_before(error, input, connection, submitter);
    } catch (const client::InputChanged&) {
      throw;
    } catch (const UsageError& error) {
      if (!submitter.stored() || submitter.is_done()) throw;
      throw UsageError(fmt::format("{}. {} before that, in batch {}", error.what(),
                                   jobs_accepted(submitter), submitter.batch()));
    }
    tell_surprises(console, submitter);
    if (!options.results.wait) {
      print_receipt(console, submitter);
      return exit_code::done;
    }
    if (submitter.receipt().batch != submitter.batch()) {
      // A lone duplicate, which has no batch of its own.
      Follower of_holder{connection, console, options.results};
      of_holder.follow_job(submitter.receipt().id);
      return of_holder.conclude();
    }
    if (!follower.has_started()) return exit_code::done;
    follower.run();
    return follower.conclude();
  } catch (const client::InputChanged& error) {
    throw UsageError(fmt::format(
        "{}; nothing was added. Resume with the same input, or use a new batch", error.what()));
  } catch (const OutputClosed&) {
    if (!submitter.is_done()) tell_how_to_carry_on(console, submitter);
    throw;
  } catch (const UsageError&) {
    throw;
  } catch (const client::Rejected&) {
    // The same command would be rejected again, and there may be nothing to resume.
    if (submitter.stored()) tell_how_to_carry_on(console, submitter);
    throw;
  } catch (const Error&) {
    tell_how_to_carry_on(console, submitter);
    throw;
  }
}

}  // namespace

Command submit_command() {
  Command command{
      "submit",
      "Store jobs, and print the name of their batch or wait for their results",
      {"drainq submit thumbs cat.jpg dog.jpg",
       "drainq submit thumbs --lines photos.txt --batch photos --resume --wait",
       R"(drainq submit mail --delay 1h --idempotency-key order-17 '{"to":"a@example.com"}')"}};
  SubmitFlags& options = command.talks(submit);
  // Children go to the producer of their parent.
  command.action = [&options, act = command.action](Invocation given) {
    if (!options.step.empty() && given.connect.empty()) given.connect = variable("DRAINQ_PRODUCER");
    return act(given);
  };
  client::BatchOptions& batch = options.submission.batch;
  command.operand("QUEUE", "The queue", into(options.submission.queue));
  command.operands("PAYLOAD", "A job each. With none and no file, the lines of stdin",
                   options.input.payloads);
  command.flag("--batch", "NAME", "Name the batch [at random]", into(batch.name));
  command.flag("--resume", "", "Add only what the batch lacks", into(batch.resume)).needs =
      "--batch";
  command.flag("--wait", "", "Print the results", into(options.results.wait));
  add_results_flags(command, options.results, "--wait");
  command
      .flag("--step", "NAME", "In a job's script: submit these once, as its children",
            into(options.step))
      .excludes = {"--batch"};
  command
      .flag("--timeout", "DURATION", "With --step and --wait: exit with 4 after this long",
            into(options.timeout))
      .needs = "--step";
  options.add_flags(command, false);
  return command;
}

}  // namespace drainq::cli
