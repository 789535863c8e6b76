#pragma once

#include <functional>
#include <string>

#include "drainq/client.pb.h"

namespace drainq::producer::http {

// A status that was asked for with `metrics`, in Prometheus's text format. It comes in parts, since
// the whole has tens of megabytes when there are thousands of queues: each call appends one, and
// returns whether there is more.
std::function<bool(std::string&)> metrics_text(wire::StatusReport status);

}  // namespace drainq::producer::http
