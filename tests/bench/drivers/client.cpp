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

// Prints the time until every job is stored. Each submitter waits for one before it sends the next.
void submit_singly(const client::ClientOptions& options, const std::string& queue,
                   const std::vector<std::string>& payloads, std::size_t submitters) {
  std::vector<client::Client> clients;
  clients.reserve(submitters);
  while (clients.size() < submitters) clients.emplace_back(options);
  std::vector<std::uint64_t> ids(payloads.size());
  const auto on_all_clients = [&](auto step) {
    std::vector<std::future<void>> threads;
    threads.reserve(submitters);
    for (std::size_t first = 0; first < submitters; ++first) {
      threads.push_back(std::async(std::launch::async, [&, first] {
        for (auto index = first; index < ids.size(); index += submitters) {
          step(clients[first], index);
        }
      }));
    }
    for (auto& thread : threads) thread.get();
  };

  const auto started = Clock::now();
  on_all_clients([&](client::Client& client, std::size_t index) {
    ids[index] = client.submit(queue, payloads[index]).id;
  });
  fmt::print("{}\n", seconds(Clock::now() - started));
  on_all_clients([&](client::Client& client, std::size_t index) {
    require(client.wait(ids[index]).output == payloads[index],
            "an output differs from its payload");
  });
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
