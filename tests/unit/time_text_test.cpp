#include "common/text/time_text.h"

#include <array>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <string>

#include "common/limits.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/samples.h"

namespace drainq::test {

TEST_CASE("a duration is a number with a unit or a number of seconds", "[common]") {
  CHECK(parse_duration("500ms").count() == 500);
  CHECK(parse_duration("30").count() == 30'000);
  CHECK(parse_duration("1.1s").count() == 1100);
  CHECK(parse_duration("1.5m").count() == 90'000);
  CHECK(parse_duration("2h").count() == 7'200'000);
  for (const auto* text : {"1h30m", "1h 30m", "90min", "90 minutes", " 1.5H ", "1 hour 1800 sec"}) {
    CHECK(parse_duration(text).count() == 5'400'000);
  }
  CHECK(parse_duration("2w") == std::chrono::days{14});
  CHECK(parse_duration("0").count() == 0);
  CHECK(parse_duration("0.01ms").count() == 1);
  CHECK(parse_duration("36500d") == limits::duration);
  CHECK(contains(usage_error([] { parse_duration("36501d"); }), "too long"));
  for (const auto* text : {"", "s", ".", "-1s", "1e3", "inf", "nan", "1,5s", "1.2.3", "5M", "1h30",
                           "30m1h", "1m1m", "1 2s", "1s S", "1 month"}) {
    CHECK(contains(usage_error([&] { parse_duration(text); }), "is not a duration"));
  }
}

TEST_CASE("a duration keeps every millisecond and a damaged one stays in range", "[common]") {
  Samples samples{3};
  for (int round = 0; round < 1000; ++round) {
    const auto ms = static_cast<std::int64_t>(samples.below(limits::duration.count()));
    const auto text =
        std::to_string(ms / 1000) + "." + std::to_string(1000 + (ms % 1000)).substr(1) + "s";
    REQUIRE(parse_duration(text).count() == ms);

    std::chrono::milliseconds read{0};
    usage_error([&] { read = parse_duration(samples.damaged(text)); });
    REQUIRE((read.count() >= 0 && read <= limits::duration));
  }
}

TEST_CASE("a duration is rounded for people and carries into the next unit", "[common]") {
  const auto text = [](std::int64_t ms) { return format_duration(std::chrono::milliseconds{ms}); };
  CHECK(text(-5) == "0ms");
  CHECK(text(250) == "250ms");
  CHECK(text(4160) == "4.2s");
  CHECK(text(30'000) == "30s");
  CHECK(text(59'960) == "1m00s");
  CHECK(text(185'000) == "3m05s");
  CHECK(text(3'599'600) == "1h00m");
  CHECK(text(7'800'000) == "2h10m");
  CHECK(text(93'600'000) == "1d02h");
  for (const std::int64_t ms : {250, 4200, 185'000, 7'800'000, 93'600'000}) {
    CHECK(parse_duration(text(ms)).count() == ms);
  }
}

TEST_CASE("a time is RFC 3339 with any offset and any fraction", "[common]") {
  CHECK(parse_time("1970-01-01T00:00:01Z") == 1000);
  CHECK(parse_time("1970-01-01t01:30:00.5+01:30") == 500);
  CHECK(parse_time("1969-12-31 23:00:00.123999999-01:00") == 123);
  CHECK(parse_time("2016-12-31T23:59:60z") == parse_time("2017-01-01T00:00:00Z"));
  for (const auto* text : {"1970-01-01T00:01Z", "1970-01-01 00:01:00 UTC", "1970-01-01T01:01+01",
                           "1970-01-01 01:01:00 +0100"}) {
    CHECK(parse_time(text) == 60'000);
  }
  CHECK(contains(usage_error([] { parse_time("2030-01-31 09:00"); }), "no time zone"));
  for (const auto* text :
       {"", "2030-01-31", "2030-01-31T09:00:00", "2030-02-29T09:00:00Z", "2030-13-01T09:00:00Z",
        "2030-01-31T24:00:00Z", "2030-01-31T09:00:00.Z", "2030-01-31T09:00:00+24:00",
        "2030-01-31T09:00:00Zx", "31/01/2030 09:00:00Z"}) {
    CHECK(contains(usage_error([&] { parse_time(text); }), "RFC 3339"));
  }
}

TEST_CASE("a time is written as the C library writes it and read back whole", "[common]") {
  CHECK(format_time(-1) == "1969-12-31T23:59:59.999Z");
  Samples samples{4};
  for (int round = 0; round < 1000; ++round) {
    const auto ms = static_cast<std::int64_t>(samples.below(253'402'300'800'000));
    const std::time_t seconds = ms / 1000;
    std::tm fields{};
    std::array<char, 32> expected{};
    std::strftime(expected.data(), expected.size(), "%FT%T.", gmtime_r(&seconds, &fields));
    const auto text = format_time(ms);
    REQUIRE(text.starts_with(expected.data()));
    REQUIRE(parse_time(text) == ms);
    REQUIRE_NOTHROW(usage_error([&] { parse_time(samples.damaged(text)); }));
  }
}

}  // namespace drainq::test
