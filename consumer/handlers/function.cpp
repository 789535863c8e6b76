#include <algorithm>
#include <exception>
#include <utility>

#include "common/job_option_table.h"
#include "common/limits.h"
#include "consumer/handlers/function_steps.h"
#include "consumer/handlers/handler.h"
#include "drainq/consumer.h"

namespace drainq::consumer {
namespace {

class FunctionContext final : public FunctionSteps {
 public:
  FunctionContext(const HandlerSetup& setup, std::size_t slot, const Job& job,
                  const std::stop_token& stop)
      : FunctionSteps(setup.host, slot), setup_(setup), slot_(slot), job_(job), stop_(stop) {}

  [[nodiscard]] std::uint64_t id() const override { return job_.id; }
  [[nodiscard]] std::string_view queue() const override { return setup_.queues[job_.queue]; }
  [[nodiscard]] std::uint32_t attempt() const override { return job_.attempt; }
  [[nodiscard]] std::uint64_t lease() const override { return raw(job_.lease); }
  [[nodiscard]] std::string_view batch() const override { return job_.labels->batch(); }
  [[nodiscard]] std::uint32_t max_attempts() const override { return job_.labels->max_attempts(); }
  [[nodiscard]] std::optional<std::chrono::system_clock::time_point> scheduled_at() const override {
    if (job_.labels->scheduled_at() == 0) return std::nullopt;
    return std::chrono::system_clock::time_point{
        std::chrono::milliseconds{job_.labels->scheduled_at()}};
  }
  [[nodiscard]] std::chrono::system_clock::time_point submitted_at() const override {
    return std::chrono::system_clock::time_point{
        std::chrono::milliseconds{job_.labels->submitted_at()}};
  }
  [[nodiscard]] std::map<std::string, std::string> headers() const override {
    std::map<std::string, std::string> headers;
    for (const wire::Header& each : job_.labels->headers()) headers[each.name()] = each.value();
    return headers;
  }
  [[nodiscard]] std::filesystem::path results_file() const override { return job_.results_file; }
  [[nodiscard]] std::stop_token stop_token() const override { return stop_; }
  [[nodiscard]] const std::optional<std::string>& checkpoint() const override {
    return job_.checkpoint;
  }

  void save_checkpoint(std::string checkpoint) override {
    if (checkpoint.size() > limits::checkpoint_bytes) throw Error(checkpoint_too_large().error());
    setup_.host.core()->work().checkpoint(slot_, std::move(checkpoint));
  }

  void progress(std::string text) override {
    setup_.host.core()->work().progress(slot_, std::move(text));
  }

 private:
  [[nodiscard]] Option option(std::string_view name) const override {
    const auto row = std::ranges::find(leased_job_options, name, &JobOption::name);
    if (row == leased_job_options.end()) return {};
    const JobOption::Value value = row->in_lease.get(*job_.labels);
    return {value.text, value.number};
  }

  const HandlerSetup& setup_;
  std::size_t slot_;
  const Job& job_;
  const std::stop_token& stop_;
};

wire::Run call_guarded(const HandlerFunction& function, std::string payload, JobContext& context) {
  try {
    return succeeded(function(std::move(payload), context));
  } catch (const Snooze& snooze) {
    wire::Run run = ended(wire::Run::SNOOZED);
    run.set_snooze_ms(std::max<std::int64_t>(snooze.time.count(), 0));
    run.set_snooze_scope(static_cast<wire::Run::Scope>(snooze.scope));
    return run;
  } catch (const Suspended&) {
    return ended(wire::Run::SUSPENDED);
  } catch (const PermanentFailure& failure) {
    return ended(wire::Run::FAILED_FOR_GOOD, failure.what());
  } catch (const std::exception& failure) {
    return ended(wire::Run::FAILED, failure.what());
  } catch (...) {
    return ended(wire::Run::FAILED, "the handler threw something that is not a std::exception");
  }
}

class FunctionHandler final : public BlockingHandler {
 public:
  FunctionHandler(const HandlerSetup& setup, HandlerFunction function)
      : setup_(setup), function_(std::move(function)) {}

  wire::Run run(std::size_t slot, Job& job, const std::stop_token& stop) override {
    FunctionContext context{setup_, slot, job, stop};
    wire::Run run = call_guarded(function_, std::move(job.payload), context);
    if (stop.stop_requested()) run = ended(wire::Run::INTERRUPTED);
    return run;
  }

 private:
  HandlerSetup setup_;
  HandlerFunction function_;
};

}  // namespace

std::unique_ptr<Handler> make_function_handler(const HandlerSetup& setup,
                                               HandlerFunction function) {
  return std::make_unique<FunctionHandler>(setup, std::move(function));
}

}  // namespace drainq::consumer
