#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "consumer/cli/config.h"
#include "tests/support/catch.h"

namespace drainq::consumer {
namespace {

std::string config_complaint(const std::string& text) {
  try {
    parse_config(text, "c.toml");
  } catch (const UsageError& error) {
    return error.what();
  }
  return "accepted";
}

TEST_CASE("consumer.toml gives options and queues, also as Windows saves it", "[consumer]") {
  const Config config = parse_config(
      "\xEF\xBB\xBFslots = 3\r\ngrace = inf\r\nconnect = \"a:1,b:2\"\r\n"
      "[queues.one]\r\ncommand = [\"x\", \"y z\"]\r\npersistent = true\r\nstart_timeout = 1.5\r\n"
      "[queues.\"t.wo\"]\r\necho = true\r\n\r\n",
      "c.toml");
  CHECK(config.slots == 3);
  CHECK_FALSE(config.grace);
  CHECK(config.connect == "a:1,b:2");
  REQUIRE(config.queues.size() == 2);
  const QueueConfig& command = config.queues[0];
  CHECK_FALSE(command.echo);
  CHECK(command.arguments == std::vector<std::string>{"x", "y z"});
  CHECK(command.persistent);
  CHECK(command.start_timeout == std::chrono::milliseconds{1500});
  CHECK(config.queues[1].name == "t.wo");
  CHECK(config.queues[1].echo);
}

TEST_CASE("a size is read as people write it, and a bare small number is refused", "[consumer]") {
  for (const char* text : {"2GiB", "2Gi", "2g", " 2 GiB", "2048M", "2147483648"}) {
    CHECK(parse_size(text) == 2ULL << 30U);
  }
  CHECK(parse_size("1.5MB") == 1'500'000);
  for (const char* text : {"", "200000", "0GiB", "-1G", "GiB", "1,5G", "2GiBs", "nan", "inf"}) {
    CHECK_THROWS_AS(parse_size(text), UsageError);
  }
}

TEST_CASE("a mistake in consumer.toml is named with its line", "[consumer]") {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"\nslot = 1", "line 2: 'slot': unknown key"},
      {"[queues.a]\necho = true\ncomand = 1", "line 3: 'comand': unknown key"},
      {"persistent = true", "line 1: 'persistent': unknown key"},
      {"[queues.a]\ngrace = 1", "line 2: 'grace': unknown key"},
      {"connect = \"a\"", "line 1: 'connect': 'a' is not a usable address"},
      {"slots = 0", "line 1: 'slots': expected a number from 1"},
      {"slots = \"2\"", "line 1: 'slots': expected a whole number"},
      {"grace = \"soon\"", "line 1: 'grace'"},
      {"[queues.a]\ncommand = \"ls -l\"", "line 2: 'command': expected a list"},
      {"[queues.a]\ncommand = []", "line 2: 'command': expected a list"},
      {"\n[queues.a]", "line 2: 'a': a queue needs either a command"},
      {"[queues.\"a b\"]\necho = true", "line 1: 'a b'"},
      {"queues = 3", "line 1: 'queues': expected a table"},
      {"[queues.a]\n[queues.a]", "c.toml, line 2"},
      {"slots = 1", "names no queue"}};
  for (const auto& [text, expected] : mistakes) {
    const std::string complaint = config_complaint(text);
    INFO(complaint);
    CHECK(complaint.find(expected) != std::string::npos);
  }
}

}  // namespace
}  // namespace drainq::consumer
