#include "producer/core/intake/checks.h"

#include <spdlog/fmt/fmt.h>

#include "common/limits.h"
#include "producer/core/ledger/refused.h"
#include "producer/format/job_options.h"

namespace drainq::producer {
namespace {

void expect(bool holds, std::string_view what, std::uint64_t limit) {
  if (!holds) throw UsageError{fmt::format("{} {}", what, limit)};
}

}  // namespace

std::uint64_t check_submit(const wire::Submit& request) {
  if (request.submitter() == 0) throw UsageError{"a Submit needs a submitter that is not 0"};
  expect(request.tag().size() <= limits::key_bytes,
         "a batch's tag is longer than the limit in bytes,", limits::key_bytes);
  std::uint64_t inputs = 0;
  for (const wire::Submit::Part& part : request.parts()) {
    format::check_job_options(part.options());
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
