// A consumer whose handler sleeps for 10 ms and returns the payload. Once it has drained, it prints
// the start and the end of each run, on the clock that all processes of the machine share.

#include <drainq/consumer.h>
#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/bench/drivers/driver.h"

namespace drainq::bench {
namespace {

void drive(const Arguments& arguments) {
  require(arguments.size() == 3, "usage: ADDRESS QUEUE SLOTS");
  std::mutex mutex;
  std::vector<std::pair<Clock::time_point, Clock::time_point>> runs;

  Consumer consumer{
      {.connect = arguments[0], .slots = static_cast<unsigned>(std::stoul(arguments[2]))}};
  consumer.handle(arguments[1], [&](std::string payload, JobContext&) {
    const auto start = Clock::now();
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
    const auto end = Clock::now();
    const std::scoped_lock lock(mutex);
    runs.emplace_back(start, end);
    return payload;
  });
  require(consumer.run() == 0, "the consumer did not drain cleanly");

  for (const auto& [start, end] : runs) {
    fmt::print("{} {}\n", seconds(start.time_since_epoch()), seconds(end.time_since_epoch()));
  }
}

}  // namespace
}  // namespace drainq::bench

int main(int argc, char** argv) {
  return drainq::bench::run_driver(argc, argv, drainq::bench::drive);
}
