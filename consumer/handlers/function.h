#pragma once

#include <utility>

#include "consumer/handlers/handler.h"
#include "drainq/consumer.h"

namespace drainq::consumer {

// Calls a C++ function for each job.
class FunctionHandler final : public BlockingHandler {
 public:
  FunctionHandler(const HandlerSetup& setup, HandlerFunction function)
      : setup_(setup), function_(std::move(function)) {}

  wire::Run run(std::size_t slot, Job& job, const std::stop_token& stop) override;

 private:
  HandlerSetup setup_;
  HandlerFunction function_;
};

}  // namespace drainq::consumer
