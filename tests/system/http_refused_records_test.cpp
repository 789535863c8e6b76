#include <string>

#include "common/limits.h"
#include "tests/http/client.h"
#include "tests/support/catch.h"

namespace drainq::test {

TEST_CASE("nothing is stored of a body with a record that the producer would refuse", "[http]") {
  HttpCluster cluster;
  cluster.submit("other", {"--batch", "first", "a"});
  std::string sound = "{\"payload\":1,\"after_jobs\":[1]}\n";
  for (std::size_t i = 0; i < limits::message_items; ++i) sound += "{\"payload\":1}\n";
  const std::string route = "POST /v1/queues/q/batches?batch=b";

  const HttpReply missing = cluster.http(route, sound + R"({"payload":1,"after_jobs":[999999]})");
  CHECK(missing.status == 404);
  CHECK(contains(missing.body, "line 16386: there is no job 999999"));
  const HttpReply clash = cluster.http(route + "&debounce=k", sound);
  CHECK(clash.status == 400);
  CHECK(contains(clash.body, "line 1: "));
  CHECK(cluster.queue("q").is_null());

  CHECK(cluster.http(route, sound).status == 201);
  REQUIRE(cluster.drainq({"delete", "--batch", "first", "--yes"}).exit == 0);
  CHECK(cluster.http(route, sound).json()["accepted"] == limits::message_items + 1);
}

TEST_CASE("a submit says why it cannot resume a batch from HTTP", "[http]") {
  HttpCluster cluster;
  REQUIRE(cluster.http("POST /v1/queues/q/batches?batch=b", R"({"payload":"x"})").status == 201);
  const auto resumed = cluster.drainq({"submit", "q", "--batch", "b", "--resume", "x"});
  CHECK(resumed.exit == 2);
  CHECK(contains(resumed.err, "it was made over HTTP"));
}

}  // namespace drainq::test
