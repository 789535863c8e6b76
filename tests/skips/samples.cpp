#include "tests/support/catch.h"

TEST_CASE("warns") {
  WARN("skipped: this machine is only an example");
  SUCCEED();
}

TEST_CASE("returns") {}
