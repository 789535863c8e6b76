#include "producer/core/intake/checks.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "common/limits.h"
#include "common/text/traceparent.h"
#include "producer/core/jobs/chunk.h"
#include "producer/core/ledger/refused.h"

namespace drainq::producer {
namespace {

void expect(bool holds, std::string_view what, std::uint64_t limit) {
  if (!holds) throw UsageError{fmt::format("{} {}", what, limit)};
}

void check_options(const wire::JobOptions& options) {
  const std::uint64_t longest = limits::duration.count();
  expect(!options.has_attempts() ||
             (options.attempts() >= 1 && options.attempts() <= limits::attempts),
         "attempts must be from 1 to", limits::attempts);
  expect(std::max({options.backoff_ms(), options.max_backoff_ms(), options.job_timeout_ms(),
                   options.delay_ms(), options.max_delay_ms(), options.expires_ms()}) <= longest,
         "a duration in milliseconds must be at most", longest);
  const auto [earliest, latest] = std::minmax({options.at(), options.expires_at()});
  expect(earliest > -limits::latest_time && latest < limits::latest_time,
         "a time must be before the year", 10'000);
  expect(std::max({options.idempotency_key().size(), options.group().size(),
                   options.tenant().size(), options.debounce().size()}) <= limits::key_bytes,
         "a key, a group or a tenant is longer than the limit in bytes,", limits::key_bytes);
  if (!has_prerequisites(options)) {
    if (options.when() != wire::JobOptions::SUCCEEDED || options.with_results()) {
      throw UsageError{"when and with_results go only with a job or a batch to wait for"};
    }
  } else if (!options.debounce().empty() || !wire::JobOptions::When_IsValid(options.when())) {
    throw UsageError{"prerequisites need a valid `when`, and do not go with debounce"};
  }
  if (!options.schedule().empty() || options.scheduled_at() != 0) {
    throw UsageError{"only the producer sets schedule and scheduled_at"};
  }
  if (!options.traceparent().empty() && !is_traceparent(options.traceparent())) {
    throw UsageError{"traceparent is not a W3C trace context"};
  }
  if (options.debounce().empty()) {
    if (options.has_max_delay_ms()) throw UsageError{"max_delay goes only with debounce"};
  } else if (!options.group().empty() || !options.idempotency_key().empty()) {
    throw UsageError{"debounce goes with neither a group nor an idempotency key"};
  } else if (options.has_max_delay_ms() &&
             (options.has_at() || options.max_delay_ms() < options.delay_ms())) {
    throw UsageError{"max_delay must be at least the delay, and does not go with at"};
  }
}

}  // namespace

std::uint64_t check_submit(const wire::Submit& request) {
  if (request.submitter() == 0) throw UsageError{"a Submit needs a submitter that is not 0"};
  expect(request.tag().size() <= limits::key_bytes,
         "a batch's tag is longer than the limit in bytes,", limits::key_bytes);
  std::uint64_t inputs = 0;
  for (const wire::Submit::Part& part : request.parts()) {
    check_options(part.options());
    if (!part.options().idempotency_key().empty() && part.payloads_size() > 1) {
      throw UsageError{"an idempotency key goes with one payload only"};
    }
    for (const std::string& payload : part.payloads()) {
      expect(payload.size() <= limits::payload_bytes,
             "a payload is larger than the limit in bytes,", limits::payload_bytes);
    }
    inputs += part.payloads_size();
  }
  expect(inputs <= limits::message_items, "one Submit has more jobs than the limit,",
         limits::message_items);
  return inputs;
}

void check_owner(const stored::Batch& batch, const wire::Submit& request) {
  const auto conflict = [&](std::string_view why) {
    return Refused{wire::Refusal::CONFLICT, fmt::format("the batch '{}' {}", batch.name(), why)};
  };
  if (batch.submitter() != request.submitter()) {
    if (!request.resume() && request.first_index() == 0) {
      throw conflict("exists already: choose another name, or add --resume to carry it on");
    }
    if (!request.resume() || request.first_index() < batch.consumed()) {
      throw conflict("was taken over by another submit with --resume");
    }
  }
  if (batch.queue() != request.queue()) {
    throw conflict(fmt::format("belongs to the queue '{}'", batch.queue()));
  }
}

}  // namespace drainq::producer
