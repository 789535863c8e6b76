#pragma once

#include <google/protobuf/repeated_field.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace drainq::producer {

// Since when the ready jobs of a queue have waited, in a fixed space. Times that lie close share a
// bucket, so the longest wait is never told too short, and too long by a few percent at most.
class Ages {
 public:
  using Encoded = google::protobuf::RepeatedField<std::int64_t>;

  static Ages decode(const Encoded& numbers);
  void encode(Encoded& numbers) const;

  void add(std::int64_t since);
  void remove(std::int64_t since);
  [[nodiscard]] std::optional<std::int64_t> oldest() const {
    return buckets_.empty() ? std::nullopt : std::optional{buckets_.front().from};
  }

 private:
  struct Bucket {
    std::int64_t from = 0;
    std::int64_t to = 0;
    std::int64_t jobs = 0;
  };

  std::vector<Bucket> buckets_;
};

}  // namespace drainq::producer
