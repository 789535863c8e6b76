#pragma once

#include <string>
#include <string_view>

#include "drainq/job.pb.h"

namespace drainq::consumer {

// The end of what a handler wrote to stderr.
class StderrTail {
 public:
  void append(std::string_view bytes);
  void clear() { *this = {}; }

  // `cause`, followed by the last line that is not blank.
  [[nodiscard]] std::string explain(std::string cause) const;

  void move_to(wire::Run& run);

 private:
  void trim();

  std::string text_;
  bool cut_ = false;
};

}  // namespace drainq::consumer
