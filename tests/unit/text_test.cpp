#include "common/text/text.h"

#include <algorithm>
#include <string>

#include "common/limits.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/samples.h"

namespace drainq::test {

TEST_CASE("a name is 1 to 128 letters or digits or dots or dashes or underscores", "[common]") {
  CHECK(is_valid_name("Az09._-"));
  CHECK(is_valid_name(std::string(limits::name_bytes, 'a')));
  CHECK_FALSE(is_valid_name(std::string(limits::name_bytes + 1, 'a')));
  for (const auto* name : {"", "a b", "a/b", "é", "a\n"}) CHECK_FALSE(is_valid_name(name));
  CHECK(contains(usage_error([] { check_name("queue", "a\x1b"); }),
                 R"('a\x1b' is not a valid queue)"));
}

TEST_CASE("printable escapes control characters and keeps other text", "[common]") {
  CHECK(printable("a\tb\r\n\x1b[2J\x7f") == R"(a\tb\r\n\x1b[2J\x7f)");
  CHECK(printable(std::string_view{"\0", 1}) == R"(\x00)");
  CHECK(printable("\xc2\x9b\xc2\xa0") == "\\xc2\\x9b\xc2\xa0");
  CHECK(printable("é 日本 🙂") == "é 日本 🙂");
  CHECK(printable("\xff\xe6\x97x") == R"(\xff\xe6\x97x)");
}

TEST_CASE("printable cuts between characters and says so", "[common]") {
  CHECK(printable("abc", 3) == "abc");
  CHECK(printable("abcd", 3) == "abc...");
  CHECK(printable("a日本", 5) == "a日...");
}

TEST_CASE("printable makes one safe line of any bytes", "[common]") {
  Samples samples{1};
  for (int round = 0; round < 500; ++round) {
    const auto line = printable(samples.bytes(24));
    REQUIRE(is_utf8(line));
    REQUIRE(std::ranges::none_of(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }));
    REQUIRE(printable(line) == line);
  }
}

TEST_CASE("overlong forms and surrogates and cut characters are not UTF-8", "[common]") {
  for (const auto* text : {"", "plain", "\xef\xbf\xbd", "\xf4\x8f\xbf\xbf"}) CHECK(is_utf8(text));
  for (const auto* text : {"\x80", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "a\xe6\x97"}) {
    CHECK_FALSE(is_utf8(text));
  }
}

TEST_CASE("split keeps empty pieces, and a number must be all of its text", "[common]") {
  using Pieces = std::vector<std::string_view>;
  CHECK(split("", ",") == Pieces{""});
  CHECK(split(",a b,", ", ") == Pieces{"", "a", "b", ""});
  CHECK(read_number<std::uint8_t>("255") == 255);
  for (const auto* text : {"", "256", "-1", "1 ", "0x1"}) CHECK(!read_number<std::uint8_t>(text));
}

TEST_CASE("base64 carries any bytes and refuses other text", "[common]") {
  CHECK(to_base64("\xfb\xff") == "+/8=");
  CHECK(from_base64("aGVs\r\nbG8=\n") == "hello");
  for (const auto* text : {"a", "aGk", "a-_k", "aGk=x", "aG k=", "aG\xc3\xa9"}) {
    CHECK_THROWS_AS(from_base64(text), UsageError);
  }
  Samples samples{2};
  for (int round = 0; round < 200; ++round) {
    const auto bytes = samples.bytes(40);
    REQUIRE(from_base64(to_base64(bytes)) == bytes);
  }
}

}  // namespace drainq::test
