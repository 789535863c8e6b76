// Linked into the programs under ThreadSanitizer, to restore two orderings that it loses.
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>
#include <zmq.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>

namespace {

// One of many, so that a frame orders its own sender and receiver and seldom any others.
std::atomic<unsigned>& handovers_of(zmq_msg_t* frame) {
  static std::array<std::atomic<unsigned>, 1021> handovers;
  return handovers.at(reinterpret_cast<std::uintptr_t>(zmq_msg_data(frame)) % handovers.size());
}

auto* in_libzmq(const char* name) {
  return reinterpret_cast<int (*)(zmq_msg_t*, void*, int)>(::dlsym(RTLD_NEXT, name));
}

}  // namespace

// libzmq is not instrumented, so a frame that crosses inproc would seem to be read in a race.
extern "C" int zmq_msg_send(zmq_msg_t* frame, void* socket, int flags) {
  static auto* const send = in_libzmq("zmq_msg_send");
  handovers_of(frame).fetch_add(1, std::memory_order_release);
  return send(frame, socket, flags);
}

extern "C" int zmq_msg_recv(zmq_msg_t* frame, void* socket, int flags) {
  static auto* const receive = in_libzmq("zmq_msg_recv");
  const int size = receive(frame, socket, flags);
  if (size >= 0) static_cast<void>(handovers_of(frame).load(std::memory_order_acquire));
  return size;
}

// ThreadSanitizer's own is a plain fork, which does not wait for the child to exec or exit.
extern "C" pid_t vfork() noexcept {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return -1;
  const pid_t pid = ::fork();
  if (pid == 0) return 0;
  const int error = errno;
  ::close(ends[1]);
  char none = 0;
  while (::read(ends[0], &none, 1) < 0 && errno == EINTR) {
  }
  ::close(ends[0]);
  errno = error;
  return pid;
}
