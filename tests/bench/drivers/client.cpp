// Sends jobs one at a time through drainq::client.

#include <drainq/client.h>
#include <spdlog/fmt/fmt.h>

#include <cstddef>
#include <cstdint>
#include <future>
#include <string>
#include <vector>

#include "tests/bench/drivers/driver.h"

namespace drainq::bench {
namespace {

// Prints the time until every job is stored, and then their ids. Each submitter waits for one job
// before it sends the next. The payloads are random, so their starts serve as random keys.
void submit_singly(const client::ClientOptions& options, const std::string& queue,
                   const std::vector<std::string>& payloads, std::size_t submitters) {
  constexpr std::size_t key_bytes = 16;
  std::vector<std::uint64_t> ids(payloads.size());
  std::vector<std::future<void>> threads;
  threads.reserve(submitters);
  const auto started = Clock::now();
  for (std::size_t first = 0; first < submitters; ++first) {
    threads.push_back(std::async(std::launch::async, [&, first] {
      client::Client client(options);
      for (auto index = first; index < ids.size(); index += submitters) {
        const auto& payload = payloads[index];
        ids[index] =
            client.submit(queue, payload, {.idempotency_key = payload.substr(0, key_bytes)}).id;
      }
    }));
  }
  for (auto& thread : threads) thread.get();
  fmt::print("{}\n", seconds(Clock::now() - started));
  for (const auto id : ids) fmt::print("{}\n", id);
}

void drive(const Arguments& arguments) {
  const bool submit = arguments.size() == 5 && arguments[0] == "submit";
  require(submit || (arguments.size() == 4 && arguments[0] == "round-trip"),
          "usage: submit ADDRESS QUEUE FILE SUBMITTERS | round-trip ADDRESS QUEUE FILE");
  const client::ClientOptions options{.connect = arguments[1]};
  const auto& queue = arguments[2];
  const auto payloads = read_payloads(arguments[3]);
  if (submit) {
    submit_singly(options, queue, payloads, std::stoul(arguments[4]));
    return;
  }
  client::Client client(options);
  time_round_trips(payloads,
                   [&](const std::string& payload) { return client.call(queue, payload).output; });
}

}  // namespace
}  // namespace drainq::bench

int main(int argc, char** argv) {
  return drainq::bench::run_driver(argc, argv, drainq::bench::drive);
}
