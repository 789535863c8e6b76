#pragma once

#include "producer/core/intake/submit.h"
#include "producer/core/parts.h"

namespace drainq::producer {

void serve_submit(Parts& parts, Intake& intake);

}  // namespace drainq::producer
