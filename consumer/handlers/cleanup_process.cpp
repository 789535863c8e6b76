#include "consumer/handlers/cleanup_process.h"

#include <fcntl.h>
#include <spdlog/fmt/fmt.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "common/os/signals.h"
#include "drainq/error.h"

namespace drainq::consumer {
namespace {

std::filesystem::path make_scratch_folder() {
  std::error_code error;
  const auto parent = std::filesystem::temp_directory_path(error);
  std::string name = parent / "drainq-consumer-XXXXXX";
  if (!error && ::mkdtemp(name.data()) == nullptr) error.assign(errno, std::generic_category());
  if (error) {
    throw UsageError(
        fmt::format("cannot make a folder for checkpoints ({}): set TMPDIR to a writable folder",
                    error.message()));
  }
  return std::filesystem::absolute(name);
}

}  // namespace

CleanupProcess::CleanupProcess(std::size_t entries, bool adopts)
    : folder_(make_scratch_folder()),
      folder_lock_(::open(folder_.c_str(), O_RDONLY | O_CLOEXEC)),
      adopts_(adopts || ::getpid() == 1) {
  if (adopts && ::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) throw_errno("prctl");
  ::flock(folder_lock_.get(), LOCK_EX | LOCK_NB);  // systemd-tmpfiles spares a locked folder.

  void* shared = ::mmap(nullptr, entries * sizeof(Entry), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw_errno("mmap");
  entries_ = {static_cast<Entry*>(shared), entries};
  std::uninitialized_value_construct(entries_.begin(), entries_.end());
  for (std::size_t i = 0; i < entries; ++i) entries_[i].number = i;
  unreserved_ = entries_;

  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw_errno("socketpair");
  }
  lifeline_ = Descriptor{ends[0]};
  const Descriptor far_end{ends[1]};
  pid_ = ::fork();
  if (pid_ < 0) throw_errno("fork");
  if (pid_ == 0) wait_and_clean_up(far_end.get());
}

// The parent may have had threads, so nothing here allocates or locks.
void CleanupProcess::wait_and_clean_up(int lifeline) const {
  block_signals();
  ::setsid();
  // Whoever kills the consumer by its name or its command line must miss this process.
  constexpr const char* name = "drainq-guardian";
  ::prctl(PR_SET_NAME, name);
  std::strncpy(program_invocation_name, name, std::strlen(program_invocation_name));
  ::dup2(lifeline, STDIN_FILENO);
  ::closefrom(STDIN_FILENO + 1);

  char byte = 0;
  while (::read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR) {
  }
  for (const Entry& entry : entries_) {
    if (const pid_t group = entry.group; group > 0) ::kill(-group, SIGKILL);
  }
  if (::access(folder_.c_str(), F_OK) == 0) {
    ::execl("/bin/rm", "rm", "-rf", "--", folder_.c_str(), nullptr);
  }
  ::_exit(0);
}

CleanupProcess::~CleanupProcess() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
  ::shutdown(lifeline_.get(), SHUT_RDWR);
  ::kill(pid_, SIGCONT);
  ::waitpid(pid_, nullptr, 0);
  ::munmap(entries_.data(), entries_.size_bytes());
}

std::span<CleanupProcess::Entry> CleanupProcess::reserve(std::size_t count) {
  return std::exchange(unreserved_, unreserved_.subspan(count)).first(count);
}

std::span<CleanupProcess::Entry> CleanupProcess::reserve_last(std::size_t count) {
  return std::exchange(unreserved_, unreserved_.first(unreserved_.size() - count)).last(count);
}

const std::filesystem::path& CleanupProcess::folder() const {
  struct stat status{};
  if (::lstat(folder_.c_str(), &status) != 0) {
    const bool exists = ::mkdir(folder_.c_str(), S_IRWXU) == 0 || errno == EEXIST;
    if (!exists || ::lstat(folder_.c_str(), &status) != 0) {
      throw_errno("cannot make the folder for checkpoints, " + folder_.native());
    }
  }
  // While it was missing, anyone could have taken its name.
  if (!S_ISDIR(status.st_mode) || status.st_uid != ::geteuid()) {
    throw std::system_error(
        std::make_error_code(std::errc::permission_denied),
        fmt::format("{} is no longer this consumer's folder; restart it", folder_.native()));
  }
  return folder_;
}

std::filesystem::path CleanupProcess::slot_folder(std::size_t slot) const {
  auto part = folder() / std::to_string(slot);
  if (::access(part.c_str(), F_OK) != 0) std::filesystem::create_directory(part);
  return part;
}

void CleanupProcess::reap_orphans() const {
  while (adopts_) {
    siginfo_t child{};
    if (::waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) != 0 || child.si_pid == 0) return;
    // A handler's status belongs to its worker. Any orphans behind it wait for the next call.
    const auto is_child = [&](const Entry& entry) { return entry.group == child.si_pid; };
    if (std::ranges::any_of(entries_, is_child)) return;
    ::waitpid(child.si_pid, nullptr, WNOHANG);
  }
}

}  // namespace drainq::consumer
