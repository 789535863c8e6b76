#pragma once

#include <utility>

#include "consumer/handlers/handler.h"
#include "drainq/consumer.h"

namespace drainq::consumer {

// Calls a C++ function for each job.
class FunctionHandler final : public BlockingHandler {
 public:
  FunctionHandler(const Post& post, HandlerFunction function)
      : post_(post), function_(std::move(function)) {}

  wire::Run run(std::size_t slot, Job& job, const std::stop_token& stop) override;

 private:
  Post post_;
  HandlerFunction function_;
};

}  // namespace drainq::consumer
