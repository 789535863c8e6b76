#pragma once

#include "producer/http/authenticator.h"
#include "producer/http/backend.h"
#include "producer/http/exchange.h"
#include "producer/http/task.h"

namespace drainq::producer::http {

// Finds the request's route, checks its access and its parameters' names, and starts its handler.
// Both throw Refused, or UsageError for a bad request.
Task<Response> start_route(Backend& backend, const Authenticator& authenticator, Request& request);

}  // namespace drainq::producer::http
