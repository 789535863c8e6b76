#pragma once

#include <span>

#include "consumer/handlers/guardian.h"
#include "consumer/handlers/handler.h"
#include "consumer/handlers/program.h"

namespace drainq::consumer {

// Starts a process for each job.
class CommandHandler final : public Handler {
 public:
  CommandHandler(Post post, Program program, Guardian& guardian);

  wire::Run run(std::size_t slot, Job& job, const std::stop_token& stop) override;

 private:
  wire::Run supervise(std::size_t slot, Job& job, const std::stop_token& stop);

  Post post_;
  Program program_;
  std::span<Guardian::Entry> entries_;
  const Guardian& guardian_;
};

}  // namespace drainq::consumer
