#include "consumer/handlers/stderr_tail.h"

#include <cstddef>
#include <utility>

#include "common/limits.h"

namespace drainq::consumer {

void StderrTail::append(std::string_view bytes) {
  if (host_ != nullptr && !bytes.empty()) host_->note_stderr(slot_, bytes);
  text_ += bytes;
  if (text_.size() > 2 * limits::stderr_bytes) trim();
}

void StderrTail::trim() {
  if (text_.size() <= limits::stderr_bytes) return;
  std::size_t start = text_.size() - limits::stderr_bytes;
  // Not in the middle of a UTF-8 character, or the whole text would count as binary.
  for (int skipped = 0; skipped < 3 && (text_[start] & 0xC0) == 0x80; ++skipped) ++start;
  text_.erase(0, start);
  skipped_ += start;
}

std::string StderrTail::explain(std::string cause) const {
  const std::size_t last = text_.find_last_not_of(" \t\r\n");
  if (last == std::string::npos) return cause;
  const std::size_t first = text_.find_last_of("\r\n", last) + 1;
  cause.append(": ").append(text_, first, last + 1 - first);
  return cause;
}

void StderrTail::move_to(wire::Run& run) {
  if (text_.empty()) return clear();
  trim();
  run.set_stderr_tail(std::move(text_));
  run.set_stderr_cut(skipped_ != 0);
  run.set_stderr_skipped(skipped_);
  clear();
}

}  // namespace drainq::consumer
