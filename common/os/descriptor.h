#pragma once

#include <string_view>
#include <utility>

namespace drainq {

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  ~Descriptor() { close(); }
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void close();

 private:
  int fd_ = -1;
};

// Throws std::system_error for errno, with `what` in front.
[[noreturn]] void throw_errno(std::string_view what);

// Writes all of `bytes`, or throws std::system_error.
void write_all(int fd, std::string_view bytes);

// Lets any thread wake one that polls fd().
class Wakeup {
 public:
  Wakeup();

  void notify() const;
  void clear() const;
  [[nodiscard]] int fd() const { return event_.get(); }

 private:
  Descriptor event_;
};

// Lets this process open as many descriptors as its hard limit allows.
void raise_descriptor_limit();

}  // namespace drainq
