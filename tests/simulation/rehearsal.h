#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "consumer/core/core.h"
#include "drainq/client.pb.h"
#include "producer/core/core.h"
#include "tests/simulation/world.h"
#include "tests/support/fake_disk.h"

namespace drainq::simulation {

// The real cores of a producer and of consumers of "q", on a fake clock and a faultless network.
// Where a schedule has a few jobs and many faults, this has thousands of jobs, to measure verdicts.
class Rehearsal {
 public:
  struct Outcome {
    bool fails = false;
    Time takes{};
  };
  // Jobs are numbered from 0, in the order submitted.
  using Handler = std::function<Outcome(std::size_t job, std::uint32_t attempt)>;

  explicit Rehearsal(bool quarantines = true);

  void add_consumer(const std::string& name, const std::string& release, std::size_t slots,
                    Handler handler);
  void kill_consumer(const std::string& name);
  void restart_producer();  // The consumer that was added last is the first to be back.

  void submit(std::size_t jobs, std::uint32_t attempts, Time backoff = 0ms,
              const std::string& tenant = {}, std::int32_t priority = 0);
  void retry_first_batch();
  wire::Reply ask(wire::Request request);
  wire::StatusReport status();
  wire::Counts counts() { return status().queues(0).counts(); }
  wire::Release release(const std::string& name);
  void overrule(const std::string& name, wire::Verdict verdict);
  void turn_breaker_on();
  std::uint64_t times(const std::string& verdict);

  void pass(Time time);
  Time finish();  // Until every job is final. Returns when the last run ended.

  [[nodiscard]] Time now() const { return now_; }
  std::map<std::string, std::size_t> runs;  // By consumer.

 private:
  struct Worker {
    Worker(const consumer::CoreOptions& options, Handler handle, Time now)
        : name(options.name),
          handler(std::move(handle)),
          core(options, now),
          slots(options.slots) {}

    std::string name;
    Handler handler;
    consumer::Core core;
    std::vector<std::optional<std::pair<Time, bool>>>
        slots;  // When each run ends, and if it fails.
    std::optional<Time> connects_at = 0ms;
    Time next_turn{};
  };

  void tick();
  void work(Worker& worker);
  void start(Worker& worker, std::size_t slot);
  void send(Channel channel, const std::string& route, std::string bytes);
  void deliver(const producer::Outgoing& message);
  [[nodiscard]] producer::ClockReading moment() const {
    return {now_, World::unix_start + now_.count()};
  }

  producer::CoreOptions options_;
  test::FakeDisk disk_;
  Time now_{};
  Time next_turn_{};
  Time last_end_{};
  std::optional<producer::Core> producer_;
  std::list<Worker> workers_;
  std::deque<std::string> frames_;
  std::vector<producer::Incoming> arrived_;
  std::optional<wire::Reply> reply_;
  std::uint64_t last_id_ = 0;
  std::size_t jobs_ = 0;
};

}  // namespace drainq::simulation
