#pragma once

#include <atomic>
#include <list>
#include <span>
#include <string>
#include <thread>

#include "consumer/handlers/cleanup_process.h"
#include "consumer/handlers/handler.h"

namespace drainq::consumer {

// The socket that DRAINQ_STEPS names, for the commands of one pool. Each `drainq step` connects for
// one step, sends wire::Reports one at a time, and gets a wire::StepAnswer for each.
class StepServer : Pinned {
 public:
  // `entries` has one for each slot. Throws std::system_error.
  StepServer(Host& host, std::span<CleanupProcess::Entry> entries);
  ~StepServer();

  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  struct Client {
    Descriptor socket;
    std::atomic<bool> gone = false;
    std::jthread thread;
  };

  void accept(const std::stop_token& stop);
  void serve(int socket);
  std::optional<wire::StepAnswer> call(const wire::Report& report, int socket);

  Host& host_;
  std::span<CleanupProcess::Entry> entries_;
  std::string name_;
  Descriptor listener_;
  std::list<Client> clients_;  // The acceptor's alone, while it lives.
  std::jthread acceptor_;
};

}  // namespace drainq::consumer
