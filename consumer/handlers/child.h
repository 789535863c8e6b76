#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/os/descriptor.h"
#include "common/pinned.h"
#include "consumer/handlers/cleanup_process.h"
#include "consumer/handlers/descendants.h"
#include "consumer/handlers/program.h"

namespace drainq::consumer {

// A handler's process, in a process group of its own. The destructor kills the group. With a
// channel, that is its input and its output, stdin is empty, and stdout goes where stderr does.
class Child : Pinned {
 public:
  using Clock = std::chrono::steady_clock;

  // The most that one costs the consumer: three pipes, the process, and two for its handler.
  static constexpr std::size_t descriptors = 9;

  struct Events {
    bool ended = false;  // All that it wrote is in the pipes.
    bool output = false;
    bool errors = false;
  };

  // With an `argument`, that replaces each {} and stdin is empty. Throws std::system_error.
  Child(const Program& program, const std::string* argument, std::span<const std::string> variables,
        CleanupProcess::Entry& entry);
  ~Child();

  // Writes `bytes` to its input, now and during wait(). They must outlive that.
  void feed(std::string_view bytes, bool then_close);
  [[nodiscard]] std::size_t unsent_bytes() const { return unsent_.size(); }

  // Waits for an event, for `wakeup` (which it clears) or for `deadline`, and may return sooner.
  Events wait(const Wakeup& wakeup, Clock::time_point deadline);

  // In place of wait() once it has ended: gives what it left running in its group, such as a `tee`,
  // a moment to finish writing. `ended` then means that there is no more to wait for.
  Events linger();

  // SIGTERM to the group now, and SIGKILL from wait() later. It has ended when the group has.
  // Both reach its descendants in other groups too.
  void terminate();
  [[nodiscard]] bool terminating() const { return terminating_; }
  void kill();

  // Lets what the process left running in the background live on.
  void spare_group() { spared_ = true; }

  // Of the largest among the process and its descendants, since it may be only a wrapper script.
  [[nodiscard]] std::uint64_t resident_bytes() const;

  // Once it has ended. A process that was killed has no exit code.
  [[nodiscard]] std::optional<int> exit_code() const;
  [[nodiscard]] std::string describe_end() const;

  [[nodiscard]] std::size_t unread_input() const;
  void read_output(std::string& text);  // After an `output` event. Appends what is there now.
  void read_errors(std::string& text) const;

 private:
  // Both ends stay open here, so a write never raises SIGPIPE and a child's exit wakes us only
  // once.
  struct Pipe {
    // If `two_way` it is a pair of sockets, and what is written to the read end comes back.
    explicit Pipe(bool two_way = false);

    Descriptor read_end;
    Descriptor write_end;
  };

  int execute(const Program& program, const std::string* argument,
              std::span<const std::string> variables);
  [[nodiscard]] int output_fd() const;
  void write_some();
  void end_input();
  void reap();
  void clean_up();

  CleanupProcess::Entry& entry_;
  bool has_channel_;
  Pipe input_;
  Pipe output_;
  Pipe errors_;
  pid_t pid_ = 0;
  Descriptor exit_fd_;
  Descendants descendants_;
  std::string_view unsent_;
  bool close_input_ = false;
  bool input_blocks_ = true;
  std::optional<int> status_;
  std::optional<Clock::time_point> kill_at_;
  std::optional<Clock::time_point> linger_until_;
  bool output_ended_ = false;
  bool errors_ended_ = false;
  bool terminating_ = false;
  bool killed_ = false;
  bool hung_up_ = false;  // It was killed for living on without its channel.
  bool spared_ = false;
};

}  // namespace drainq::consumer
