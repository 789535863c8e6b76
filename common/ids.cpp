#include "common/ids.h"

#include <limits>
#include <random>

namespace drainq {

std::uint64_t random_id() {
  thread_local std::random_device source{"/dev/urandom"};
  return std::uniform_int_distribution<std::uint64_t>{
      1, std::numeric_limits<std::uint64_t>::max()}(source);
}

}  // namespace drainq
