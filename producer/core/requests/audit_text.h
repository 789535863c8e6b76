// For wording the lines of the audit log.
#pragma once

#include <string>
#include <string_view>

#include "common/limits.h"
#include "common/text/text.h"

namespace drainq::producer {

inline std::string in_quotes(std::string_view text) {
  return "'" + printable(text, limits::name_bytes) + "'";
}

}  // namespace drainq::producer
