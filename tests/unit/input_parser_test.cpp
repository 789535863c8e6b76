#include "producer/format/input_parser.h"

#include <drainq/error.h>

#include <algorithm>
#include <cstddef>
#include <nlohmann/json.hpp>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/limits.h"
#include "common/text/text.h"
#include "tests/support/catch.h"

namespace drainq::format {
namespace {

struct ParsedInput {
  std::vector<std::string> payloads;
  std::vector<wire::JobOptions> options;
  std::string error;
};

ParsedInput parse_in_blocks(InputFormat format, std::string_view bytes,
                            std::size_t block = 65'536) {
  ParsedInput parsed;
  InputParser parser{format};
  try {
    while (!parser.at_end()) {
      if (bytes.empty()) parser.close();
      parser.feed(bytes.substr(0, block));
      bytes.remove_prefix(std::min(block, bytes.size()));
      while (const auto entry = parser.next()) {
        parsed.payloads.emplace_back(entry->payload);
        if (entry->options != nullptr) parsed.options.push_back(*entry->options);
      }
    }
  } catch (const UsageError& error) {
    parsed.error = error.what();
  }
  return parsed;
}

std::string random_line(std::mt19937& random, std::string_view excluded) {
  std::string line;
  for (const auto size = 1 + (random() % 12); line.size() < size;) {
    const auto byte = static_cast<char>(random());
    if (excluded.find(byte) == std::string_view::npos) line += byte;
  }
  return line;
}

// As an editor might save them.
std::string saved_untidily(std::mt19937& random, const std::vector<std::string>& lines) {
  const auto line_end = [&] { return random() % 2 == 0 ? "\n" : "\r\n"; };
  std::string file = random() % 2 == 0 ? "\xEF\xBB\xBF" : "";
  for (const auto& line : lines) {
    while (random() % 4 == 0) file += line_end();
    file += line;
    // With no LF anywhere, a CR would end a line.
    if (&line != &lines.back() || lines.size() == 1 || random() % 2 == 0) file += line_end();
  }
  return file;
}

TEST_CASE("lines come back whole however they are saved and cut into blocks", "[input]") {
  for (unsigned seed = 0; seed < 500; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    std::vector<std::string> lines(random() % 8);
    for (auto& line : lines) line = random_line(random, {"\0\n", 2}) + ' ';
    const auto parsed =
        parse_in_blocks(InputFormat::lines, saved_untidily(random, lines), 1 + (random() % 9));
    REQUIRE(parsed.error.empty());
    REQUIRE(parsed.payloads == lines);
  }
}

TEST_CASE("items split on NUL keep their line ends", "[input]") {
  for (unsigned seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    std::vector<std::string> items(1 + (random() % 8));
    std::string file;
    for (auto& item : items) file += (item = random_line(random, {"\0", 1}) + "\r\n") + '\0';
    if (random() % 2 == 0) file.pop_back();
    REQUIRE(parse_in_blocks(InputFormat::null_separated, file, 1 + (random() % 9)).payloads ==
            items);
  }
}

TEST_CASE("job records give back their payloads and only their own options", "[input]") {
  for (unsigned seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    std::vector<std::string> payloads(random() % 6);
    std::vector<std::string> records;
    std::vector<int> priorities;
    for (auto& payload : payloads) {
      payload = random_line(random, "");
      nlohmann::json record;
      if (is_utf8(payload)) {
        record["payload"] = payload;
      } else {
        record["payload_base64"] = to_base64(payload);
      }
      priorities.push_back(random() % 2 == 0 ? 0 : static_cast<int>(random()));
      if (priorities.back() != 0) record["priority"] = priorities.back();
      records.push_back(record.dump(-1, ' ', random() % 2 == 0));
    }
    const auto parsed =
        parse_in_blocks(InputFormat::records, saved_untidily(random, records), 1 + (random() % 40));
    REQUIRE(parsed.payloads == payloads);
    for (std::size_t i = 0; i < payloads.size(); ++i) {
      REQUIRE(parsed.options[i].priority() == priorities[i]);
    }
  }
}

TEST_CASE("damaged input gives the same entries and error in blocks of any size", "[input]") {
  const std::string sound = "\xEF\xBB\xBF{\"payload\":\"a\",\"delay\":5}\r\n\n{\"payload\":[1]}\n";
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    auto file = sound;
    file[random() % file.size()] = std::string_view{"\0\n\r\"{1", 6}[random() % 6];
    for (const auto format : {InputFormat::lines, InputFormat::records}) {
      const auto whole = parse_in_blocks(format, file);
      const auto pieces = parse_in_blocks(format, file, 1 + (random() % 5));
      REQUIRE(pieces.payloads == whole.payloads);
      REQUIRE(pieces.error == whole.error);
    }
  }
}

TEST_CASE("a record's payload keeps every digit and its options take units", "[input]") {
  const auto parsed = parse_in_blocks(
      InputFormat::records,
      R"({"payload":{"n":123456789012345678901.10},"job_timeout":"2m","backoff":1.5,"group":null})");
  REQUIRE(parsed.payloads == std::vector<std::string>{R"({"n":123456789012345678901.10})"});
  CHECK(parsed.options[0].job_timeout_ms() == 120'000);
  CHECK(parsed.options[0].backoff_ms() == 1500);
  CHECK(parsed.options[0].group().empty());
}

TEST_CASE("a CR ends lines only in an input that has no LF", "[input]") {
  using Lines = std::vector<std::string>;
  const auto block = GENERATE(1U, 100U);
  const auto read = [&](InputFormat format, std::string_view bytes) {
    return parse_in_blocks(format, bytes, block).payloads;
  };
  CHECK(read(InputFormat::lines,
             "\xEF\xBB\xBF"
             "a\r\rb\rc") == Lines{"a", "b", "c"});
  CHECK(read(InputFormat::records, "{\"payload\":1}\r{\"payload\":2}\r") == Lines{"1", "2"});
  CHECK(read(InputFormat::lines, "a\rb\nc\rd") == Lines{"a\rb", "c\rd"});
  CHECK(read(InputFormat::null_separated, "a\rb") == Lines{"a\rb"});

  const std::string half(limits::payload_bytes / 2, 'x');
  CHECK(parse_in_blocks(InputFormat::lines, half + '\r' + half + '\r' + half).payloads.size() == 3);
}

TEST_CASE("records may be written as a data frame writes them", "[input]") {
  const auto parsed = parse_in_blocks(
      InputFormat::records,
      R"({"payload":"a","payload_base64":null,"priority":5.0,"attempts":1e2,"group":1.0})"
      "\n"
      R"({"payload":null,"payload_base64":"Yg==","priority":"+5","delay":1e-03})"
      "\n"
      R"({"payload":null,"payload_base64":null})");
  REQUIRE(parsed.payloads == std::vector<std::string>{"a", "b", "null"});
  CHECK(parsed.options[0].priority() == 5);
  CHECK(parsed.options[0].attempts() == 100);
  CHECK(parsed.options[0].group() == "1.0");
  CHECK(parsed.options[1].priority() == 5);
  CHECK(parsed.options[1].delay_ms() == 1);
}

TEST_CASE("a bad record is refused with its line and its cause", "[input]") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"payload":1,"priorty":null})", "unknown field 'priorty'"},
      {R"({"priority":1})", "needs either payload"},
      {R"({"payload":1,"payload_base64":""})", "needs either payload"},
      {R"({"payload_base64":1234})", "must be a string"},
      {R"({"payload":1,"attempts":0})", "attempts: '0'"},
      {R"({"payload":1,"priority":2147483648})", "priority: '2147483648'"},
      {R"({"payload":1,"group":["a"]})", "group must be"},
      {R"({"payload":1,"group":""})", "group: a key has"},
      {R"({"payload":1,"delay":1,"at":"2030-01-01T00:00:00Z"})", "not both"},
      {R"({"payload":1,"priority":5.5})", "priority: '5.5'"},
      {"{\n  \"payload\": 1\n}", "one record a line"},
      {R"([{"payload":1}])", "one record a line"},
      {R"({"payload":1},)", "one record a line"},
      {R"({"payload":1,"debounce":"k","group":"g"})", "debounce goes with neither"},
      {R"({"payload":1,"with_results":true})", "only with a job or a batch"},
      {R"({"payload":NaN})", "NaN or Infinity"},
      {R"({"payload":[nan]})", "NaN or Infinity"},
      {R"({"payload":{"a":-Infinity}})", "NaN or Infinity"},
      {"# users", "a comment"},
      {R"({"payload":1} // one)", "a comment"},
      {R"({"payload":/* one */1})", "a comment"},
      {"```json", "a Markdown fence"},
      {R"({"payload":None})", "true, false and null"},
      {"{'payload':1}", "a quotation mark other than"},
      {"{“payload”:1}", "a quotation mark other than"},
      {"{payload:1}", "a name without quotation marks"},
      {R"({"payload":cat})", "text needs quotation marks"},
      {R"({"payload":1, })", "a comma before a closing bracket"},
      {R"({"payload":"C:\users"})", "a backslash that begins no escape"},
      {R"({"payload":"C:\in"})", "a backslash that begins no escape"},
      {"{\"payload\":\"a\tb\"}", "a control character"},
      {"{\"payload\":\"caf\xe9\"}", "not valid UTF-8"},
      {R"({"payload":"\ud83d"})", "half of a surrogate pair"},
      {R"({"payload":"\ude00"})", "half of a surrogate pair"},
      {R"({"payload":)", "ended too soon"}};
  for (const auto& [record, cause] : cases) {
    const auto error = parse_in_blocks(InputFormat::records, "{\"payload\":0}\n \n" + record).error;
    CAPTURE(error);
    CHECK(error.starts_with("line 3: "));
    CHECK(error.find(cause) != std::string::npos);
  }
}

