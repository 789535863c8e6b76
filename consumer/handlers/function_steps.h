#pragma once

#include <string>

#include "consumer/handlers/handler.h"
#include "drainq/consumer.h"

namespace drainq::consumer {

// The part of a function's JobContext that takes steps.
class FunctionSteps : public JobContext {
 public:
  std::string step(std::string_view name, const std::function<std::string(std::string_view)>& work,
                   std::string_view undo_queue) final;
  void sleep(std::string_view name, std::chrono::milliseconds time) final;
  Signal wait(std::string_view name, const std::vector<std::string>& signals,
              std::optional<std::chrono::milliseconds> timeout) final;
  std::string children(std::string_view name,
                       const std::function<void(const client::Parent&)>& submit) final;
  void wait_for(std::string_view name, std::string_view batch,
                std::optional<std::chrono::milliseconds> timeout) final;

 protected:
  FunctionSteps(Host& host, std::size_t slot) : host_(host), slot_(slot) {}
  ~FunctionSteps() = default;

 private:
  wire::StepAnswer call(const wire::StepCall& call);
  void drop(wire::StepCall& call, wire::Step::Status status = wire::Step::RUNNING);

  Host& host_;
  std::size_t slot_;
};

}  // namespace drainq::consumer
