#include "consumer/handlers/handler.h"

#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"
#include "drainq/error.h"

namespace drainq::consumer {

std::string name_queues(std::span<const std::string> queues) {
  constexpr std::size_t named = 5;
  if (queues.size() <= named) return fmt::format("{}", fmt::join(queues, ", "));
  return fmt::format("{} and {} more", fmt::join(queues.first(named), ", "), queues.size() - named);
}

std::chrono::milliseconds Backoff::lengthen() {
  constexpr std::chrono::milliseconds shortest{100};
  constexpr std::chrono::milliseconds longest{10'000};
  delay_ = std::clamp(2 * delay_, shortest, longest);
  return delay_;
}

bool Backoff::pause(std::chrono::milliseconds delay, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_for(lock, stop, delay, [] { return false; });
  return !stop.stop_requested();
}

wire::Run succeeded(std::string output) {
  if (output.size() > limits::output_bytes) return output_too_large();
  wire::Run run = ended(wire::Run::SUCCEEDED);
  run.set_output(std::move(output));
  return run;
}

wire::Run snoozed(std::string_view duration, std::string_view scope) {
  constexpr std::array<std::string_view, 3> scopes{"job", "tenant",
                                                   "queue"};  // As they are numbered.
  try {
    const auto* const found = std::ranges::find(scopes, scope);
    if (found == scopes.end()) {
      throw UsageError{fmt::format("its scope is job, tenant or queue, not '{}'",
                                   printable(scope, limits::name_bytes))};
    }
    const std::chrono::milliseconds time = parse_duration(duration);
    wire::Run run = ended(wire::Run::SNOOZED);
    run.set_snooze_ms(time.count());
    run.set_snooze_scope(static_cast<wire::Run::Scope>(found - scopes.begin()));
    return run;
  } catch (const UsageError& error) {
    return ended(wire::Run::FAILED, fmt::format("cannot snooze: {}", error.what()));
  }
}

wire::Run output_too_large() {
  return ended(wire::Run::FAILED_FOR_GOOD,
               fmt::format("the output is over the limit of {} MiB: write it to a file and return "
                           "the file's name",
                           limits::output_bytes / limits::mib));
}

wire::Run checkpoint_too_large() {
  return ended(wire::Run::FAILED, fmt::format("the checkpoint is over the limit of {} MiB",
                                              limits::checkpoint_bytes / limits::mib));
}

}  // namespace drainq::consumer
