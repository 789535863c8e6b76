#include "common/os/descriptor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

namespace drainq {

void Descriptor::close() {
  if (fd_ >= 0) ::close(std::exchange(fd_, -1));
}

void throw_errno(std::string_view what) {
  const int code = errno;
  throw std::system_error(code, std::generic_category(), std::string{what});
}

void write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    if (const auto written = ::write(fd, bytes.data(), bytes.size()); written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      // An inherited descriptor may have been made non-blocking by another process.
      pollfd writable{.fd = fd, .events = POLLOUT};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      throw_errno("write");
    }
  }
}

Wakeup::Wakeup() : event_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!event_) throw_errno("eventfd");
}

void Wakeup::notify() const { ::eventfd_write(fd(), 1); }

void Wakeup::clear() const {
  eventfd_t count = 0;
  ::eventfd_read(fd(), &count);
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace drainq
