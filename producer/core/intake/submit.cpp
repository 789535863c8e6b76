#include "producer/core/intake/submit.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <utility>

#include "producer/core/ledger/keys.h"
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
                   options.delay_ms()}) <= longest,
         "a duration in milliseconds must be at most", longest);
  constexpr std::int64_t year_10000 = 253'402'300'800'000;
  expect(options.at() > -year_10000 && options.at() < year_10000, "a time must be before the year",
         10'000);
  expect(std::max(options.idempotency_key().size(), options.group().size()) <= limits::key_bytes,
         "an idempotency key or a group is longer than the limit in bytes,", limits::key_bytes);
  expect(options.ByteSizeLong() <= 4 * limits::key_bytes,
         "the job options are larger than the limit in bytes,", 4 * limits::key_bytes);
}

// Returns how many inputs it has.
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

// The segment of the job that has the part's idempotency key, or null.
SegmentPtr key_holder(Books& books, const std::string& queue, const wire::Submit::Part& part) {
  const std::string& key = part.options().idempotency_key();
  if (key.empty()) return nullptr;
  const auto job =
      books.ledger.find<stored::Reference>(Table::idempotency_keys, named(within(queue, key)));
  return job ? books.visible(job->number()) : nullptr;
}

// Turns the part's payloads from `from` on into jobs at the end of the batch.
void append_part(Books& books, Lifecycle& lifecycle, BatchNumber number, wire::Submit::Part& part,
                 int from) {
  stored::Batch& batch = books.batches.edit(number);
  const auto consume = [&](JobId first, std::uint64_t inputs) {
    if (batch.consumed() == 0) batch.set_first_job(first);
    batch.set_consumed(batch.consumed() + inputs);
  };
  if (const SegmentPtr holder = key_holder(books, batch.queue(), part)) {
    return consume(holder->first(), 1);
  }

  const wire::JobOptions& options = part.options();
  Segment segment;
  segment.set_batch(number);
  segment.set_queue(batch.queue());
  segment.set_submitted_at(books.meta.unix_ms());
  segment.set_due(options.start_case() == wire::JobOptions::kAt
                      ? books.meta.from_unix(options.at())
                      : books.meta.now() + static_cast<std::int64_t>(options.delay_ms()));
  *segment.mutable_options() = options;

  auto& payloads = *part.mutable_payloads();
  while (from < payloads.size()) {
    int end = from;
    std::size_t bytes = 0;
    do {
      bytes += payloads[end++].size();
    } while (end < payloads.size() && end - from < static_cast<int>(row_jobs) &&
             bytes + payloads[end].size() <= row_bytes);
    const auto jobs = static_cast<std::uint64_t>(end - from);

    segment.set_first(books.meta.new_jobs(jobs));
    segment.set_last(segment.first() + jobs - 1);
    segment.set_first_index(batch.consumed());
    // A row on an arena never frees its payloads, so it can borrow them.
    Arena arena;
    const auto row = make_on<stored::Payloads>(&arena);
    for (; from < end; ++from) row->mutable_payloads()->UnsafeArenaAddAllocated(&payloads[from]);
    books.segments.add(segment, *row);

    consume(segment.first(), jobs);
    batch.set_jobs(batch.jobs() + jobs);
    books.queues.get(batch.queue()).metrics.submitted += jobs;
    lifecycle.admit(segment, {segment.first(), segment.last()});
  }

  if (!options.idempotency_key().empty()) {
    stored::Reference job;
    job.set_number(segment.first());
    books.ledger.put(Table::idempotency_keys,
                     named(within(batch.queue(), options.idempotency_key())), job);
  }
}

// Skips what the batch has consumed already, so that a resend stores nothing twice.
void append_submit(Books& books, Lifecycle& lifecycle, BatchNumber number, wire::Submit& request) {
  stored::Batch& batch = books.batches.edit(number);
  const std::uint64_t before = batch.consumed();
  std::uint64_t index = request.first_index();
  for (wire::Submit::Part& part : *request.mutable_parts()) {
    const std::uint64_t end = index + part.payloads_size();
    if (end > batch.consumed()) {
      append_part(books, lifecycle, number, part, static_cast<int>(batch.consumed() - index));
    }
    index = end;
  }
  batch.set_submitter(request.submitter());
  if (request.max_failures() > 0) batch.set_max_failures(request.max_failures());
  if (index == batch.consumed()) {
    batch.set_digest(request.digest());
    if (request.last() || index > before) batch.set_sealed(request.last());
  }
}

}  // namespace

wire::Submitted submit(Books& books, Lifecycle& lifecycle, Sessions& sessions,
                       wire::Submit& request) {
  const std::uint64_t inputs = check_submit(request);
  books.queues.check_room(request.queue());
  auto number = books.batches.find(request.batch());

  wire::Submitted answer;
  answer.set_batch(request.batch());
  answer.set_served(sessions.serves(request.queue()));
  const auto point_to = [&](const SegmentPtr& holder) {
    if (holder) answer.set_batch(books.batches.get(holder->batch()).name());
  };

  if (number) {
    check_owner(books.batches.get(*number), request);
  } else if (request.first_index() > 0) {
    return answer;
  } else {
    const bool single = inputs == 1 && request.parts_size() == 1 && request.last();
    if (const auto holder =
            single ? key_holder(books, request.queue(), request.parts(0)) : nullptr) {
      answer.set_consumed(1);
      answer.set_duplicates(1);
      answer.set_sealed(true);
      answer.set_id(holder->first());
      point_to(holder);
      return answer;
    }
    number = books.batches.create(request.batch());
    books.batches.edit(*number).set_queue(request.queue());
    books.batches.edit(*number).set_tag(request.tag());
  }

  const stored::Batch& batch = books.batches.get(*number);
  if (request.first_index() <= batch.consumed()) append_submit(books, lifecycle, *number, request);
  answer.set_consumed(batch.consumed());
  answer.set_duplicates(batch.consumed() - batch.jobs());
  answer.set_sealed(batch.sealed());
  answer.set_id(batch.first_job());
  if (batch.consumed() == 1 && batch.jobs() == 0 && batch.sealed()) {
    point_to(books.visible(batch.first_job()));
  }
  return answer;
}

}  // namespace drainq::producer
