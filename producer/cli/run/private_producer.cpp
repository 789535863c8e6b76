#include "producer/cli/run/private_producer.h"

#include <string>
#include <utility>

#include "common/limits.h"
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
