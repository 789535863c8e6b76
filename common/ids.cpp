#include "common/ids.h"

#include <sys/random.h>

#include <cerrno>

#include "common/os/descriptor.h"

namespace drainq {

std::uint64_t random_id() {
  std::uint64_t id = 0;
  while (id == 0) {
    if (getrandom(&id, sizeof id, 0) < 0 && errno != EINTR) throw_errno("getrandom");
  }
  return id;
}

}  // namespace drainq
