#include "producer/core/schedules/timetable.h"

#include <random>
#include <set>
#include <string>
#include <vector>

#include "common/text/time_text.h"
#include "drainq/error.h"
#include "producer/core/schedules/spent_times.h"
#include "tests/support/catch.h"

namespace drainq::producer {
namespace {

using TimeTexts = std::vector<std::string>;

Timetable cron_table(const std::string& cron, const std::string& zone = {}) {
  wire::ScheduleSpec spec;
  spec.set_cron(cron);
  spec.set_tz(zone);
  return {spec, 0};
}

void check_times(const Timetable& timetable, const std::string& from, const TimeTexts& expected) {
  TimeTexts times;
  for (std::int64_t time = parse_time(from); times.size() < expected.size();) {
    time = timetable.require_after(time);
    times.push_back(timetable.text(time));
  }
  CHECK(times == expected);
}

std::string cron_complaint(const std::string& cron, const std::string& zone = {}) {
  try {
    return cron_table(cron, zone).text(cron_table(cron, zone).require_after(1'800'000'000'000));
  } catch (const UsageError& error) {
    return error.what();
  }
}

}  // namespace

TEST_CASE("cron expressions are read as a crontab's are", "[schedules]") {
  const std::string tuesday = "2030-01-01T00:00:00Z";
  const std::vector<std::pair<std::string, TimeTexts>> cases{
      {"*/25 * * * *", {"01-01T00:25", "01-01T00:50", "01-01T01:00"}},
      {" 5,10-14/2\t 23  * * * ", {"01-01T23:05", "01-01T23:10", "01-01T23:12", "01-01T23:14"}},
      {"0 9 * * Thu-FRI", {"01-03T09:00", "01-04T09:00", "01-10T09:00"}},
      {"0 0 * * 7", {"01-06T00:00", "01-13T00:00"}},
      {"0 0 * * sat-sun", {"01-05T00:00", "01-06T00:00", "01-12T00:00"}},
      {"0 0 31 feb-april *", {"03-31T00:00"}},
      {"0 0 2 * mon", {"01-02T00:00", "01-07T00:00"}},    // Either day.
      {"0 0 30 2 mon", {"02-04T00:00"}},                  // Likewise.
      {"0 0 */2 * mon", {"01-07T00:00", "01-21T00:00"}},  // Both, after a *.
      {"0 0 1-7 * */7", {"01-06T00:00", "02-03T00:00"}},
      {"0\u00a09\u202f*\u00a0*\u00a0*\u200b", {"01-01T09:00"}},
      {"0 0 ? * mon", {"01-07T00:00", "01-14T00:00"}},
      {"0 0 2 * ?", {"01-02T00:00", "02-02T00:00"}},
      {"0 0 15,L * *", {"01-15T00:00", "01-31T00:00", "02-15T00:00", "02-28T00:00"}},
      {"0 0 L 2 ?", {"02-28T00:00"}},
      {"0 0 * * friL,0L", {"01-25T00:00", "01-27T00:00", "02-22T00:00", "02-24T00:00"}},
      {"0 0 * * mon#1,2#5", {"01-07T00:00", "01-29T00:00", "02-04T00:00", "03-04T00:00"}},
      {"@every 1h30m", {"01-01T01:30", "01-01T03:00"}},
      {"@Daily", {"01-02T00:00"}},
      {"@hourly", {"01-01T01:00"}},
      {"@daily", {"01-02T00:00"}},
      {"@weekly", {"01-06T00:00"}},
      {"@monthly", {"02-01T00:00"}},
  };
  for (auto [cron, times] : cases) {
    INFO(cron);
    for (std::string& time : times) time.insert(0, "2030-").append(":00Z");
    check_times(cron_table(cron), tuesday, times);
  }
  check_times(cron_table("0 0 29 2 */7"), "2088-03-01T00:00Z", {"2128-02-29T00:00:00Z"});
}

TEST_CASE("a cron expression or a zone that cannot work is refused with the cause", "[schedules]") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "five fields"},
      {"0 0 0 * * *", "and has 6"},
      {"60 * * * *", "minute"},
      {"* 24 * * *", "hour"},
      {"* * 0 * *", "of the month"},
      {"* * * 13 *", "month"},
      {"* * * * 8", "of the week"},
      {"* * * * mo", "or a name"},
      {"*/0 * * * *", "step"},
      {"*/90 * * * *", "use `every`"},
      {"1,,2 * * * *", "not ''"},
      {"* 22-2 * * *", "backwards"},
      {"? * * * *", "write *"},
      {"0 0 15W * *", "nearest weekday"},
      {"H * * * *", "choose one"},
      {"0 0 * * L", "friL"},
      {"0 0 L-2 * *", "stands alone"},
      {"0 0 * * fri#6", "from 1 to 5"},
      {"@every often", "not a duration"},
      {"@every", "@every 5m"},
      {"0 0 12 * * ? 2030", "leave out any seconds"},
      {"0 9 ? * 6L", "write days of the week by name"},
      {"CRON_TZ=Mars/Olympus @daily", "IANA"},
      {"TZ=Asia/Tokyo", "five fields"},
      {"@reboot", "short forms"},
      {"0 0 30 2 *", "never fire"},
      {"0 0 31 4,6 */2", "never fire"},
  };
  for (const auto& [cron, cause] : cases) {
    INFO(cron << ": " << cron_complaint(cron));
    CHECK(cron_complaint(cron).find(cause) != std::string::npos);
  }
  // The hour that the last Sunday of March lacks.
  CHECK(cron_complaint("* 2 25-31 3 */7", "Europe/Berlin").find("never") != std::string::npos);
  for (const char* zone :
       {"Mars/Olympus", "Europe", "localtime", "/etc/localtime", "Europe/../UTC", "+02:00"}) {
    INFO(zone);
    CHECK(cron_complaint("@daily", zone).find("IANA") != std::string::npos);
  }
}

