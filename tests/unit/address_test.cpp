#include "common/net/address.h"

#include <optional>
#include <string>
#include <vector>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/samples.h"

namespace drainq::test {

TEST_CASE("an address leads to three sockets", "[common]") {
  CHECK(parse_address("queue-1.lan:80").at(Channel::jobs).endpoint() == "tcp://queue-1.lan:81");
  CHECK(parse_address("[::1]:80").at(Channel::results).endpoint() == "tcp://[::1]:82");
  CHECK(parse_address("localhost:80").endpoint() == "tcp://127.0.0.1:80");
  CHECK(parse_address("unix:/run/q").at(Channel::results).endpoint() == "ipc:///run/q.results");
  CHECK(parse_address("a:65533").at(Channel::results).port == 65535);
  CHECK_THROWS_AS(parse_address("a:65534").at(Channel::results), UsageError);
  CHECK_THROWS_AS(parse_address("unix:/" + std::string(100, 'x')).at(Channel::results), UsageError);
}

TEST_CASE("only loopback addresses and paths are local", "[common]") {
  for (const auto* text : {"127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "localhost:1", "unix:q"}) {
    CHECK(parse_address(text).is_local());
  }
  for (const auto* text :
       {"0.0.0.0:1", "[::]:1", "128.0.0.1:1", "127.example:1", "localhost.a:1"}) {
    CHECK_FALSE(parse_address(text).is_local());
  }
}

TEST_CASE("a bad address is refused with the form that would work", "[common]") {
  const auto error = [](const char* text) { return usage_error([&] { parse_addresses(text); }); };
  for (const auto* text : {"", "host", "7750", "[::1]", "a:1,"}) {
    CHECK(contains(error(text), "write HOST:PORT"));
  }
  for (const auto* text : {"a:", "a:0", "a:65536", "a:-1", "a:1x"}) {
    CHECK(contains(error(text), "from 1 to 65535"));
  }
  for (const auto* text : {":1", "*:1", "a;b:1", "a b:1"})
    CHECK(contains(error(text), "HOST must"));
  CHECK(contains(error("::1:7750"), "in brackets"));
  CHECK(contains(error("[a]:1"), "in brackets"));
  CHECK(contains(error("tcp://a:1"), "no scheme"));
  CHECK(contains(error("unix:"), "path"));
}

TEST_CASE("several addresses are separated by commas", "[common]") {
  CHECK(parse_addresses("a:1, [::1]:2") == std::vector<Address>{{"a", 1}, {"::1", 2}});
}

TEST_CASE("any address that is accepted reads back the same from its text", "[common]") {
  Samples samples{5};
  int accepted = 0;
  for (int round = 0; round < 2000; ++round) {
    auto text = samples.one_of({"host", "10.0.0.1", "[::1]", "[fe80::1%eth0]", "unix:/a"});
    text += ":" + std::to_string(samples.below(70'000));
    text = samples.damaged(text);
    std::optional<Address> address;
    usage_error([&] { address = parse_address(text); });
    if (!address) continue;
    ++accepted;
    REQUIRE(parse_address(address->text()) == *address);
  }
  CHECK(accepted > 500);
}

}  // namespace drainq::test