TEST_CASE("files with byte-order marks give the same jobs when they are joined", "[input]") {
  using Lines = std::vector<std::string>;
  const auto block = GENERATE(1U, 2U, 100U);
  const std::string mark = "\xEF\xBB\xBF";
  const auto joined = [&](InputFormat format, const Lines& files) {
    std::string bytes;
    for (const auto& file : files) bytes += mark + file;
    return parse_in_blocks(format, bytes, block);
  };
  CHECK(
      joined(InputFormat::lines, {"a\r\nb\r\n", "", "c\n", "\nd", "e", "", "f\ng", ""}).payloads ==
      Lines{"a", "b", "c", "d", "e", "f", "g"});
  const auto records = joined(
      InputFormat::records,
      {"{\"payload\":1}\n", "\n", R"({"payload":"a)" + mark + R"(b"})", "{\"payload\":3}\nx"});
  CHECK(records.payloads == Lines{"1", "a" + mark + "b", "3"});
  CHECK(records.error.starts_with("line 4: "));

  CHECK(parse_in_blocks(InputFormat::lines, "a" + mark + "b").payloads == Lines{"a" + mark + "b"});
  CHECK(joined(InputFormat::null_separated, {"a"}).payloads == Lines{mark + "a"});
}

TEST_CASE("UTF-16 is refused by its mark, though it has no NUL byte", "[input]") {
  CHECK(parse_in_blocks(InputFormat::lines, "\xFF\xFE\xE5\x65\x2C\x67", 1)
            .error.starts_with("line 1: it begins as UTF-16"));
}

TEST_CASE("a byte-order mark after a separator is refused where `paste` may have left it",
          "[input]") {
  const std::string mark = "\xEF\xBB\xBF";
  const std::size_t block = GENERATE(1U, 100U);
  const std::string pasted = (GENERATE(false, true) ? mark : "") + "a\t" + mark + "b\nc\td";
  CHECK(parse_in_blocks(InputFormat::lines, pasted, block)
            .error.starts_with("line 1: it has a byte-order mark"));
  CHECK(parse_in_blocks(InputFormat::lines, mark + "a;\nb;" + mark + "c;", block).payloads ==
        std::vector<std::string>{"a;", "b;", "c;"});
}

TEST_CASE("a byte-order mark and a CR do not count towards a line's limit", "[input]") {
  const std::string longest(limits::payload_bytes, 'x');
  const auto parsed =
      parse_in_blocks(InputFormat::lines, "\xEF\xBB\xBF" + longest + "\r\n" + longest + "x");
  CHECK(parsed.payloads.size() == 1);
  CHECK(parsed.error.starts_with("line 2: it is too long"));
}

}  // namespace
}  // namespace drainq::format
