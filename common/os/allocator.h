#pragma once

#include <malloc.h>

#include "common/limits.h"

namespace drainq {

// For the start of a program.
inline void tune_allocator() {
#ifdef __GLIBC__
  // Left to itself, glibc gives back blocks of a message's size and faults them in again, and then
  // learns to keep even the largest, in the arena of each thread.
  constexpr int large = 4 * limits::mib;
  mallopt(M_MMAP_THRESHOLD, large);
  mallopt(M_TRIM_THRESHOLD, 2 * large);
  // Small blocks are freed by the thousand. Merging them then is quicker than in a later pass.
  mallopt(M_MXFAST, 0);
#endif
}

}  // namespace drainq
