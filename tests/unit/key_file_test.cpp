#include <filesystem>
#include <string>
#include <vector>

#include "common/net/credentials.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/samples.h"

namespace drainq::test {

TEST_CASE("the three key files are private and know each other", "[common]") {
  namespace fs = std::filesystem;
  const TempDir dir;
  generate_credentials(dir / "new/keys");
  const auto producer = load_credentials(dir / "new/keys/producer.key", Role::producer);
  const auto consumer = load_credentials(dir / "new/keys/consumer.key", Role::consumer);
  const auto client = load_credentials(dir / "new/keys/client.key", Role::client);
  CHECK(producer.consumer_keys == std::vector{consumer.public_key});
  CHECK(producer.client_keys == std::vector{client.public_key});
  for (const auto& keys : {producer, consumer, client}) {
    CHECK(keys.producer_key == producer.public_key);
  }
  for (const auto& file : fs::directory_iterator{dir / "new/keys"}) {
    CHECK(file.status().permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  }
}

TEST_CASE("no key is written into a folder that has one", "[common]") {
  const TempDir dir;
  dir.write("client.key", "mine");
  CHECK(contains(usage_error([&] { generate_credentials(dir.path()); }), "never overwritten"));
  CHECK(dir.read("client.key") == "mine");
  CHECK_FALSE(exists(dir / "producer.key"));
  CHECK_FALSE(exists(dir / "consumer.key"));
}

TEST_CASE("a key file serves its own role and the producer's also a client's", "[common]") {
  const TempDir dir;
  generate_credentials(dir.path());
  const auto error = [&](const char* file, Role role) {
    return usage_error([&] { load_credentials(dir / file, role); });
  };
  CHECK(error("producer.key", Role::client).empty());
  CHECK(contains(error("producer.key", Role::consumer), "needs a consumer's"));
  CHECK(contains(error("client.key", Role::consumer), "holds a client's key"));
  CHECK(contains(error("consumer.key", Role::client), "client.key"));
  CHECK(contains(error("absent.key", Role::client), "No such file"));
  CHECK(contains(error(".", Role::client), "Is a directory"));
  CHECK(contains(error("/dev/zero", Role::client), "too large"));
}

TEST_CASE("a key file reads the same after an editor has saved it", "[common]") {
  const TempDir dir;
  generate_credentials(dir.path());
  const std::string line_end = GENERATE("\t \r\n\r\n", "\r");
  std::string edited = "\xef\xbb\xbf";
  for (const auto& line : dir.lines("client.key")) edited.append(" " + line).append(line_end);
  CHECK(load_credentials(dir.write("edited.key", edited), Role::client).secret_key ==
        load_credentials(dir / "client.key", Role::client).secret_key);
}

TEST_CASE("a damaged key file is refused by line and its secret is never shown", "[common]") {
  const TempDir dir;
  generate_credentials(dir.path());
  const auto text = dir.read("client.key");
  const auto secret = load_credentials(dir / "client.key", Role::client).secret_key;
  const auto error = [&](const std::string& content) {
    return usage_error([&] { load_credentials(dir.write("bad.key", content), Role::client); });
  };
  CHECK(contains(error(text + "secret_key = " + secret), "line 6: secret_key is given twice"));
  CHECK(contains(error("\nsecret_key = " + secret.substr(1)), "line 2: secret_key must be 40"));
  CHECK(contains(error(""), "no role line"));
  CHECK(contains(error({"\xff\xfe#\0", 4}), "UTF-16"));

  auto swapped = text;
  swapped.replace(swapped.find(secret), secret.size(), std::string(secret.size(), '1'));
  CHECK(contains(error(swapped), "not a pair"));

  Samples samples{8};
  for (int round = 0; round < 200; ++round) {
    const auto message = error(samples.damaged(text));
    REQUIRE_FALSE(contains(message, secret.substr(0, 10)));
    REQUIRE_FALSE(contains(message, secret.substr(30)));
  }
}

}  // namespace drainq::test
