#pragma once

#include <string>

#include "drainq/client.pb.h"

namespace drainq::producer::http {

// `status`, asked for with `metrics`, in Prometheus's text format.
std::string render_metrics(const wire::StatusReport& status);

}  // namespace drainq::producer::http
