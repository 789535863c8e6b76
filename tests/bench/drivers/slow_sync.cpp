// Loaded with LD_PRELOAD, this makes each of a process's syncs take at least 5 ms.

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <thread>

namespace {

int sync_slowly(long call, int descriptor) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds{5};
  const auto result = static_cast<int>(syscall(call, descriptor));
  const int error = errno;
  std::this_thread::sleep_until(end);
  errno = error;
  return result;
}

}  // namespace

extern "C" int fsync(int descriptor) { return sync_slowly(SYS_fsync, descriptor); }

extern "C" int fdatasync(int descriptor) { return sync_slowly(SYS_fdatasync, descriptor); }
