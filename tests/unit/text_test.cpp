#include "common/text.h"

#include "tests/support/catch.h"

namespace drainq {

TEST_CASE("printable escapes control characters and keeps other text", "[common]") {
  CHECK(printable("a\tb\r\n\x1b[2J\x7f") == R"(a\tb\r\n\x1b[2J\x7f)");
}

}  // namespace drainq
