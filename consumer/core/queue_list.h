#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "common/text/text.h"

namespace drainq::consumer {

// The names in "mail,hooks". Throws UsageError.
inline std::vector<std::string> parse_queue_list(std::string_view list) {
  std::vector<std::string> queues;
  for (std::size_t start = 0; start <= list.size();) {
    const std::size_t end = std::min(list.find(',', start), list.size());
    check_name("queue", queues.emplace_back(list.substr(start, end - start)));
    start = end + 1;
  }
  return queues;
}

}  // namespace drainq::consumer
