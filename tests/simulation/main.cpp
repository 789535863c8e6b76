#include <spdlog/fmt/fmt.h>

#include <cctype>
#include <cstdint>
#include <exception>
#include <iostream>
#include <map>
#include <set>
#include <sstream>
#include <string>

#include "common/log.h"
#include "tests/simulation/mixed_users.h"
#include "tests/simulation/schedule.h"
#include "tests/simulation/verdict_cases.h"

namespace {

namespace simulation = drainq::simulation;

constexpr const char* usage = R"(usage:
  drainq_simulation --seeds N [--first S]    run N schedules, from seed S (1)
  drainq_simulation --seed S                 replay one, with a trace
  drainq_simulation --replays N [--first S]  check that N schedules each go the same way twice
  drainq_simulation --verdicts N             measure quarantines, trials and breakers, with N seeds
)";

// Failures that differ only in their numbers are told once.
class Failures {
 public:
  void add(std::uint64_t seed, std::string message) {
    const std::string line = fmt::format("--seed {} fails: {}\n", seed, message);
    std::erase_if(message, [](unsigned char each) { return std::isxdigit(each) != 0; });
    if (kinds_.insert(std::move(message)).second) std::cerr << line;
    ++count_;
  }
  [[nodiscard]] std::uint64_t count() const { return count_; }

 private:
  std::set<std::string> kinds_;
  std::uint64_t count_ = 0;
};

int run_seeds(std::uint64_t first, std::uint64_t count) {
  Failures failures;
  std::uint64_t mixed = 0;
  std::uint64_t gentle = 0;
  simulation::Summary total;
  for (std::uint64_t seed = first; seed - first < count; ++seed) {
    try {
      simulation::Summary one = simulation::run_schedule(seed, nullptr);
      mixed += one.mixed ? 1 : 0;
      gentle += one.gentle ? 1 : 0;
      total.jobs += one.jobs;
      total.runs += one.runs;
      total.steps += one.steps;
      total.undo_jobs += one.undo_jobs;
      total.duration += one.duration;
      total.served.merge(one.served);
    } catch (const std::exception& error) {
      failures.add(seed, error.what());
    }
  }
  if (failures.count() > 0) {
    std::cerr << fmt::format("{} of {} schedules failed\n", failures.count(), count);
    return 1;
  }
  constexpr std::uint64_t enough_for_every_kind = 200;
  for (const simulation::RequestKind kind : simulation::request_kinds()) {
    if (total.served.contains(kind) || count < enough_for_every_kind) continue;
    std::cerr << fmt::format("no Request with field {} was served\n", static_cast<int>(kind));
    return 1;
  }
  std::cout << fmt::format(
      "{} schedules passed ({} mixed, {} gentle): {} jobs, {} runs, {} steps, {} undo jobs, {} s "
      "simulated\n",
      count, mixed, gentle, total.jobs, total.runs, total.steps, total.undo_jobs,
      total.duration.count() / 1000);
  return 0;
}

bool trace_seed(std::uint64_t seed, std::ostream& out) {
  try {
    simulation::run_schedule(seed, &out);
    out << "passed\n";
    return true;
  } catch (const std::exception& error) {
    out << "FAILED: " << error.what() << '\n';
    return false;
  }
}

int check_replays(std::uint64_t first, std::uint64_t count) {
  std::string last;
  for (std::uint64_t seed = first; seed - first < count; ++seed) {
    std::ostringstream once;
    std::ostringstream again;
    trace_seed(seed, once);
    trace_seed(seed, again);
    if (once.str() != again.str() || once.str() == last) {
      std::cerr << fmt::format("--seed {} does not decide its schedule\n", seed);
      return 1;
    }
    last = once.str();
  }
  std::cout << fmt::format("{} schedules replayed identically\n", count);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    drainq::configure_log("off", "text");
    std::map<std::string, std::uint64_t> options;
    for (int i = 1; i + 1 < argc; i += 2) options[argv[i]] = std::stoull(argv[i + 1]);
    const auto first_option = options.extract("--first");
    const std::uint64_t first = first_option ? first_option.mapped() : 1;
    if (argc % 2 == 1 && options.size() == 1) {
      const auto& [mode, number] = *options.begin();
      if (mode == "--seeds") return run_seeds(first, number);
      if (mode == "--replays") return check_replays(first, number);
      if (mode == "--verdicts") return simulation::run_verdict_cases(number, std::cout) ? 0 : 1;
      if (mode == "--seed") return trace_seed(number, std::cout) ? 0 : 1;
    }
  } catch (const std::exception&) {
    std::cerr << "every option takes a number\n";
  }
  std::cerr << usage;
  return 2;
}
