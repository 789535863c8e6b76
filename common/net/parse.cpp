#include "common/net/parse.h"

#include <google/protobuf/arena.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/message_lite.h>

#include <cstdint>

#include "common/limits.h"

namespace drainq {
namespace {

namespace protobuf = google::protobuf;

// Ends early once the arena has grown by the limit. The contents of strings are not on the arena.
class MeteredFrame final : public protobuf::io::ZeroCopyInputStream {
 public:
  MeteredFrame(std::string_view frame, const protobuf::Arena& arena)
      : frame_(frame.data(), static_cast<int>(frame.size()), step_bytes), arena_(arena) {}

  [[nodiscard]] bool over_limit() const { return arena_.SpaceAllocated() > most_bytes_; }

  bool Next(const void** data, int* size) override {
    return !over_limit() && frame_.Next(data, size);
  }
  void BackUp(int count) override { frame_.BackUp(count); }
  bool Skip(int count) override { return frame_.Skip(count); }
  [[nodiscard]] std::int64_t ByteCount() const override { return frame_.ByteCount(); }

 private:
  static constexpr int step_bytes = 16 * limits::kib;

  protobuf::io::ArrayInputStream frame_;
  const protobuf::Arena& arena_;
  std::uint64_t most_bytes_ = arena_.SpaceAllocated() + limits::parsed_item_bytes;
};

bool parse_on_arena(std::string_view frame, protobuf::MessageLite& message) {
  MeteredFrame metered(frame, *message.GetArena());
  return message.ParseFromZeroCopyStream(&metered) && !metered.over_limit();
}

}  // namespace

bool parse_frame(std::string_view frame, protobuf::MessageLite& message) {
  // An ordinary full message cannot swell much past the limit, so it is not metered.
  if (frame.size() > 2 * limits::message_fill_bytes) {
    if (message.GetArena() != nullptr) return parse_on_arena(frame, message);
    if (protobuf::Arena trial; !parse_on_arena(frame, *message.New(&trial))) return false;
  }
  return message.ParseFromArray(frame.data(), static_cast<int>(frame.size()));
}

}  // namespace drainq
