#pragma once

#include <drainq/client.pb.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "producer/cli/output/console.h"
#include "producer/cli/output/progress_bar.h"
#include "producer/client/connection.h"
#include "producer/client/results_reader.h"

namespace drainq::cli {

struct ResultsOptions {
  bool wait = false;
  bool failed = false;
  bool unordered = false;
  bool payloads = false;
  bool null = false;        // End each payload with a NUL.
  bool job_stderr = false;  // Print each job's stderr with its output.

  // If it is set, it alone prints the final jobs and tells of failures.
  std::function<void(const wire::Job&)> printer;
};

// `text` is the job's stderr, as it is to be shown.
void pass_on_stderr(Console& console, const wire::Job& job, std::string_view text);

// Prints a batch's results as they come, and tells on stderr how the batch is doing.
class Follower {
 public:
  Follower(client::Connection& connection, Console& console, ResultsOptions options)
      : connection_(connection), console_(console), options_(std::move(options)) {}

  void start(const std::string& batch);
  [[nodiscard]] bool has_started() const { return reader_.has_value(); }

  // For a caller that is still submitting the batch, and may know how many jobs it will have.
  // `resumed` is what the batch had before.
  void expect(std::optional<std::uint64_t> total, const std::optional<wire::Batch>& resumed);

  // Prints what has arrived. After an Interrupted it carries on where it was.
  void step();
  [[nodiscard]] bool is_done() const;
  [[nodiscard]] bool reached_max_failures() const { return page_->batch().stopped(); }

  // Steps and waits until it is done.
  void run();

  // From here on, prints only the jobs that are final already.
  void stop_waiting();

  // In place of a batch: waits for one job, and prints it.
  void follow_job(std::uint64_t id);

  // Says why the queue is not moving, unless that was said before.
  void explain(wire::Blocker blocker, const std::string& queue);
  void never_explain(wire::Blocker blocker) { explained_.insert(blocker); }

  // Gives the counts if they are of note, and returns the exit code.
  int conclude();

 private:
  using Clock = ProgressBar::Clock;

  std::shared_ptr<wire::ResultsPage> take_page();
  void print(const wire::Job& job);
  void tell_failure(const wire::Job& job);
  void catch_up(const wire::Batch& earlier);
  void tell_retry(const wire::RetryNotice& retry);
  void tell_stall();
  void draw_progress();

  client::Connection& connection_;
  Console& console_;
  ResultsOptions options_;
  std::optional<client::ResultsReader> reader_;
  std::shared_ptr<wire::ResultsPage> page_ = std::make_shared<wire::ResultsPage>();
  int printed_ = 0;  // Of the page's jobs.

  bool submitting_ = false;
  std::optional<std::uint64_t> total_;
  std::uint64_t failures_ = 0;
  std::uint64_t passed_unsuccessful_ = 0;
  std::uint64_t retries_passed_ = 0;  // Told, or from before this command.
  std::set<wire::Blocker> explained_;
  bool told_open_ = false;
  bool told_left_out_ = false;
  bool told_cancelled_ = false;
  Clock::time_point started_ = Clock::now();
  Clock::time_point last_result_ = started_;
  ProgressBar bar_;
};

}  // namespace drainq::cli