TEST_CASE("a zone may be named in the expression, and in any case", "[schedules]") {
  const auto normal = [](const std::string& cron, const std::string& zone) {
    wire::ScheduleSpec spec;
    spec.set_cron(cron);
    spec.set_tz(zone);
    normalize_timing(spec);
    return spec.cron() + "|" + spec.tz() + "|" + std::to_string(spec.every_ms());
  };
  CHECK(normal("CRON_TZ=Asia/Tokyo 0 9 * * *", "") == "0 9 * * *|Asia/Tokyo|0");
  CHECK(normal("TZ=asia/tokyo\n@daily", "ASIA/TOKYO") == "@daily|Asia/Tokyo|0");
  CHECK(normal("@every 5m", "utc") == "||300000");
  CHECK(cron_complaint("CRON_TZ=Asia/Tokyo 0 9 * * *") == "2027-01-16T09:00:00+09:00");
  CHECK(cron_complaint("@daily", "america/new_york") == "2027-01-16T00:00:00-05:00");
  CHECK(cron_complaint("@daily", "utc") == "2027-01-16T00:00:00Z");
  CHECK(cron_complaint("CRON_TZ=Asia/Tokyo @daily", "UTC").find("only one") != std::string::npos);
}

TEST_CASE("a change of a zone's rules neither repeats a time nor leaves one out", "[schedules]") {
  // The rules were UTC+2. The signs of these names are POSIX's.
  const std::string east = "Etc/GMT-3";
  const std::string west = "Etc/GMT-1";
  const auto next_at = [](const std::string& cron, const std::string& zone, const char* now) {
    const Timetable before = cron_table(cron, "Etc/GMT-2");
    stored::Schedule state;
    state.set_next_at(before.after(parse_time(now)));
    state.set_last_scheduled_at(before.before(state.next_at(), before.after(0)));
    spend_time(state, state.last_scheduled_at());
    const Timetable timetable = cron_table(cron, zone);
    return timetable.text(next_in_zone(state, timetable, parse_time(now)));
  };
  CHECK(next_at("0 9 * * *", east, "2030-01-02T00:00Z") == "2030-01-02T09:00:00+03:00");
  CHECK(next_at("0 9 * * *", west, "2030-01-02T00:00Z") == "2030-01-02T09:00:00+01:00");
  CHECK(next_at("0 9 * * *", east, "2030-01-02T06:30Z") == "2030-01-02T09:00:00+03:00");
  CHECK(next_at("0 9 * * *", west, "2030-01-02T07:30Z") == "2030-01-03T09:00:00+01:00");
  CHECK(next_at("*/15 9-17 * * *", east, "2030-01-02T00:00Z") == "2030-01-02T09:00:00+03:00");
  CHECK(next_at("*/15 * * * *", east, "2030-01-02T00:05Z") == "2030-01-02T03:15:00+03:00");
}

