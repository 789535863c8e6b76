#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "consumer/handlers/handler.h"
#include "drainq/job.pb.h"

namespace drainq::consumer {

// The end of what a handler wrote to stderr.
class StderrTail {
 public:
  StderrTail() = default;
  // That of the job in `slot`: until it is cleared or moved, the host gets all that is appended.
  StderrTail(Host& host, std::size_t slot) : host_(&host), slot_(slot) {}

  void append(std::string_view bytes);
  void clear() { *this = {}; }

  // `cause`, followed by the last line that is not blank.
  [[nodiscard]] std::string explain(std::string cause) const;

  void move_to(wire::Run& run);

 private:
  void trim();

  std::string text_;
  std::uint64_t skipped_ = 0;
  Host* host_ = nullptr;
  std::size_t slot_ = 0;
};

}  // namespace drainq::consumer
