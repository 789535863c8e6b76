#include "producer/core/schedules/zones.h"

#include <absl/strings/ascii.h>
#include <spdlog/fmt/fmt.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <sstream>
#include <string_view>

#include "common/limits.h"
#include "common/text/text.h"
#include "drainq/error.h"
#include "producer/core/ledger/keys.h"

namespace drainq::producer {
namespace {

// This leaves out paths, and "localtime", which differs between producers.
bool is_zone_name(std::string_view name) {
  return !name.empty() && name.size() <= limits::name_bytes && absl::ascii_isupper(name.front()) &&
         std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || std::string_view{"/_+-"}.find(c) != std::string::npos;
         });
}

std::string zone_folder() {
  const char* given = std::getenv("TZDIR");
  if (given == nullptr || *given == '\0') return "/usr/share/zoneinfo/";
  return (std::filesystem::absolute(given) / "").string();
}

// Tells one state of a zone's file from another. None if there is no such file.
std::optional<std::uint64_t> zone_stamp(const std::string& name) {
  struct stat file{};
  if (!is_zone_name(name) || ::stat((zone_folder() + name).c_str(), &file) != 0 ||
      !S_ISREG(file.st_mode)) {
    return std::nullopt;
  }
  const std::array<std::int64_t, 4> marks{static_cast<std::int64_t>(file.st_ino), file.st_size,
                                          file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
  return XXH3_64bits(marks.data(), sizeof marks);
}

struct ZoneList {
  std::map<std::string, std::string> by_lower_case;
  std::uint64_t file_stamps = 0;
  std::uint64_t contents = 0;
};

std::uint64_t hash_zone_file(const std::string& name) {
  std::ostringstream named_bytes;
  named_bytes << name << std::ifstream{zone_folder() + name, std::ios::binary}.rdbuf();
  return hash_of(named_bytes.view());
}

// It opens the files only if one has been touched since `last`.
ZoneList read_zone_list(const ZoneList& last) {
  ZoneList list;
  const std::string folder = zone_folder();
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry{folder, error}, end; entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().string().substr(folder.size());
    if (!is_zone_name(name)) entry.disable_recursion_pending();
    if (const auto stamp = zone_stamp(name)) {
      list.by_lower_case.emplace(absl::AsciiStrToLower(name), name);
      list.file_stamps += *stamp;
    }
  }
  if (list.file_stamps == last.file_stamps) return last;
  for (const auto& [lower, name] : list.by_lower_case) list.contents += hash_zone_file(name);
  return list;
}

// Reading it takes milliseconds, which is too long for every turn.
std::shared_ptr<const ZoneList> recent_zone_list() {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds fresh_for{3};
  static std::mutex mutex;
  static std::shared_ptr<const ZoneList> list;
  static Clock::time_point read_at;
  const std::scoped_lock lock{mutex};
  if (!list || Clock::now() - read_at > fresh_for) {
    list = std::make_shared<const ZoneList>(read_zone_list(list ? *list : ZoneList{}));
    read_at = Clock::now();
  }
  return list;
}

}  // namespace

std::string zone_spelling(const std::string& name) {
  const std::string lower = absl::AsciiStrToLower(name);
  if (lower.empty() || lower == "utc") return {};
  if (zone_stamp(name)) return name;
  const auto list = recent_zone_list();
  const auto found = list->by_lower_case.find(lower);
  return found == list->by_lower_case.end() ? name : found->second;
}

absl::TimeZone load_zone(const std::string& name) {
  absl::TimeZone zone = absl::UTCTimeZone();
  if (name.empty()) return zone;
  if (const auto stamp = zone_stamp(name)) {
    // Abseil keeps for good what it has read under a path, even a failure. So each state of the
    // file gets its own spelling of the path.
    std::string path = zone_folder();
    for (std::uint64_t bits = *stamp; bits != 0; bits /= 2) path += bits % 2 == 0 ? "/" : "./";
    if (absl::LoadTimeZone(path + name, &zone)) return zone;
  }
  throw UsageError{
      fmt::format("the time zone '{}' is unknown: give an IANA name such as Europe/Berlin, and see "
                  "that the package tzdata is installed",
                  printable(name, limits::name_bytes))};
}

std::uint64_t zone_files_stamp() { return recent_zone_list()->contents; }

}  // namespace drainq::producer
