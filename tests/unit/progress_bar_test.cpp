#include "producer/cli/output/progress_bar.h"

#include <chrono>
#include <optional>

#include "tests/support/catch.h"

namespace drainq::cli {

TEST_CASE("the progress bar rates only what it saw finish and fits its width", "[progress]") {
  ProgressBar bar;
  const ProgressBar::Clock::time_point start;
  const auto later = start + std::chrono::seconds{2};
  wire::Counts counts;
  counts.set_succeeded(100);
  counts.set_waiting(200);
  CHECK(bar.line(counts, 400, start, 70) == "[==        ] 100/400 done, 0 failed");

  counts.set_succeeded(198);
  counts.set_failed(2);
  counts.set_waiting(100);
  CHECK(bar.line(counts, 400, later, 70) == "[=====     ] 200/400 done, 2 failed, 50/s, 4s left");
  CHECK(bar.line(counts, std::nullopt, later, 50) == "200/300+ done, 2 failed, 50/s");
  CHECK(bar.line(counts, 400, later, 12) == "200/400 done");
}

}  // namespace drainq::cli
