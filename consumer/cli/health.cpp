#include "consumer/cli/health.h"

#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string_view>
#include <system_error>
#include <vector>

#include "common/log.h"
#include "common/os/files.h"
#include "common/text/text.h"

namespace drainq::consumer {
namespace {

constexpr std::string_view health_prefix = "drainq-health-";
constexpr std::int64_t health_lasts_ms = 3000;

struct HealthRecord {
  std::int64_t healthy_until = 0;  // 0 while it says that it is not.
  std::string pid;
  std::string connect;
  std::string name;
  std::string trouble;
};

struct HealthSearch {
  std::filesystem::path folder;
  std::vector<HealthRecord> records;
  std::string doubt;  // Why a consumer may be running that is not among them.
};

std::int64_t health_clock_ms() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

// Even if it does not exist.
std::filesystem::path health_folder() {
  std::error_code error;
  std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  if (error) folder = variable("TMPDIR");
  return std::filesystem::weakly_canonical(folder / health_prefix, error).parent_path();
}

std::optional<HealthRecord> read_health_record(const Descriptor& file) {
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return std::nullopt;
  if (::geteuid() != 0 && status.st_uid != ::geteuid()) return std::nullopt;

  std::array<char, 8192> text{};
  if (::read(file.get(), text.data(), text.size() - 1) <= 0)
    return std::nullopt;  // Not yet locked.
  HealthRecord record;
  std::istringstream fields{text.data()};
  fields >> record.healthy_until >> record.pid >> std::ws;
  std::getline(fields, record.connect);
  std::getline(fields, record.name);
  std::getline(fields, record.trouble);
  return record;
}

// It also removes the files of consumers that were killed.
void search_health_folder(HealthSearch& search) {
  std::error_code error;
  for (const auto& path : list_folder(search.folder, error)) {
    if (!path.filename().native().starts_with(health_prefix)) continue;
    const Descriptor file{::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    const auto record = read_health_record(file);
    if (!record) continue;
    if (::flock(file.get(), LOCK_SH | LOCK_NB) == 0) {
      ::unlink(path.c_str());
    } else {
      search.records.push_back(*record);
    }
  }
  if (error) search.doubt = fmt::format("TMPDIR cannot be read: {}", error.message());
}

void search_open_files(const std::filesystem::path& process, HealthSearch& search) {
  const std::string pid = process.filename();
  std::error_code error;
  const auto links = list_folder(process / "fd", error);
  if (error == std::errc::permission_denied && search.doubt.empty()) {
    search.doubt = fmt::format(
        "the consumer with PID {} cannot be checked by this user: ask as its user or as root", pid);
  }
  for (const auto& link : links) {
    const auto target = std::filesystem::read_symlink(link, error);
    if (!target.filename().native().starts_with(health_prefix)) continue;
    const auto record =
        read_health_record(Descriptor{::open(link.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)});
    if (!record || record->pid != pid) continue;  // Another probe, or one in a container.
    if (target.parent_path() == search.folder) {
      search.records.push_back(*record);
    } else if (search.doubt.empty()) {
      search.doubt = fmt::format("no such consumer uses this TMPDIR; the one with PID {} uses {}",
                                 pid, printable(target.parent_path().native()));
    }
  }
}

void search_processes(HealthSearch& search) {
  for (const auto& process : list_folder("/proc")) {
    std::string program;
    std::ifstream{process / "comm"} >> program;
    if (program == "drainq-consumer") search_open_files(process, search);
  }
}

}  // namespace

HealthFile::HealthFile(const std::string& connect, const std::string& name)
    : labels_(fmt::format("{}\n{}\n{}\n", ::getpid(), printable(connect), printable(name))) {
  try {
    HealthSearch stale{.folder = health_folder()};
    search_health_folder(stale);
    record_.emplace(std::filesystem::temp_directory_path() / health_prefix);
    if (::flock(record_->file.get(), LOCK_EX) != 0) throw_errno(record_->path);
    update(false);
  } catch (const std::system_error& error) {
    log().warn("--health will not find this consumer ({}): set TMPDIR to a writable folder",
               error.code().message());
  }
}

void HealthFile::update(bool healthy) {
  if (!record_) return;
  const std::string text = fmt::format(
      "{:20}\n{}{}\n", healthy ? health_clock_ms() + health_lasts_ms : 0, labels_, trouble_);
  // If this fails the last time runs out, and the probe fails as it should.
  [[maybe_unused]] const auto written = ::pwrite(record_->file.get(), text.data(), text.size(), 0);
}

std::optional<std::string> find_health_problem(const std::string& connect,
                                               const std::string& name) {
  HealthSearch search{.folder = health_folder()};
  search_health_folder(search);
  search_processes(search);
  bool found = false;
  for (const HealthRecord& record : search.records) {
    if (!connect.empty() && record.connect != printable(connect)) continue;
    if (!name.empty() && record.name != printable(name)) continue;
    found = true;
    if (record.healthy_until == 0 && !record.trouble.empty()) {
      return fmt::format("in the consumer with PID {}, {}", printable(record.pid),
                         printable(record.trouble));
    }
    if (record.healthy_until == 0) {
      return fmt::format(
          "the consumer with PID {} has not lately heard from the producer at {}, cannot reach "
          "its results socket, or has a handler that has not started",
          printable(record.pid), printable(record.connect));
    }
    if (record.healthy_until < health_clock_ms()) {
      return fmt::format("the consumer with PID {} is stopped or stuck", printable(record.pid));
    }
  }
  if (found) return std::nullopt;
  if (!search.doubt.empty()) return search.doubt;
  return connect.empty() && name.empty() ? "no consumer is running here"
                                         : "no consumer with this --connect and --name runs here";
}

}  // namespace drainq::consumer
