// Counts the primes below the number in the payload, and carries on after a deploy.
//
//   count-primes 127.0.0.1:7750 &
//   drainq submit primes 1000000 --wait
#include <drainq/consumer.h>

#include <cstdint>
#include <exception>
#include <iostream>
#include <sstream>
#include <string>

namespace {

bool is_prime(std::uint64_t number) {
  for (std::uint64_t divisor = 2; divisor <= number / divisor; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return true;
}

std::string count_primes(const std::string& payload, drainq::JobContext& job) {
  std::uint64_t limit = 0;
  if (payload.find_first_not_of("0123456789") != std::string::npos ||
      !(std::istringstream{payload} >> limit)) {
    throw drainq::PermanentFailure("not a number: " + payload);
  }

  std::uint64_t next = 2;
  std::uint64_t count = 0;
  if (job.checkpoint()) std::istringstream{*job.checkpoint()} >> next >> count;

  const auto stop = job.stop_token();
  for (; next < limit && !stop.stop_requested(); ++next) {
    if (next % 100'000 == 0) {
      job.save_checkpoint(std::to_string(next) + " " + std::to_string(count));
      job.progress("reached " + std::to_string(next));
    }
    if (is_prime(next)) ++count;
  }
  return std::to_string(count) + "\n";  // Dropped if a stop was requested.
}

}  // namespace

int main(int argc, char** argv) {
  try {
    drainq::ConsumerOptions options;
    if (argc > 1) options.connect = argv[1];
    drainq::Consumer consumer{options};
    consumer.handle("primes", count_primes);
    return consumer.run();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
