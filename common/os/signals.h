#pragma once

#include <csignal>
#include <functional>
#include <initializer_list>
#include <optional>
#include <vector>

#include "common/os/descriptor.h"
#include "common/pinned.h"

namespace drainq {

// While it lives, the given signals do nothing but make fd() readable, whichever thread they reach
// and even if the process inherited them blocked or ignored. One may exist at a time.
class Signals : Pinned {
 public:
  Signals(std::initializer_list<int> signals) : Signals(std::vector<int>{signals}) {}
  explicit Signals(const std::vector<int>& signals);
  ~Signals();

  [[nodiscard]] int fd() const;

  // The next signal that has arrived. It does not wait.
  std::optional<int> next();

 private:
  struct Previous {
    int signal;
    struct sigaction action;
  };

  std::vector<Previous> previous_actions_;
  sigset_t previous_mask_{};
};

// Whether the process neither ignores nor handles `signal`.
bool has_default_action(int signal);

// Blocks this thread's signals, and returns its earlier mask. Faults stay open, since a blocked one
// would end the process with no handler's report.
sigset_t block_signals();

// Runs `work` on a detached thread that takes no signals, for the program's own threads may have
// blocked one in order to wait for it.
void start_background_thread(std::function<void()> work);

}  // namespace drainq
