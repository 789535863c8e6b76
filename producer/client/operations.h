// Operations that take several requests, for the library and the CLI.
#pragma once

#include <drainq/client.pb.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string_view>

#include "producer/client/connection.h"

namespace drainq::client {

// Its answer has no payload, and `most` bytes of the output at most. 0 is all of it.
wire::Show job_lookup(std::uint64_t id, std::size_t most = 1);

// Its answer has the id of the job with this idempotency key. Throws UsageError.
wire::Show key_lookup(std::string_view queue, std::string_view key);

// Its answer has the batch and no jobs. If it is held, it has no news until the batch ends.
wire::Results batch_lookup(std::string_view batch);

// It counts once, however often it is sent. Throws UsageError.
wire::Signal signal_request(std::uint64_t id, std::string_view name, std::string_view value);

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
wire::Drain drain_request(const Consumers& consumers, wire::Drain::Action action);

// Waits until the drained consumers that `drain` names hold no job, or the time is up.
wire::DrainReport await_drain(Connection& connection, wire::Drain drain,
                              std::optional<std::chrono::milliseconds> timeout);

// Counts or deletes, and returns the jobs that there were at the start. `cut_short` is told if
// an error ends the wait for a deletion that the producer will carry through by itself.
wire::Deletion delete_all(
    Connection& connection, wire::Delete order, const std::function<void()>& cut_short = [] {});

}  // namespace drainq::client
