#include <spdlog/fmt/fmt.h>
#include <sysexits.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "common/limits.h"
#include "common/log.h"
#include "common/os/descriptor.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "consumer/core/stderr_tail.h"
#include "consumer/handlers/checkpoint_file.h"
#include "consumer/handlers/child.h"
#include "consumer/handlers/cleanup_process.h"
#include "consumer/handlers/handler.h"
#include "consumer/handlers/labels.h"
#include "consumer/handlers/program.h"
#include "consumer/handlers/step_server.h"

namespace drainq::consumer {
namespace {

constexpr std::chrono::milliseconds checkpoint_interval{500};

const Wakeup& command_wakeup() {
  thread_local const Wakeup wakeup;
  return wakeup;
}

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
  code ? run.set_exit_code(*code) : run.set_cut_short(true);
  return run;
}

// "30s", or "30s tenant".
wire::Run judge_snooze(std::string_view text) {
  text = trim(text);
  const std::size_t space = text.find_last_of(" \t");
  const std::string_view last = text.substr(space + 1);
  const bool scoped =
      space != std::string_view::npos && (last == "job" || last == "tenant" || last == "queue");
  return scoped ? snoozed(text.substr(0, space), last) : snoozed(text, "job");
}

std::vector<std::string> job_variables(const Job& job, std::string_view queue,
                                       const CheckpointFile& checkpoint) {
  std::vector variables{fmt::format("DRAINQ_JOB_ID={}", job.id),
                        fmt::format("DRAINQ_QUEUE={}", queue),
                        fmt::format("DRAINQ_ATTEMPT={}", job.attempt),
                        fmt::format("DRAINQ_LEASE={}", raw(job.lease)),
                        fmt::format("DRAINQ_CHECKPOINT={}", checkpoint.path()),
                        "DRAINQ_SNOOZE=" + checkpoint.snooze_path()};
  add_label_variables(variables, job);
  return variables;
}

class CommandHandler final : public BlockingHandler {
 public:
  CommandHandler(const HandlerSetup& setup, Program program, const CleanupProcess& cleanup,
                 std::span<CleanupProcess::Entry> entries, std::shared_ptr<StepServer> steps)
      : setup_(setup),
        program_(std::move(program)),
        cleanup_(cleanup),
        entries_(entries),
        steps_(std::move(steps)) {
    program_.environment.push_back("DRAINQ_STEPS=" + steps_->name());
  }

  wire::Run run(std::size_t slot, Job& job, const std::stop_token& stop) override {
    const bool as_argument = program_.takes_payload_as_argument();
    if (as_argument && job.payload.find('\0') != std::string::npos) {
      return unfit_for_an_argument("contains a NUL byte");
    }
    bool started = false;
    try {
      program_.check_script();
      const std::filesystem::path folder = cleanup_.slot_folder(slot);
      CheckpointFile checkpoint{folder, job};
      command_wakeup();  // If there is no descriptor for it, the job has not started.
      Child child{program_, as_argument ? &job.payload : nullptr,
                  job_variables(job, setup_.queues[job.queue], checkpoint), entries_[slot]};
      started = true;
      if (!as_argument) child.feed(job.payload, true);
      wire::Run run = supervise(slot, child, checkpoint, stop);
      // What `env` on a #! line exits with if it cannot run the interpreter.
      if (run.exit_code() == 126 || run.exit_code() == 127) program_.check_files();
      started_one_ = true;
      return run;
    } catch (const UsageError& error) {
      wire::Run run = break_down(error.what());
      if (started) run.set_end(wire::Run::INTERRUPTED);
      return run;
    } catch (const std::system_error& error) {
      if (as_argument && error.code() == std::errc::argument_list_too_long) {
        return unfit_for_an_argument(fmt::format("is too long ({} bytes)", job.payload.size()));
      }
      return started ? ended(wire::Run::FAILED, error.what()) : break_down(error.what());
    }
  }

