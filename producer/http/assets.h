#pragma once

#include <span>
#include <string_view>

namespace drainq::producer::http {

// A file of static/, built into the program by embed.cmake.
struct Asset {
  std::string_view path;
  std::string_view type;
  std::string_view bytes;
};

std::span<const Asset> assets();

// The .proto files of the answers with their comments, as a serialized FileDescriptorSet.
std::string_view commented_protos();

}  // namespace drainq::producer::http
