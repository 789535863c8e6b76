#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/limits.h"
#include "drainq/consumer.pb.h"

namespace drainq::consumer {

// The end of what a handler has written to stderr, and who waits for it. While its job runs, none
// of it is sent unless the producer asks.
class StderrTail {
 public:
  void append(std::string_view bytes) {
    text_ += bytes;
    if (text_.size() > 2 * limits::stderr_bytes) trim();
  }

  // `cause`, followed by the last line that is not blank.
  [[nodiscard]] std::string explain(std::string cause) const {
    const std::size_t last = text_.find_last_not_of(" \t\r\n");
    if (last == std::string::npos) return cause;
    const std::size_t first = text_.find_last_of("\r\n", last) + 1;
    return cause.append(": ").append(text_, first, last + 1 - first);
  }

  // Leaves it as new.
  void move_to(wire::Run& run) {
    asked_.reset();
    at_once_ = false;
    if (text_.empty()) return;
    trim();
    run.set_stderr_tail(std::exchange(text_, {}));
    run.set_stderr_cut(start_ != 0);
    run.set_stderr_skipped(std::exchange(start_, 0));
  }

  void ask(const wire::Tail& tail) {
    asked_ = std::min(asked_.value_or(tail.offset()), tail.offset());
    at_once_ = at_once_ || !tail.wait();
  }

  [[nodiscard]] bool has_answer() const {
    return asked_ && (at_once_ || *asked_ < start_ + whole_bytes());
  }

  void answer(wire::LogPart& part) {
    const std::uint64_t from = std::clamp<std::uint64_t>(*asked_, start_, start_ + whole_bytes());
    part.set_asked(*asked_);
    part.set_offset(from);
    part.set_text(text_.substr(from - start_, start_ + whole_bytes() - from));
    asked_.reset();
    at_once_ = false;
  }

 private:
  static bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

  void trim() {
    if (text_.size() <= limits::stderr_bytes) return;
    std::size_t cut = text_.size() - limits::stderr_bytes;
    // Not in the middle of a UTF-8 character, or the whole text would count as binary.
    for (int skipped = 0; skipped < 3 && continues_character(text_[cut]); ++skipped) ++cut;
    text_.erase(0, cut);
    start_ += cut;
  }

  // Without a UTF-8 character that has only begun, which would make the part count as binary.
  [[nodiscard]] std::size_t whole_bytes() const {
    for (std::size_t back = 1; back <= std::min<std::size_t>(3, text_.size()); ++back) {
      const char byte = text_[text_.size() - back];
      if (continues_character(byte)) continue;
      const auto lead = static_cast<unsigned char>(byte);
      const std::size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : lead >= 0xC0 ? 2 : 1;
      return text_.size() - (back < length ? back : 0);
    }
    return text_.size();
  }

  std::string text_;
  std::uint64_t start_ = 0;             // Of `text_`, in all that the run has written.
  std::optional<std::uint64_t> asked_;  // The lowest offset that is asked for.
  bool at_once_ = false;
};

}  // namespace drainq::consumer
