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

TEST_CASE("a file has a batch of its own, though its only record is a duplicate", "[submit]") {
  Cluster cluster;
  cluster.start_producer();
  const std::string record = "{\"payload\":\"a\",\"idempotency_key\":\"a\"}\n";
  cluster.drainq({"submit", "q", "--jsonl", "-", "--batch", "first"}, {.input = record});
  std::string batch = cluster.drainq({"submit", "q", "--jsonl", "-"}, {.input = record}).out;
  batch.pop_back();
  CHECK(cluster.drainq({"cancel", "--batch", batch}).out == "cancelled 1 job\n");
  CHECK(cluster.show(1).at("state") == "waiting");
}

}  // namespace drainq::test
