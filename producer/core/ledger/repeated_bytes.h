#pragma once

#include <google/protobuf/message_lite.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace drainq::producer {

// Adds an unsigned number, bytes or a serialized message to the bytes of a message.
void append_field(std::string& message, int field, std::uint64_t number);
void append_field(std::string& message, int field, std::string_view bytes);

// A repeated field of bytes or of messages, in its serialized form. Parsing that would allocate
// each of its thousands of entries.
class RepeatedBytes {
 public:
  RepeatedBytes() = default;

  // From a stored record. Its other fields, which must be varints or have a length, go to `rest`.
  explicit RepeatedBytes(std::string_view record, int field = 1,
                         google::protobuf::MessageLite* rest = nullptr);

  void add(std::string_view entry);
  [[nodiscard]] std::string_view at(std::size_t index) const {
    return std::string_view{record_}.substr(spans_.at(index).first, spans_[index].second);
  }
  [[nodiscard]] std::size_t size() const { return spans_.size(); }
  [[nodiscard]] const std::string& record() const { return record_; }

 private:
  int field_ = 1;
  std::string record_;
  std::vector<std::pair<std::uint32_t, std::uint32_t>> spans_;
};

}  // namespace drainq::producer
