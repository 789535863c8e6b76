#include "consumer/cli/health.h"

#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <string_view>
#include <system_error>
#include <vector>

#include "common/log.h"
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
};

std::int64_t health_clock_ms() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

// It also removes the files of consumers that were killed.
std::vector<HealthRecord> read_health_records() {
  std::vector<HealthRecord> records;
  for (const auto& entry :
       std::filesystem::directory_iterator{std::filesystem::temp_directory_path()}) {
    if (!entry.path().filename().native().starts_with(health_prefix)) continue;
    const Descriptor file{
        ::open(entry.path().c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) continue;
    if (::geteuid() != 0 && status.st_uid != ::geteuid()) continue;

    std::array<char, 4096> text{};
    if (::read(file.get(), text.data(), text.size() - 1) <= 0) continue;  // Not yet locked.
    if (::flock(file.get(), LOCK_SH | LOCK_NB) == 0) {
      ::unlink(entry.path().c_str());
      continue;
    }
    HealthRecord& record = records.emplace_back();
    std::istringstream fields{text.data()};
    fields >> record.healthy_until >> record.pid >> std::ws;
    std::getline(fields, record.connect);
    std::getline(fields, record.name);
  }
  return records;
}

}  // namespace

HealthFile::HealthFile(const std::string& connect, const std::string& name)
    : labels_(fmt::format("{}\n{}\n{}\n", ::getpid(), printable(connect), printable(name))) {
  try {
    read_health_records();
    path_ = std::filesystem::temp_directory_path() / fmt::format("{}XXXXXX", health_prefix);
    file_ = Descriptor{::mkostemp(path_.data(), O_CLOEXEC)};
    if (!file_ || ::flock(file_.get(), LOCK_EX) != 0) throw_errno(path_);
    update(false);
  } catch (const std::system_error& error) {
    log().warn("--health will not find this consumer ({}): set TMPDIR to a writable folder",
               error.code().message());
  }
}

HealthFile::~HealthFile() {
  if (file_) ::unlink(path_.c_str());
}

void HealthFile::update(bool healthy) {
  const std::string text =
      fmt::format("{:20}\n{}", healthy ? health_clock_ms() + health_lasts_ms : 0, labels_);
  // If this fails the last time runs out, and the probe fails as it should.
  [[maybe_unused]] const auto written = ::pwrite(file_.get(), text.data(), text.size(), 0);
}

std::optional<std::string> find_health_problem(const std::string& connect,
                                               const std::string& name) {
  std::vector<HealthRecord> records;
  try {
    records = read_health_records();
  } catch (const std::system_error& error) {
    return fmt::format("TMPDIR cannot be read: {}", error.code().message());
  }
  bool found = false;
  for (const HealthRecord& record : records) {
    if (!connect.empty() && record.connect != printable(connect)) continue;
    if (!name.empty() && record.name != printable(name)) continue;
    found = true;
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
  return connect.empty() && name.empty() ? "no consumer is running here"
                                         : "no consumer with this --connect and --name runs here";
}

}  // namespace drainq::consumer
