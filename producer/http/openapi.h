#pragma once

#include <string>

#include "producer/http/route.h"

namespace drainq::producer::http {

// The OpenAPI 3.1 document of these routes, with the schemas of their answers.
std::string describe_api(const Routes& routes);

}  // namespace drainq::producer::http
