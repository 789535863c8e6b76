// The routes, as static/openapi.json describes them. routes.cpp has the table.
#pragma once

#include <string>
#include <string_view>

#include "producer/http/authenticator.h"
#include "producer/http/backend.h"
#include "producer/http/exchange.h"
#include "producer/http/task.h"

namespace drainq::producer::http {

// Finds the request's route, checks its access and its parameters' names, and starts its handler.
// Both throw Refused, or UsageError for a bad request.
Task<Response> route(Backend& backend, const Authenticator& authenticator, Request& request);

using Handler = Task<Response>(Backend&, Request&);

Handler submit_job, submit_batch;                            // submit.cpp
Handler get_job, get_keyed_job, retry_job, cancel_job;       // job.cpp
Handler list_jobs, retry_jobs, cancel_jobs;                  // selection.cpp
Handler list_batches, get_batch, get_results;                // batches.cpp
Handler pause_queue, resume_queue, limit_queue;              // queues.cpp
Handler get_failures, get_logs, drain_consumers;             // operating.cpp
Handler delete_queue, delete_batch;                          // operating.cpp
Handler list_releases, accept_release, reject_release;       // releases.cpp
Handler get_health, get_readiness, get_status, get_metrics;  // monitoring.cpp
Handler list_schedules, get_schedule, set_schedule, run_schedule, pause_schedule, resume_schedule,
    remove_schedule, get_schedule_times;  // schedules.cpp

// Throws UsageError.
wire::State state_named(std::string_view name);

// For a store that is not "ok".
Refused store_refusal(const std::string& store);

template <class Items, class Append>
void append_json_array(std::string& out, const Items& items, const Append& append) {
  out += '[';
  for (const auto& item : items) {
    if (out.back() != '[') out += ',';
    append(item);
  }
  out += ']';
}

}  // namespace drainq::producer::http
