// The file access.list, which has a line for each key or token that was added to the first three.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "producer/core/principal.h"

namespace drainq::producer {

inline constexpr std::string_view access_list_name = "access.list";

struct Grant {
  enum class Kind : std::uint8_t {
    key,      // `value` is a public key.
    token,    // `value` is a token_digest().
    producer  // `value` is a former secret key of the producer's, with which it still answers.
  };

  Kind kind = Kind::key;
  std::string name;
  Rights rights;
  std::string value;
};

// It keeps the lines that it is not asked to change, comments too.
class AccessList {
 public:
  AccessList();
  explicit AccessList(const std::filesystem::path& file);  // Throws UsageError.

  // Empty if there is no such file.
  static AccessList if_present(const std::filesystem::path& file);

  [[nodiscard]] std::vector<Grant> grants() const;
  [[nodiscard]] const Grant* find(std::string_view name) const;
  void add(const Grant& grant);
  void remove(std::string_view name);

  [[nodiscard]] std::string text() const;

 private:
  struct Line {
    std::string text;
    Grant grant;  // With no name for a comment.
  };

  std::vector<Line> lines_;
};

// `queues` is patterns between commas. Throws UsageError.
Rights parse_rights(std::string_view role, std::string_view queues);

// SHA-256, in hex.
std::string token_digest(std::string_view token);

}  // namespace drainq::producer
