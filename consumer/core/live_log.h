#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/limits.h"
#include "drainq/consumer.pb.h"

namespace drainq::consumer {

// The end of what a running job has written to stderr, and who waits for it. None of it is sent
// unless the producer asks.
class LiveLog {
 public:
  void append(std::string_view bytes) {
    text_ += bytes;
    if (text_.size() <= 2 * limits::stderr_bytes) return;
    std::size_t cut = text_.size() - limits::stderr_bytes;
    for (int skipped = 0; skipped < 3 && continues_character(text_[cut]); ++skipped) ++cut;
    text_.erase(0, cut);
    start_ += cut;
  }

  void clear() {
    if (!text_.empty()) std::string{}.swap(text_);
    start_ = 0;
    asked_.reset();
    at_once_ = false;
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
