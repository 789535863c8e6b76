#include "common/step.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sodium.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstddef>

#include "common/limits.h"
#include "common/text/text.h"
#include "drainq/error.h"

namespace drainq {
namespace {

// Calls `move` with what is left, until it has moved all the bytes.
template <class Move>
bool move_all(void* bytes, std::size_t size, const Move& move) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t moved = move(static_cast<char*>(bytes) + done, size - done);
    if (moved == 0 || (moved < 0 && errno != EINTR)) return false;
    if (moved > 0) done += static_cast<std::size_t>(moved);
  }
  return true;
}

}  // namespace

void check_step_name(std::string_view what, std::string_view name) {
  if (name.empty() || name.size() > limits::step_name_bytes || printable(name) != name) {
    throw UsageError{fmt::format("a {}'s name is 1 to {} bytes of printable UTF-8, not '{}'", what,
                                 limits::step_name_bytes, printable(name, limits::name_bytes))};
  }
}

void check_step(const wire::Step& step) {
  check_step_name("step", step.name());
  const auto refuse = [&](const std::string& why) {
    throw UsageError{describe_step(step.name()) + ' ' + why};
  };
  if (!wire::Step::Kind_IsValid(step.kind())) refuse("is of a kind that is not known here");
  if (step.result().size() > limits::step_result_bytes) {
    refuse(fmt::format(
        "has a result over the limit of {} MiB: write it to a file, and give the file's name",
        limits::step_result_bytes / limits::mib));
  }
  if ((step.kind() == wire::Step::SIGNAL) == step.signals().empty() ||
      step.signals_size() > static_cast<int>(limits::awaited_signals)) {
    refuse(fmt::format("may wait for 1 to {} names of signals", limits::awaited_signals));
  }
  for (const std::string& signal : step.signals()) check_step_name("signal", signal);
  if (step.kind() == wire::Step::CHILDREN) check_name("batch", step.batch());
  if (step.undo().empty()) return;
  if (step.kind() != wire::Step::WORK) refuse("does no work, and so has no undo");
  check_name("queue", step.undo());
}

void check_signal(std::string_view name, std::string_view value) {
  check_step_name("signal", name);
  if (value.size() <= limits::step_result_bytes) return;
  throw UsageError{fmt::format("a signal's value is over the limit of {} MiB",
                               limits::step_result_bytes / limits::mib)};
}

std::string describe_step(std::string_view name) {
  return "step '" + printable(name, limits::step_name_bytes) + "'";
}

UsageError nested_wait(std::string_view name) {
  return UsageError{describe_step(name) +
                    " waits inside another step, and would hold its slot: wait outside of it"};
}

std::string step_key(JobId job, std::int64_t submitted_at, std::string_view name,
                     std::uint32_t generation) {
  // Other systems hold these keys, so the way they are computed must not change.
  const std::string text = fmt::format("{} {} {} {}", job, submitted_at, generation, name);
  std::array<unsigned char, 16> hash{};
  crypto_generichash(hash.data(), hash.size(), reinterpret_cast<const unsigned char*>(text.data()),
                     text.size(), nullptr, 0);
  return fmt::format("{:02x}", fmt::join(hash, ""));
}

Descriptor step_socket(std::string_view name, bool listens) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t bytes = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + bytes);
  const auto* const place = reinterpret_cast<const sockaddr*>(&address);
  Descriptor socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (!socket ||
      (listens ? ::bind(socket.get(), place, size) != 0 || ::listen(socket.get(), SOMAXCONN) != 0
               : ::connect(socket.get(), place, size) != 0)) {
    throw_errno(listens ? "cannot make a socket for steps" : "cannot reach the job's consumer");
  }
  return socket;
}

bool send_sized(int socket, const google::protobuf::MessageLite& message) {
  std::string bytes = message.SerializeAsString();
  std::size_t size = bytes.size();
  const auto send = [&](char* at, std::size_t left) {
    return ::send(socket, at, left, MSG_NOSIGNAL);
  };
  return move_all(&size, sizeof size, send) && move_all(bytes.data(), size, send);
}

bool receive_sized(int socket, google::protobuf::MessageLite& message) {
  std::size_t size = 0;
  const auto receive = [&](char* at, std::size_t left) { return ::recv(socket, at, left, 0); };
  if (!move_all(&size, sizeof size, receive) || size > 2 * limits::step_result_bytes) return false;
  std::string bytes(size, '\0');
  return move_all(bytes.data(), size, receive) && message.ParseFromString(bytes);
}

}  // namespace drainq
