#include "producer/access/access_list.h"

#include <string>

#include "producer/access/key_folder.h"
#include "producer/access/keyring.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/samples.h"

namespace drainq::test {

using producer::AccessList;
using producer::Grant;
using producer::KeyFolder;
using producer::parse_rights;

TEST_CASE("a pattern matches a queue's whole name", "[access]") {
  const auto rights = parse_rights("reader", "shop.*, mail,*-eu-*");
  for (const auto* queue : {"shop.a", "shop.a.b", "mail", "x-eu-1"}) CHECK(rights.covers(queue));
  for (const auto* queue : {"shop", "shopXa", "myshop.a", "mails", "Mail", "x-eu"}) {
    CHECK_FALSE(rights.covers(queue));
  }
  CHECK(parse_rights("reader", "a,*").queues.empty());
}

TEST_CASE("an access list reads the same after an editor has saved it, and keeps comments",
          "[access]") {
  const TempDir dir;
  generate_credentials(dir.path());
  KeyFolder{dir.path()}.add(Grant::Kind::key, "shop", parse_rights("submitter", "a.*,b"));
  const Grant grant = *AccessList{dir / "access.list"}.find("shop");

  const std::string line_end = GENERATE("\t \r\n\r\n", "\r");
  std::string edited = "\xef\xbb\xbf# For the web shop" + line_end;
  for (const auto& line : dir.lines("access.list")) edited.append(" " + line).append(line_end);
  dir.write("access.list", edited);
  KeyFolder{dir.path()}.add(Grant::Kind::token, "metrics", parse_rights("reader", "*"));

  const AccessList list{dir / "access.list"};
  REQUIRE(list.grants().size() == 2);
  CHECK(list.find("shop")->value == grant.value);
  CHECK(list.find("shop")->rights == grant.rights);
  CHECK(list.text().starts_with("# For the web shop\n"));
  CHECK_FALSE(contains(list.text(), dir.lines("metrics.token").at(0)));
  CHECK(list.find("metrics")->value == producer::token_digest(dir.read("metrics.token")));
}

TEST_CASE("a damaged access list is refused by line, and its secret is never shown", "[access]") {
  const TempDir dir;
  generate_credentials(dir.path());
  const std::string secret = load_credentials(dir / "producer.key", Role::producer).secret_key;
  KeyFolder{dir.path()}.replace("producer");
  const std::string text = dir.read("access.list");
  const auto error = [&](const std::string& content) {
    return usage_error([&] { return AccessList{dir.write("bad.list", content)}; });
  };
  CHECK(
      contains(error(text + "key b reader * " + secret), "line 4: an earlier line has this value"));
  CHECK(contains(error("key a reader a, b " + secret), "line 1: expected"));
  CHECK(contains(error("token a reader * " + secret), "SHA-256"));
  CHECK(contains(error({"\xff\xfe#\0", 4}), "UTF-16"));

  Samples samples{9};
  for (int round = 0; round < 200; ++round) {
    const auto message = error(samples.damaged(text));
    REQUIRE_FALSE(contains(message, secret.substr(0, 10)));
    REQUIRE_FALSE(contains(message, secret.substr(30)));
  }
}

TEST_CASE("a list that is named must exist, and its keys need the producer's", "[access]") {
  const TempDir dir;
  generate_credentials(dir.path());
  const auto error = [](const producer::KeyFiles& files) {
    return usage_error([&] { const producer::Keyring keyring{files}; });
  };
  CHECK(error({dir / "producer.key"}).empty());
  CHECK(contains(error({dir / "producer.key", dir / "access.list"}), "No such file"));
  KeyFolder{dir.path()}.add(Grant::Kind::key, "shop", parse_rights("reader", "*"));
  CHECK(contains(error({{}, dir / "access.list"}), "add --credentials"));
}

}  // namespace drainq::test
