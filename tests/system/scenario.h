#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "tests/support/catch.h"
#include "tests/support/cluster.h"

// What the tests of the promises share. Their payloads are the numbers from 1, and their handlers
// answer with twice the number.
namespace drainq::test {

// The handler's own record of a start, which owes nothing to the producer's.
inline const std::string note_start = "echo $1 >> starts; ";
inline const std::string answer_twice = "echo $(($1 * 2))";

// For tests in which the timeout has to pass, or must be shown not to matter.
inline constexpr std::chrono::seconds brief_timeout{1};
inline const Args with_brief_timeout{"--consumer-timeout", "1s"};
inline const Args with_endless_timeout{"--consumer-timeout", "1h"};

inline void check_answers(const std::vector<Json>& results, std::size_t count) {
  REQUIRE(results.size() == count);
  for (std::size_t index = 0; index < count; ++index) {
    const auto& job = results[index];
    INFO(job.dump());
    REQUIRE(job.at("state") == "succeeded");
    REQUIRE(job.at("output") == std::to_string((index + 1) * 2) + "\n");
    REQUIRE(job.at("attempts") == 1);
  }
}

// Waits for the batch. Each job must have started once, and answered on its first attempt.
inline void check_each_ran_once(Cluster& cluster, const std::string& batch, std::size_t count) {
  check_answers(cluster.wait_for_results(batch), count);
  std::map<std::string, int> starts;
  for (const auto& payload : cluster.dir.lines("starts")) ++starts[payload];
  for (const auto& [payload, times] : starts) {
    INFO("payload " << payload);
    REQUIRE(times == 1);
  }
  REQUIRE(starts.size() == count);
}

// The most jobs that ran at once, if each wrote "+" as it began and "-" as it ended.
inline int most_at_once(const std::vector<std::string>& marks) {
  int running = 0;
  int most = 0;
  for (const auto& mark : marks) {
    running += mark == "+" ? 1 : -1;
    if (running > most) most = running;
  }
  return most;
}

// Waits until `status` lists a consumer of this name, in this state.
inline void wait_until_listed(Cluster& cluster, const std::string& name, bool draining = false) {
  REQUIRE(eventually([&] {
    const auto status = cluster.status();
    for (const auto& consumer : status.at("consumers")) {
      if (consumer.at("name") == name && consumer.at("draining") == draining) return true;
    }
    return false;
  }));
}

// A consumer of "q" with a free slot: a job that was wrongly released would start on it.
inline Process& start_bystander(Cluster& cluster) {
  auto& consumer = cluster.start_shell_consumer("q", note_start + answer_twice,
                                                {"-j", "1", "--name", "bystander"});
  wait_until_listed(cluster, "bystander");
  return consumer;
}

// Says so, in the words that make CTest report a skip, if this machine forbids them.
inline bool has_namespaces() {
  const auto trial = run({"unshare", "--map-root-user", "--mount", "--net", "true"});
  if (trial.exit != 0) WARN("skipped: this machine forbids user namespaces: " << trial.err);
  return trial.exit == 0;
}

}  // namespace drainq::test
