#pragma once

#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <string>

#include "drainq/client.pb.h"
#include "producer/client/request.h"
#include "producer/format/json_output.h"
#include "producer/http/core_link.h"
#include "producer/http/exchange.h"
#include "producer/http/quota.h"
#include "producer/http/task.h"

namespace drainq::producer::http {

using client::request_of;

// The message that a wire::Request or a wire::Reply holds. It must hold one.
google::protobuf::Message& body_of(google::protobuf::Message& envelope);

// A request's `wait` parameter, and its place among those that wait.
struct Wait {
  explicit Wait(const Request& request);  // Throws UsageError.

  Clock::time_point deadline;
  Quota::Share place;
};

// What routes work with: the core, the memory for bodies, and a thread for long work. All of
// it is for the one thread that serves every connection, which nothing may hold up.
class Backend {
 public:
  // Runs the work on another thread, and then resumes the handle on this one.
  using Helper = std::function<void(std::function<void()>, std::coroutine_handle<>)>;

  Backend(CoreLink& core, std::size_t waits, Helper helper);

  // Asks in the name of the request's sender. Throws Refused for a refusal, and if the core does
  // not answer.
  Task<wire::Reply> ask(const Request& request, wire::Request question);

  // For a question that changes nothing, and whose answer may be of any size. `request` gets the
  // memory for that. With a `wait` that begin_wait() has given a place, the core holds the question
  // until there is news.
  Task<wire::Reply> fetch(Request& request, wire::Request question, const Wait* wait = nullptr);

  // Whether `request` is to wait (on), which it may if it has a place or one is free. If none is,
  // it throws Refused when the request `must` wait.
  bool begin_wait(Request& request, Wait& wait, bool must);

  // The whole body. Throws Refused with `too_long` past limits::payload_bytes.
  Task<std::string> read_body(Request& request, const char* too_long);

  // Replaces the memory that `request` has. Throws Refused.
  Task<> reserve(Request& request, std::size_t bytes_each, std::size_t bodies = 1);

  // Does `work`, on another thread if it has many `bytes` to go through.
  Task<> compute(std::size_t bytes, std::function<void()> work);

  // The JSON of `answer`, as one line.
  Task<Response> json(const google::protobuf::Message& answer,
                      const format::JobFields& jobs = format::listed_job);

  // Never 0, and without a system call. It is no secret.
  std::uint64_t new_id();

  [[nodiscard]] Mailbox::Health health() const { return core_.health(); }

  // For the loop.
  void wake_memory_waits(Clock::time_point now);
  void end_waits();

 private:
  Task<wire::Reply> finish_fetch(Request& request, wire::Request& question,
                                 std::optional<std::string>& bytes, std::size_t dropped);
  Task<wire::Reply> read_reply(std::string bytes);
  Quota& pool_for(std::size_t bytes);

  CoreLink& core_;
  Helper helper_;
  std::mt19937_64 random_;
  Quota waits_;
  Quota small_memory_{small_bodies_bytes, waits_.total()};
  Quota medium_memory_{medium_bodies_bytes};
  Quota large_memory_{large_bodies_bytes};
  bool stopping_ = false;
};

}  // namespace drainq::producer::http