 private:
  wire::Run supervise(std::size_t slot, Child& child, CheckpointFile& checkpoint,
                      const std::stop_token& stop) {
    const Wakeup& wakeup = command_wakeup();
    const std::stop_callback on_stop{stop, [&wakeup] { wakeup.notify(); }};

    std::string output;
    StderrTail errors;
    std::optional<wire::Run> forced_end;  // Set when a limit is passed.
    bool suspended = false;
    auto next_look = Child::Clock::now() + checkpoint_interval;
    for (bool exited = false, over = false; !over && !forced_end;) {
      const Child::Events events = exited ? child.linger() : child.wait(wakeup, next_look);
      over = exited && events.ended;
      exited = exited || events.ended;
      if (events.output) child.read_output(output);
      if (output.size() > limits::output_bytes) forced_end = output_too_large();
      if (events.errors) {
        std::string chunk;
        child.read_errors(chunk);
        errors.append(chunk);
        setup_.host.core()->work().note_stderr(slot, chunk);
      }
      if (const auto now = Child::Clock::now(); over || now >= next_look) {
        next_look = now + checkpoint_interval;
        auto content = checkpoint.read_if_changed();
        if (content && content->size() > limits::checkpoint_bytes) {
          forced_end = checkpoint_too_large();
        } else if (content) {
          setup_.host.core()->work().checkpoint(slot, std::move(*content));
        }
      }
      if (exited || !stop.stop_requested() || child.terminating()) continue;
      suspended = setup_.host.core()->work().stop_cause(slot, false) == StopCause::suspension;
      suspended ? child.kill() : child.terminate();
    }

    if (suspended) forced_end = ended(wire::Run::SUSPENDED);
    // Once it has been asked to stop, even exit status 0 does not say that the work is complete.
    if (!forced_end && !child.terminating() && child.exit_code()) {
      if (const auto text = checkpoint.read_snooze()) forced_end = judge_snooze(*text);
    }
    wire::Run run = forced_end            ? std::move(*forced_end)
                    : child.terminating() ? ended(wire::Run::INTERRUPTED)
                                          : judge_exit(child, std::move(output), errors);
    if (run.has_exit_code() && setup_.host.core()->steps().final_status(slot) == run.exit_code()) {
      run.set_end(wire::Run::FAILED_FOR_GOOD);
    }
    if (run.end() == wire::Run::SUCCEEDED) {
      child.spare_group();
    } else {
      checkpoint.expect_litter();
    }
    return run;
  }

  wire::Run break_down(std::string_view cause) {
    const std::scoped_lock lock{mutex_};
    if (!std::exchange(broken_, true)) {
      if (started_one_.exchange(false)) backoff_.reset();
      const std::chrono::milliseconds delay = backoff_.lengthen();
      setup_.host.core()->set_capacity(setup_.handler, 0);
      tell_trouble(cause, delay);
      mender_ = std::jthread{[this, delay](const std::stop_token& stop) { mend(delay, stop); }};
    }
    return ended(wire::Run::HANDED_BACK);
  }

  void tell_trouble(std::string_view cause, std::chrono::milliseconds delay) {
    const std::string trouble =
        fmt::format("the handler of {} cannot start: {}", setup_.name(), cause);
    setup_.host.core()->set_trouble(setup_.handler, trouble);
    log().warn("{}; its jobs wait, and it is tried again in {}",
               printable(trouble, limits::error_bytes), format_duration(delay));
  }

  void mend(std::chrono::milliseconds delay, const std::stop_token& stop) {
    while (Backoff::pause(delay, stop)) {
      const std::scoped_lock lock{mutex_};
      try {
        program_.check_files();
        std::ignore = cleanup_.slot_folder(0);
      } catch (const std::exception& error) {
        delay = backoff_.lengthen();
        tell_trouble(error.what(), delay);
        continue;
      }
      broken_ = false;
      setup_.host.core()->set_trouble(setup_.handler, {});
      return setup_.host.core()->set_capacity(setup_.handler, setup_.slots);
    }
  }

  HandlerSetup setup_;
  Program program_;
  const CleanupProcess& cleanup_;
  std::span<CleanupProcess::Entry> entries_;
  std::shared_ptr<StepServer> steps_;

  std::atomic<bool> started_one_ = false;  // Since the last breakdown.
  std::mutex mutex_;                       // Guards the rest.
  bool broken_ = false;
  Backoff backoff_;
  std::jthread mender_;
};

}  // namespace

std::unique_ptr<Handler> make_command_handler(const HandlerSetup& setup, Program program,
                                              const CleanupProcess& cleanup,
                                              std::span<CleanupProcess::Entry> entries,
                                              std::shared_ptr<StepServer> steps) {
  return std::make_unique<CommandHandler>(setup, std::move(program), cleanup, entries,
                                          std::move(steps));
}

}  // namespace drainq::consumer
