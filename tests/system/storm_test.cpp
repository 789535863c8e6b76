#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "common/exit_code.h"
#include "common/ids.h"
#include "tests/support/samples.h"
#include "tests/system/scenario.h"

namespace drainq::test {
namespace {

// Answers with twice the payload, and starts no process but for the odd slow job.
constexpr const char* doubling_handler = R"(
  echo '{"ready":true}'
  while read -r job; do
    id=${job#*\"id\":}; id=${id%%[!0-9]*}
    number=${job#*\"payload\":\"}; number=${number%%\"*}
    if [ $((number % 100)) = 0 ]; then sleep 0.1; fi
    echo "{\"id\":$id,\"output\":\"$((number * 2))\"}"
  done)";

// A producer, three consumers and two submitters, each started again when it has exited, as a
// supervisor would. A submitter is fed through a pipe, and resumes its batch after a restart.
class Storm {
 public:
  Storm(std::uint64_t seed, int batch_jobs) : random_(seed), batch_jobs_(batch_jobs) {
    for (auto& member : members_) {
      if (member.role == Role::submitter) begin_batch(member);
    }
    tend();
  }

  // Feeds more jobs, and then sends one of `signals` to some process.
  void strike(const std::vector<int>& signals, int jobs) {
    for (auto& member : members_) {
      if (member.role == Role::submitter && !member.frozen) feed(member, jobs / 2);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds{random_.below(40)});
    auto& victim = members_.at(random_.below(members_.size()));
    const int signal = signals.at(random_.below(signals.size()));
    victim.process->signal(signal);
    if (signal == SIGSTOP) {
      victim.frozen = Clock::now() + std::chrono::milliseconds{random_.below(4000)};
    } else {
      victim.signalled = true;
    }
    ++strikes_;
  }

  void tend() {
    for (auto& member : members_) {
      if (member.frozen && *member.frozen <= Clock::now()) {
        member.process->signal(SIGCONT);
        member.frozen.reset();
      }
      if (member.process && member.process->running()) continue;
      if (member.process) note_exit(member);
      if (member.role != Role::submitter || !member.batch.empty()) start(member);
    }
  }

  // Lets the submitters finish their batches, and checks every job of every batch.
  void calm_and_check() {
    calm_ = true;
    REQUIRE(eventually([&] {
      tend();
      bool settled = true;
      for (auto& member : members_) {
        if (!member.batch.empty() && !member.frozen) feed(member, batch_jobs_);
        settled = settled && member.batch.empty() && !member.frozen && !member.signalled;
      }
      return settled;
    }));
    for (int batch = 0; batch < batches_; ++batch) check_batch(batch);

    const auto queue = cluster_.queue("q");
    CHECK(queue.at("succeeded") == (batches_ * batch_jobs_) - given_up_);
    CHECK(queue.at("failed") == given_up_);
    CHECK(given_up_ <= strikes_ / 3);  // Each was its consumer's only suspect in three crashes.
    CHECK(queue.at("waiting") == 0);
    CHECK(queue.at("running") == 0);
  }

  [[nodiscard]] std::string summary() const {
    return std::to_string(strikes_) + " signals, " + std::to_string(batches_ * batch_jobs_) +
           " jobs, " + std::to_string(given_up_) + " failed after five crashes";
  }

 private:
  using Clock = std::chrono::steady_clock;
  enum class Role : std::uint8_t { producer, consumer, submitter };

  struct Member {
    Role role;
    std::optional<Process> process;
    bool signalled = false;
    std::optional<Clock::time_point> frozen;  // Until then.
    std::string batch;
    int fed = 0;
  };

  void begin_batch(Member& submitter) {
    submitter.batch = calm_ ? "" : "storm-" + std::to_string(batches_++);
    submitter.fed = 0;
  }

  void start(Member& member) {
    const ProcessOptions options{
        .env = cluster_.env, .cwd = cluster_.dir.path(), .input_pipe = true};
    member.signalled = false;
    member.frozen.reset();
    if (member.role == Role::producer) {
      member.process.emplace(Args{"drainq", "serve", "--listen", cluster_.ports.address().text(),
                                  "--consumer-timeout", "2s"},
                             options);
    } else if (member.role == Role::consumer) {
      member.process.emplace(Args{"drainq-consumer", "q", "-j", "2", "--grace", "1s",
                                  "--persistent", "--", "sh", "-c", doubling_handler},
                             options);
    } else {
      member.process.emplace(
          Args{"drainq", "submit", "q", "--batch", member.batch, "--resume", "--attempts", "1"},
          options);
      feed(member, std::exchange(member.fed, 0));
    }
  }

  // A whole batch fits in the pipe, so this never waits for the submitter.
  void feed(Member& submitter, int jobs) const {
    const int fed = std::min(submitter.fed + jobs, batch_jobs_);
    try {
      submitter.process->write(numbered_lines(submitter.fed + 1, fed));
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): tend() sees the exit.
    }
    submitter.fed = fed;
    if (fed == batch_jobs_) submitter.process->close_input();
  }

  void note_exit(Member& member) {
    const auto finished = member.process->finish();
    INFO(finished.err);
    if (member.role == Role::submitter && finished.exit == 0) {
      begin_batch(member);
    } else {
      REQUIRE(member.signalled);
      REQUIRE(finished.exit != exit_code::usage);
    }
    member.process.reset();
    member.signalled = false;
    member.frozen.reset();
  }

  // A job may only fail by the rule for jobs that seem to kill their consumers.
  void check_batch(int batch) {
    const auto results = cluster_.wait_for_results("storm-" + std::to_string(batch));
    REQUIRE(std::ssize(results) == batch_jobs_);
    for (int index = 0; index < batch_jobs_; ++index) {
      const auto& job = results[index];
      if (job.at("state") == "succeeded" && job.at("attempts") == 1 &&
          job.at("output") == std::to_string((index + 1) * 2)) {
        continue;
      }
      const auto shown = cluster_.show(job.at("id"));
      INFO(shown.dump());
      REQUIRE(shown.at("state") == "failed");
      REQUIRE(shown.at("crashes") == 5);
      ++given_up_;
    }
  }

  Samples random_;
  int batch_jobs_;
  int batches_ = 0;
  int strikes_ = 0;
  int given_up_ = 0;
  bool calm_ = false;
  Cluster cluster_;
  std::array<Member, 6> members_{{{Role::producer},
                                  {Role::consumer},
                                  {Role::consumer},
                                  {Role::consumer},
                                  {Role::submitter},
                                  {Role::submitter}}};
};

void tend_for(Storm& storm, std::chrono::milliseconds pause) {
  constexpr std::chrono::milliseconds step{50};
  for (; pause.count() > 0; pause -= step) {
    std::this_thread::sleep_for(step);
    storm.tend();
  }
}

}  // namespace

TEST_CASE("every one of 10000 jobs ends right while processes are killed at random", "[crash]") {
  Storm storm{1, 5000};
  for (int strike = 0; strike < 20; ++strike) {
    storm.strike({SIGKILL}, 450);
    tend_for(storm, std::chrono::milliseconds{200});
  }
  storm.calm_and_check();
}

TEST_CASE("every accepted job ends right after a storm of signals", "[.storm]") {
  const auto* const seconds = std::getenv("DRAINQ_STORM_SECONDS");
  const auto end = std::chrono::steady_clock::now() +
                   std::chrono::seconds{seconds != nullptr ? std::stoi(seconds) : 600};
  Storm storm{random_id(), 2000};
  while (std::chrono::steady_clock::now() < end) {
    storm.strike({SIGKILL, SIGTERM, SIGSTOP}, 200);
    tend_for(storm, std::chrono::milliseconds{250});
  }
  storm.calm_and_check();
  WARN(storm.summary());
}

}  // namespace drainq::test
