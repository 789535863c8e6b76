// A consumer that fails every job, for one of three causes, with the job's id in the error. Of each
// ten ids, six have the first cause, three the second and one the third.

#include <drainq/consumer.h>
#include <spdlog/fmt/fmt.h>

#include <string>

#include "common/log.h"
#include "tests/bench/drivers/driver.h"

namespace drainq::bench {
namespace {

void drive(const Arguments& arguments) {
  require(arguments.size() == 2, "usage: ADDRESS QUEUE");
  configure_log("warn", "text");
  Consumer consumer{{.connect = arguments[0], .slots = 1}};
  consumer.handle(arguments[1], [](const std::string& /*payload*/, JobContext& job) -> std::string {
    const auto digit = job.id() % 10;
    throw PermanentFailure{digit < 6   ? fmt::format("no user {}", job.id())
                           : digit < 9 ? fmt::format("cannot read /in/{}.jpg", job.id())
                                       : fmt::format("timed out after {}ms", job.id())};
  });
  require(consumer.run() == 0, "the consumer did not drain cleanly");
}

}  // namespace
}  // namespace drainq::bench

int main(int argc, char** argv) {
  return drainq::bench::run_driver(argc, argv, drainq::bench::drive);
}
