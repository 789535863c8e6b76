#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/ids.h"
#include "common/os/descriptor.h"
#include "drainq/error.h"
#include "drainq/job.pb.h"

// What consumers, clients and the producer agree on about steps.

namespace drainq {

inline bool is_wait(const wire::Step& step) {
  return step.kind() != wire::Step::WORK && step.kind() != wire::Step::SUBMIT;
}

// These throw UsageError. `what` is "step" or "signal".
void check_step_name(std::string_view what, std::string_view name);
void check_step(const wire::Step& step);
void check_signal(std::string_view name, std::string_view value);

// "step 'charge'", for messages.
std::string describe_step(std::string_view name);

// For a wait inside a step's work, which could never give up the slot.
UsageError nested_wait(std::string_view name);

// 32 hexadecimal digits. The time tells apart the jobs of different stores.
std::string step_key(JobId job, std::int64_t submitted_at, std::string_view name,
                     std::uint32_t generation);

// Between `drainq step` and the consumer of its job: a blocking socket with an abstract name.
// Throws std::system_error.
Descriptor step_socket(std::string_view name, bool listens);
// These return false if the other side has gone.
bool send_sized(int socket, const google::protobuf::MessageLite& message);
bool receive_sized(int socket, google::protobuf::MessageLite& message);

}  // namespace drainq
