#include <string>

#include "tests/support/catch.h"
#include "tests/support/cluster.h"

namespace drainq::test {

TEST_CASE("a wait has an output for each input, though all are duplicates", "[submit]") {
  Cluster cluster;
  cluster.start_producer();
  cluster.start_consumer({"q", "--echo"});
  const std::string a = "{\"payload\":\"a\",\"idempotency_key\":\"a\"}\n";
  const std::string b = "{\"payload\":\"b\",\"idempotency_key\":\"b\"}\n";
  const Args wait{"submit", "q", "--jsonl", "-", "--wait"};
  CHECK(cluster.drainq(wait, {.input = a + b}).out == "ab");
  CHECK(cluster.drainq(wait, {.input = b + a}).out == "ba");
  CHECK(cluster.drainq(wait, {.input = b}).out == "b");
  CHECK(cluster.drainq(join(wait, {"--batch", "named"}), {.input = a}).out == "a");
}

}  // namespace drainq::test
