#include "producer/http/backend.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <exception>
#include <limits>
#include <optional>
#include <utility>

#include "common/ids.h"
#include "common/limits.h"
#include "common/text/text.h"
#include "common/text/time_text.h"

namespace drainq::producer::http {
namespace {

using std::chrono::milliseconds;

Code code_of(wire::Refusal::Reason reason) {
  switch (reason) {
    case wire::Refusal::INVALID:
      return Code::bad_request;
    case wire::Refusal::CONFLICT:
      return Code::conflict;
    case wire::Refusal::FORBIDDEN:
      return Code::forbidden;
    case wire::Refusal::NOT_FOUND:
      return Code::not_found;
    default:
      return Code::unavailable;
  }
}

wire::Request held_until(wire::Request question, Clock::time_point deadline) {
  const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now());
  const auto hold = static_cast<std::uint32_t>(std::clamp(left, {}, limits::hold).count());
  if (question.has_show()) {
    question.mutable_show()->set_hold_ms(hold);  // It may be asked for each job.
  } else {
    auto& body = body_of(question);
    body.GetReflection()->SetUInt32(&body, body.GetDescriptor()->FindFieldByName("hold_ms"), hold);
  }
  return question;
}

Task<> await_memory(Request& request, Quota& pool, std::size_t bytes) {
  request.memory.reset();
  request.memory = co_await pool.await(std::min(bytes, pool.total()));
  if (!request.memory) {
    throw Refused{Code::unavailable, "too many large bodies are under way; try again shortly"};
  }
}

}  // namespace

google::protobuf::Message& body_of(google::protobuf::Message& envelope) {
  const auto& reflection = *envelope.GetReflection();
  const auto* const choice = envelope.GetDescriptor()->FindOneofByName("body");
  return *reflection.MutableMessage(&envelope,
                                    reflection.GetOneofFieldDescriptor(envelope, choice));
}

Wait::Wait(const Request& request) : deadline(Clock::now()) {
  const auto parse = [&] { return parse_duration(request.parameter("wait").value_or("0")); };
  deadline += std::min<milliseconds>(with_prefix("wait", parse), max_wait);
}

Backend::Backend(CoreLink& core, std::size_t waits, Helper helper)
    : core_(core), helper_(std::move(helper)), random_(random_id()), waits_(waits) {}

Task<wire::Reply> Backend::ask(const Request& request, wire::Request question) {
  std::optional<std::string> bytes = co_await core_.call(question, request.sender);
  co_return co_await read_reply(std::move(*bytes));
}

Task<wire::Reply> Backend::fetch(Request& request, wire::Request question, const Wait* wait) {
  request.memory.reset();
  std::optional<std::string> bytes;
  std::size_t dropped = 0;
  if (wait != nullptr && wait->place) {
    wire::Request held = held_until(question, wait->deadline);
    bytes = co_await core_.call(held, request.sender, &dropped, &request.peer);
  }
  co_return co_await finish_fetch(request, question, bytes, dropped);
}

// The size of an answer is known only once it is here. One for which there is no memory is dropped,
// and asked for again when there is. Apart from fetch(), so that a waiting request has no frame for
// it.
Task<wire::Reply> Backend::finish_fetch(Request& request, wire::Request& question,
                                        std::optional<std::string>& bytes, std::size_t dropped) {
  constexpr std::size_t copies = 2;  // Parsed, and as text.
  if (!bytes) {
    wire::Request copy = question;
    bytes = co_await core_.call(copy, request.sender, &dropped);
  }
  if (const std::size_t size = bytes->size() + dropped; dropped != 0 || size > tiny_body_bytes) {
    // A Show with its largest fields cut is never much over the size of a small body.
    Quota& pool = question.show().max_bytes() != 0 ? small_memory_ : pool_for(size);
    request.memory = pool.take(copies * size);
    if (!request.memory || dropped != 0) {
      bytes.reset();
      co_await await_memory(request, pool, copies * size);
      bytes = co_await core_.call(question, request.sender);
    }
  }
  co_return co_await read_reply(std::move(*bytes));
}

Task<wire::Reply> Backend::read_reply(std::string bytes) {
  wire::Reply reply;
  const auto parse = [&] {
    if (!reply.ParseFromString(bytes)) throw Error{"the core's reply cannot be read"};
    std::string{}.swap(bytes);
  };
  co_await compute(bytes.size(), std::ref(parse));
  if (reply.has_refusal()) {
    throw Refused{code_of(reply.refusal().reason()), reply.refusal().message()};
  }
  co_return reply;
}

bool Backend::begin_wait(Request& request, Wait& wait, bool must) {
  if (stopping_ || Clock::now() >= wait.deadline || request.peer.has_left()) return false;
  if (!wait.place) wait.place = waits_.take(1);
  if (wait.place || !must) return static_cast<bool>(wait.place);
  throw Refused{Code::unavailable,
                fmt::format("{} requests are waiting for jobs already; try again shortly, or "
                            "without `wait`",
                            waits_.total())};
}

// Memory is reserved only for a client that has shown that it is sending. Any body counts as small
// until it outgrows that, and a chunked one then as medium.
Task<std::string> Backend::read_body(Request& request, const char* too_long) {
  std::string body;
  for (std::size_t room = tiny_body_bytes;;) {
    if (request.body_bytes.value_or(body.size()) > limits::payload_bytes) {
      throw Refused{Code::too_large,
                    fmt::format(fmt::runtime(too_long), limits::payload_bytes / limits::mib)};
    }
    if (body.size() > room) {
      if (room < small_body_bytes) {
        room = std::min(request.body_bytes.value_or(small_body_bytes), small_body_bytes);
      } else {
        room = request.body_bytes.value_or(room < medium_body_bytes ? medium_body_bytes
                                                                    : limits::payload_bytes);
      }
      co_await reserve(request, room);
      body.reserve(room + 1);
    }
    const bool whole = co_await request.peer.read_body(body, room);
    if (whole) co_return body;
  }
}

Quota& Backend::pool_for(std::size_t bytes) {
  if (bytes <= small_body_bytes) return small_memory_;
  return bytes <= medium_body_bytes ? medium_memory_ : large_memory_;
}

Task<> Backend::reserve(Request& request, std::size_t bytes_each, std::size_t bodies) {
  return await_memory(request, pool_for(bytes_each), bytes_each * bodies);
}

Task<> Backend::compute(std::size_t bytes, std::function<void()> work) {
  if (bytes <= small_body_bytes) {
    work();
    co_return;
  }
  std::exception_ptr error;
  const auto attempt = [&] {
    try {
      work();
    } catch (...) {
      error = std::current_exception();
    }
  };
  co_await Suspend{[&](std::coroutine_handle<> caller) { helper_(attempt, caller); }};
  if (error) std::rethrow_exception(error);
}

Task<Response> Backend::json(const google::protobuf::Message& answer,
                             const format::JobFields& jobs) {
  Response response;
  const auto write = [&] {
    format::append_json(response.body, answer, jobs);
    response.body += '\n';
  };
  co_await compute(answer.ByteSizeLong(), std::ref(write));
  co_return response;
}

std::uint64_t Backend::new_id() {
  return std::uniform_int_distribution<std::uint64_t>{
      1, std::numeric_limits<std::uint64_t>::max()}(random_);
}

void Backend::wake_memory_waits(Clock::time_point now) {
  small_memory_.wake(now);
  medium_memory_.wake(now);
  large_memory_.wake(now);
}

void Backend::end_waits() {
  stopping_ = true;
  core_.end_waits();
}

}  // namespace drainq::producer::http
