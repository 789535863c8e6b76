#include "consumer/handlers/command.h"

#include <spdlog/fmt/fmt.h>
#include <sysexits.h>

#include <array>
#include <chrono>
#include <optional>
#include <system_error>
#include <utility>

#include "common/limits.h"
#include "common/os/descriptor.h"
#include "consumer/handlers/checkpoint_file.h"
#include "consumer/handlers/child.h"
#include "consumer/handlers/stderr_tail.h"

namespace drainq::consumer {
namespace {

constexpr std::chrono::milliseconds checkpoint_interval{500};

wire::Run unfit_for_an_argument(std::string_view why) {
  return ended(wire::Run::FAILED_FOR_GOOD,
               fmt::format("the payload {}, so it cannot be an argument: leave out {{}} and read "
                           "it from stdin",
                           why));
}

wire::Run judge_exit(const Child& child, std::string output, const StderrTail& errors) {
  const std::optional<int> code = child.exit_code();
  if (code == 0) return succeeded(std::move(output));
  wire::Run run = ended(code == EX_DATAERR ? wire::Run::FAILED_FOR_GOOD : wire::Run::FAILED,
                        errors.explain(child.describe_end()));
  run.set_output(std::move(output));
  if (code) run.set_exit_code(*code);
  return run;
}

}  // namespace

CommandHandler::CommandHandler(Post post, Program program, Guardian& guardian)
    : post_(std::move(post)),
      program_(std::move(program)),
      entries_(guardian.reserve(post_.slots)),
      guardian_(guardian) {}

wire::Run CommandHandler::run(std::size_t slot, Job& job, const std::stop_token& stop) {
  const bool as_argument = program_.takes_payload_as_argument();
  if (as_argument && job.payload.find('\0') != std::string::npos) {
    return unfit_for_an_argument("contains a NUL byte");
  }
  try {
    return supervise(slot, job, stop);
  } catch (const std::system_error& error) {
    if (as_argument && error.code() == std::errc::argument_list_too_long) {
      return unfit_for_an_argument(fmt::format("is too long ({} bytes)", job.payload.size()));
    }
    return ended(wire::Run::FAILED, error.what());
  }
}

wire::Run CommandHandler::supervise(std::size_t slot, Job& job, const std::stop_token& stop) {
  const std::filesystem::path folder = guardian_.slot_folder(slot);
  CheckpointFile checkpoint{folder, job};
  const std::array variables{
      fmt::format("DRAINQ_JOB_ID={}", job.id), fmt::format("DRAINQ_QUEUE={}", post_.queue_name),
      fmt::format("DRAINQ_ATTEMPT={}", job.attempt), fmt::format("DRAINQ_LEASE={}", raw(job.lease)),
      fmt::format("DRAINQ_CHECKPOINT={}", checkpoint.path())};
  thread_local const Wakeup wakeup;
  const std::stop_callback on_stop{stop, [&stopped = wakeup] { stopped.notify(); }};

  const bool as_argument = program_.takes_payload_as_argument();
  Child child{program_, as_argument ? &job.payload : nullptr, variables, entries_[slot]};
  if (!as_argument) child.feed(job.payload, true);

  std::string output;
  StderrTail errors;
  std::optional<wire::Run> verdict;  // Set when a limit is passed.
  auto next_look = Child::Clock::now() + checkpoint_interval;
  for (bool exited = false, over = false; !over && !verdict;) {
    const Child::Events events = exited ? child.linger() : child.wait(wakeup, next_look);
    over = exited && events.ended;
    exited = exited || events.ended;
    if (events.output) child.output().read_into(output);
    if (output.size() > limits::output_bytes) verdict = output_too_large();
    if (events.errors) {
      std::string chunk;
      child.errors().read_into(chunk);
      errors.append(chunk);
    }
    if (const auto now = Child::Clock::now(); over || now >= next_look) {
      next_look = now + checkpoint_interval;
      auto content = checkpoint.read_if_changed();
      if (content && content->size() > limits::checkpoint_bytes) {
        verdict = checkpoint_too_large();
      } else if (content) {
        post_.host.checkpoint(slot, std::move(*content));
      }
    }
    if (!exited && stop.stop_requested()) child.terminate();
  }

  // Once it has been asked to stop, even exit status 0 does not say that the work is complete.
  wire::Run run = verdict               ? std::move(*verdict)
                  : child.terminating() ? ended(wire::Run::INTERRUPTED)
                                        : judge_exit(child, std::move(output), errors);
  errors.move_to(run);
  if (run.end() == wire::Run::SUCCEEDED) {
    child.spare_group();
  } else {
    checkpoint.expect_litter();
  }
  return run;
}

}  // namespace drainq::consumer
