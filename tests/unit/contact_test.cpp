#include "consumer/core/contact.h"

#include <chrono>

#include "tests/support/catch.h"

namespace drainq::consumer {

TEST_CASE("a producer that went silent gets three short visits, and then whole ones again",
          "[consumer]") {
  constexpr Time silence = std::chrono::seconds{3};
  Time now{};
  Contact contact{2, now};
  const auto stay = [&] {
    const Time start = now;
    while (!contact.judge(now, silence, 0).jobs) now = contact.deadline();
    return now - start;
  };
  const auto visit_standby = [&] {
    REQUIRE(contact.address() == 1);
    contact.connected(Channel::jobs, now);
    contact.refused();
    stay();
  };
  contact.connected(Channel::jobs, now);
  CHECK(stay() == silence);

  SECTION("while it stays frozen") {
    for (const Time expected : {silence / 2, silence / 2, silence / 2, silence, silence}) {
      visit_standby();
      CHECK(stay() == expected);
    }
  }
  SECTION("once it takes a connection") {
    visit_standby();
    contact.connected(Channel::jobs, now);
    CHECK(stay() == silence);
  }
  SECTION("and the others are not hurried") { CHECK(stay() == silence); }
}

}  // namespace drainq::consumer
