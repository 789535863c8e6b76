// The JSON that the CLI and the HTTP API print. Each function appends one object, with no newline.
// job_options.h reads job options.
#pragma once

#include <drainq/client.pb.h>

#include <string>
#include <string_view>

namespace drainq::client {

std::string_view name_of(wire::State state);
std::string_view name_of(wire::Blocker blocker);  // Empty for none.
std::string_view name_of(wire::Run::End end);
std::string_view name_of(wire::Verdict verdict);

inline bool is_final(wire::State state) {
  return state != wire::STATE_WAITING && state != wire::STATE_RUNNING;
}

// The defaults give a line of `results --json`.
struct JobFields {
  bool output = true;                  // Off for jobs from a list, which come without it.
  bool payload = false;                // As `payload`, or as `payload_start` if it is cut.
  bool details = false;                // What only Show answers: runs, crashes and blocked_by.
  const wire::Batch* batch = nullptr;  // For a job from a ResultsPage, which names no batch itself.
};

void append_json(std::string& out, const wire::Job& job, const JobFields& fields = {});
void append_json(std::string& out, const wire::JobOptions& options);
void append_json(std::string& out, const wire::Schedule& schedule, std::string_view change = {});
void append_json(std::string& out, const wire::Batch& batch);
void append_json(std::string& out, const wire::Queue& queue);
void append_json(std::string& out, const wire::Consumer& consumer);
void append_json(std::string& out, const wire::Release& release);
void append_json(std::string& out, const wire::ReleaseReport& report);

// `batches` and `failures` appear only if there are any, and a queue's `totals` with its metrics.
void append_json(std::string& out, const wire::StatusReport& report);

}  // namespace drainq::client
