#pragma once

#include <string>

#include "drainq/client.pb.h"

namespace drainq::producer {

// What a request has done, for the log: "paused queue mail". Empty for a submit, for a refusal, and
// if nothing has changed.
std::string deed_of(const wire::Request& request, const wire::Reply& reply);

}  // namespace drainq::producer
