#include "common/text/json.h"

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "common/limits.h"
#include "common/text/text.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/samples.h"

namespace drainq::test {
namespace {

// Written as parse_json_record writes it, so that the two can be compared as text.
std::string sample_json_value(Samples& samples, int depth) {
  const auto kind = depth == 0 ? 0 : samples.below(3);
  if (kind == 0) {
    return samples.one_of({"null", "true", "false", "0", "-0", "-17", "1.10", "1E+2",
                           "123456789012345678901234567890", "0.1000000000000000000001", R"("")",
                           R"("[")", R"("a:")", R"("é\n\"\\")"});
  }
  std::string members;
  for (auto count = samples.below(4); count > 0; --count) {
    if (kind == 2) members += "\"k" + std::to_string(count) + "\":";
    members += sample_json_value(samples, depth - 1) + (count > 1 ? "," : "");
  }
  return kind == 1 ? "[" + members + "]" : "{" + members + "}";
}

}  // namespace

TEST_CASE("a JSON record gives strings as text and other values as JSON", "[common]") {
  const auto fields =
      parse_json_record(R"( {"z": "a\u00e9\u0000", "a": {"b": [1, "x"]}, "n": 1.50} )");
  REQUIRE(fields.size() == 3);
  CHECK(fields[0].name == "z");
  CHECK(fields[0].type == JsonField::Type::string);
  CHECK(fields[0].text == std::string{"aé\0", 4});
  CHECK(fields[1].type == JsonField::Type::object);
  CHECK(fields[1].text == R"({"b":[1,"x"]})");
  CHECK(fields[2].type == JsonField::Type::number);
  CHECK(fields[2].text == "1.50");
}

TEST_CASE("a JSON record keeps every digit and a damaged one is never misread", "[common]") {
  Samples samples{6};
  for (int round = 0; round < 500; ++round) {
    const auto value = "[" + sample_json_value(samples, 3) + "]";
    const auto line = R"({"payload":)" + value + "}";
    REQUIRE(parse_json_record(line).at(0).text == value);

    const auto damaged = samples.damaged(line);
    std::vector<JsonField> fields;
    if (!usage_error([&] { fields = parse_json_record(damaged); }).empty()) continue;
    const auto& field = fields.at(0);
    REQUIRE(nlohmann::json::parse(field.text) == nlohmann::json::parse(damaged).at(field.name));
  }
}

TEST_CASE("anything but one JSON object with distinct fields is refused", "[common]") {
  const auto error = [](std::string_view line) {
    return usage_error([&] { parse_json_record(line); });
  };
  for (const auto* line : {"[]", "1", R"("a")", "null"}) {
    CHECK(contains(error(line), "expected a JSON object"));
  }
  for (const auto* line : {"", "{", "{}{}", "{'a':1}", R"({"a":1,})", "{\"a\":\"\xff\"}"}) {
    CHECK(contains(error(line), "not valid JSON at byte"));
    CHECK(is_utf8(error(line)));
  }
  CHECK(contains(error({"{}\0x", 4}), "NUL"));
  CHECK(contains(error(R"({"a":1,"b":2,"a":3})"), "'a' is given twice"));

  const auto nested = [](std::size_t levels) {
    return R"({"a":)" + std::string(levels - 1, '[') + std::string(levels - 1, ']') + "}";
  };
  CHECK(error(nested(limits::json_depth)).empty());
  CHECK(contains(error(nested(limits::json_depth + 1)), "256 levels"));
  CHECK(contains(error(nested(1'000'000)), "256 levels"));
}

TEST_CASE("any bytes come back whole from the JSON that is written for them", "[common]") {
  Samples samples{7};
  for (int round = 0; round < 1000; ++round) {
    const auto bytes = samples.mix({"a", " ", "\n", "\"", "\\", "\x01", "\x7f", "é", "\xff"}, 4);
    std::string line = "{";
    append_json_bytes(line, "output", bytes);
    const auto object = nlohmann::json::parse(line + "}");
    REQUIRE(object.size() == 1);
    REQUIRE(bytes == (is_utf8(bytes) ? object.at("output").get<std::string>()
                                     : from_base64(object.at("output_base64").get<std::string>())));
  }

  std::string text;
  append_json_string(text, "a\xff");
  CHECK(text == "\"a\xef\xbf\xbd\"");
}

TEST_CASE("text with any bytes is written as JSON that another parser accepts", "[common]") {
  Samples samples{8};
  for (int round = 0; round < 1000; ++round) {
    const auto bytes = samples.mix(
        {"a", {"\0", 1}, "\x1b", "\"", "é", "\xc3", "\xed\xa0\x80", "\xf0\x9f", "\x80"}, 4);
    std::string text;
    append_json_string(text, bytes);
    const auto read = nlohmann::json::parse(text).get<std::string>();
    REQUIRE((is_utf8(bytes) ? read == bytes : contains(read, "\ufffd")));
  }
}

TEST_CASE("the items of a JSON array are read as the fields of a record are", "[common]") {
  const auto items = parse_json_array(R"([12345678901234567890, "b\"", [1, {"c":2}]])");
  REQUIRE(items.size() == 3);
  CHECK(items[0].text == "12345678901234567890");
  CHECK(items[1].text == "b\"");
  CHECK(items[2].text == R"([1,{"c":2}])");
  CHECK(parse_json_array(R"([])").empty());
}

}  // namespace drainq::test