TEST_CASE("a fixed time comes once when the clocks change", "[schedules]") {
  const Timetable twice = cron_table("15,45 2 * * *", "Europe/Berlin");
  check_times(twice, "2030-03-30T12:00Z",
              {"2030-03-31T03:00:00+02:00", "2030-04-01T02:15:00+02:00"});
  check_times(
      twice, "2030-10-26T12:00Z",
      {"2030-10-27T02:15:00+02:00", "2030-10-27T02:45:00+02:00", "2030-10-28T02:15:00+01:00"});
  check_times(twice, "2030-10-27T02:00+01:00", {"2030-10-28T02:15:00+01:00"});
  check_times(cron_table("@daily", "America/Santiago"), "2022-09-10T12:00Z",
              {"2022-09-11T01:00:00-03:00", "2022-09-12T00:00:00-03:00"});
  // Samoa left out a whole day.
  check_times(cron_table("0 12 * * *", "Pacific/Apia"), "2011-12-29T13:00-10:00",
              {"2011-12-31T00:00:00+14:00", "2011-12-31T12:00:00+14:00"});
}

TEST_CASE("a time with a star comes whenever the clocks show it", "[schedules]") {
  const std::vector<std::pair<std::string, std::string>> changes{
      {"Europe/Berlin", "2030-03-30T22:00Z"},       {"Europe/Berlin", "2030-10-26T22:00Z"},
      {"America/New_York", "2050-11-06T03:00Z"},    {"Australia/Lord_Howe", "2030-04-06T12:00Z"},
      {"Australia/Lord_Howe", "2030-10-05T12:00Z"},
  };
  for (const auto& [name, start] : changes) {
    absl::TimeZone zone;
    REQUIRE(absl::LoadTimeZone(name, &zone));
    const Timetable timetable = cron_table("*/20 1,2,4 * * *", name);
    // Backwards, minute by minute, so that the next match is always known.
    const std::int64_t first = parse_time(start) / 60'000;
    std::int64_t next = 0;
    for (std::int64_t minute = first + 600; minute >= first; --minute) {
      INFO(name << " " << format_time(minute * 60'000));
      if (next != 0) REQUIRE(timetable.after(minute * 60'000) == next);
      const auto shown = absl::ToCivilMinute(absl::FromUnixSeconds(minute * 60), zone);
      if (shown.minute() % 20 == 0 && std::set{1, 2, 4}.contains(shown.hour()))
        next = minute * 60'000;
    }
    REQUIRE(next != 0);
  }
}

TEST_CASE("the time before another is found however far back it is", "[schedules]") {
  wire::ScheduleSpec every;
  every.set_every_ms(7001);
  for (const Timetable& timetable :
       {cron_table("* 3 1 1,2 *"), cron_table("30 2 * * 0", "Europe/Berlin"),
        Timetable{every, 5}}) {
    const std::int64_t first = timetable.after(1'800'000'000'000);
    for (std::int64_t time = first, left = 200; left > 0; --left) {
      const std::int64_t next = timetable.after(time);
      REQUIRE(timetable.before(next, first) == time);
      REQUIRE(timetable.before(time + 1, first) == time);
      time = next;
    }
  }
}

TEST_CASE("no time is offered again, however the clock leaps", "[schedules]") {
  wire::ScheduleSpec spec;
  spec.set_every_ms(100);
  const Timetable timetable{spec, 0};
  std::mt19937_64 random{GENERATE(1U, 2U, 3U)};
  stored::Schedule state;
  std::set<std::int64_t> spent;
  std::int64_t now = 1'000'000;
  for (int step = 0; step < 2000; ++step) {
    if (random() % 20 == 0) now = 1'000'000 + static_cast<std::int64_t>(random() % 10'000'000);
    now = unspent_after(state, timetable, now);
    REQUIRE(spent.insert(now).second);
    spend_time(state, now);
    REQUIRE(state.spent_size() <= 8);
  }
}

}  // namespace drainq::producer
