// Operations that take several requests, for the library and the CLI.
#pragma once

#include <drainq/client.pb.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string_view>

#include "producer/client/connection.h"

namespace drainq::client {

// Its answer has the id of the job with this idempotency key. Throws UsageError.
wire::Request key_lookup(std::string_view queue, std::string_view key);

// Takes a Select's steps until the last, or until `visit` returns false. It is also told whether
// the step was sent more than once.
void take_steps(Connection& connection, wire::Select select,
                const std::function<bool(wire::Selected&, bool resent)>& visit);

// Takes all steps of a retry or a cancel, and returns how many jobs they changed.
std::uint64_t change_jobs(Connection& connection, wire::Select select);

// Passes on the job's stderr so far, and with `follow` the rest, until the job is final.
void read_logs(Connection& connection, std::uint64_t job, bool follow,
               const std::function<void(const wire::LogPage&)>& visit);

// Passes on each page of a list of schedules.
void read_schedules(Connection& connection, wire::Schedules list,
                    const std::function<void(const wire::ScheduleReport&)>& visit);

// For the consumers of a name, or else of a release.
wire::Request drain_request(const Consumers& consumers, wire::Drain::Action action);

// Waits until the drained consumers that `drain` names hold no job, or the time is up.
wire::DrainReport await_drain(Connection& connection, wire::Drain drain,
                              std::optional<std::chrono::milliseconds> timeout);

// Returns the jobs that there were at its start. await_deletion() waits for its end.
wire::Deletion begin_deletion(Connection& connection, const wire::Delete& order);
void await_deletion(Connection& connection, wire::Delete order);

}  // namespace drainq::client
