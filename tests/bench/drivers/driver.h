#pragma once

#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <cstdio>
#include <exception>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

// What the benchmark's C++ programs share. Each prints its measurements, in seconds, on stdout.
namespace drainq::bench {

using Clock = std::chrono::steady_clock;
using Arguments = std::vector<std::string>;

inline double seconds(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

inline void require(bool condition, const char* problem) {
  if (!condition) throw std::runtime_error(problem);
}

inline std::vector<std::string> read_payloads(const std::string& path) {
  std::ifstream file(path);
  std::vector<std::string> payloads;
  for (std::string line; std::getline(file, line);) payloads.push_back(line);
  require(!payloads.empty(), "the file of payloads is missing or empty");
  return payloads;
}

// Prints how long `trip` takes to bring back each payload, one after another.
template <typename Trip>
void time_round_trips(const std::vector<std::string>& payloads, Trip trip) {
  for (const auto& payload : payloads) {
    const auto started = Clock::now();
    const std::string output = trip(payload);
    const auto elapsed = Clock::now() - started;
    require(output == payload, "an output differs from its payload");
    fmt::print("{}\n", seconds(elapsed));
  }
}

inline int run_driver(int argc, char** argv, void (*driver)(const Arguments&)) {
  try {
    driver(Arguments(argv + 1, argv + argc));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

}  // namespace drainq::bench
