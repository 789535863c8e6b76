#include "tests/support/verdict.h"

#include <iostream>
#include <mutex>
#include <utility>
#include <vector>

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
using CatchListener = Catch::EventListenerBase;
#else
#define CATCH_CONFIG_EXTERNAL_INTERFACES
#include <catch2/catch.hpp>
using CatchListener = Catch::TestEventListenerBase;
#endif

namespace drainq::test {
namespace {

std::mutex evidence_mutex;
std::vector<std::string> evidence;

class EvidencePrinter : public CatchListener {
 public:
  using CatchListener::CatchListener;

  void testCaseEnded(const Catch::TestCaseStats& stats) override {
    const std::scoped_lock lock{evidence_mutex};
    if (stats.totals.assertions.failed > 0) {
      for (const auto& text : evidence) std::cout << text << '\n';
    }
    evidence.clear();
  }
};

}  // namespace

CATCH_REGISTER_LISTENER(EvidencePrinter)

void fail_test(const std::string& reason) { FAIL_CHECK(reason); }

void show_on_failure(std::string text) {
  const std::scoped_lock lock{evidence_mutex};
  evidence.push_back(std::move(text));
}

}  // namespace drainq::test
