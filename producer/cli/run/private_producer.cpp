#include "producer/cli/run/private_producer.h"

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>
#include <system_error>
#include <utility>

#include "common/limits.h"
#include "common/text/text.h"
#include "producer/store/sqlite_store.h"

namespace drainq::cli {
namespace {

// A socket's whole path has to fit 107 bytes, and a comma would split the address.
std::filesystem::path socket_root() {
  constexpr std::size_t longest = 70;
  const std::string root = temporary_root();
  return root.size() <= longest && root.find(',') == std::string::npos ? root : "/tmp";
}

}  // namespace

std::filesystem::path temporary_root() {
  const char* const chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != '\0' ? std::filesystem::absolute(chosen) : "/tmp";
}

PrivateFolder::PrivateFolder(const std::filesystem::path& parent, std::string_view prefix) {
  std::string name = parent / fmt::format("{}XXXXXX", prefix);
  if (::mkdtemp(name.data()) == nullptr) {
    const auto* const cause = std::strerror(errno);
    throw UsageError(fmt::format("cannot make a folder in {}: {}; set TMPDIR to another place",
                                 printable(parent.string()), cause));
  }
  path_ = name;
}

PrivateFolder::~PrivateFolder() {
  std::error_code ignored;
  if (!kept_) std::filesystem::remove_all(path_, ignored);
}

PrivateProducer::PrivateProducer(const std::filesystem::path& data,
                                 std::chrono::milliseconds consumer_timeout)
    : sockets_(socket_root(), "drainq-sockets-"),
      server_(context_, {.listen = address(),
                         .open_store = producer::sqlite_opener(data),
                         .consumer_timeout = consumer_timeout,
                         .keep = limits::duration}) {
  std::packaged_task<void(const std::stop_token&)> serving{
      [this](const std::stop_token& stop) { server_.run(stop); }};
  outcome_ = serving.get_future();
  thread_ = std::jthread{std::move(serving)};
}

void PrivateProducer::check() {
  if (outcome_.valid() && outcome_.wait_for(std::chrono::seconds{0}) == std::future_status::ready) {
    outcome_.get();
  }
}

}  // namespace drainq::cli
