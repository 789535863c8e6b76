#include "producer/cli/outbox/outbox_submitter.h"

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <limits>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "common/ids.h"
#include "common/limits.h"
#include "common/text/text.h"
#include "producer/format/input_parser.h"
#include "producer/format/job_options.h"

namespace drainq::cli {
namespace {

// Every relay takes a batch over as this submitter, so several may do it at once.
constexpr std::uint64_t heir_submitter = 1;

// No batch is this submitter's, so it is refused by any that exists.
constexpr std::uint64_t stranger_submitter = 2;

// A Submit from here changes nothing, and is answered with the batch's count.
constexpr std::uint64_t past_any_input = std::numeric_limits<std::int64_t>::max();

constexpr const char* batch_is_gone = "its batch was deleted or purged during the round";

wire::Submit empty_submit(std::string_view queue, const std::string& batch, std::uint64_t submitter,
                          std::uint64_t first_index) {
  wire::Submit submit;
  submit.set_queue(std::string{queue});
  submit.set_batch(batch);
  submit.set_submitter(submitter);
  submit.set_first_index(first_index);
  submit.set_resume(submitter == heir_submitter);
  return submit;
}

// Throws UsageError. The producer's own checks spare the search for one bad row among many.
wire::JobOptions options_of_row(const OutboxTables::Row& row, std::chrono::milliseconds waited) {
  wire::JobOptions options;
  if (row.options.empty() || row.options == "null") return options;
  if (!row.options.starts_with('{')) throw UsageError("the options must be a JSON object");
  format::read_record_options(row.options, options);
  format::check_job_options(options);
  if (options.has_expires_ms()) {
    // A job must not start late because no relay or no producer was running.
    const auto age =
        static_cast<std::uint64_t>(std::max<std::int64_t>((row.age + waited).count(), 0));
    options.set_expires_ms(options.expires_ms() - std::min(age, options.expires_ms()));
  }
  return options;
}

// Returns how many of its rows are jobs, if the batch has taken `consumed` inputs.
std::size_t note_stored(const Claim& claim, std::uint64_t consumed, Settlement& settlement) {
  const std::size_t count =
      std::min(consumed - std::min(consumed, claim.first_index), claim.rows.size());
  settlement.stored.insert(settlement.stored.end(), claim.rows.begin(),
                           claim.rows.begin() + static_cast<std::ptrdiff_t>(count));
  return count;
}

void note_refused(const Claim& claim, const UsageError& error, bool in_doubt,
                  Settlement& settlement) {
  const std::string reason = in_doubt ? fmt::format("{} (it may be a job already, in the batch {})",
                                                    error.what(), claim.batch)
                                      : error.what();
  for (const std::int64_t row : claim.rows) settlement.refused.push_back({row, reason});
}

}  // namespace

OutboxSubmitter::OutboxSubmitter(client::Connection& connection, std::function<void()> wait)
    : connection_(connection), wait_(std::move(wait)), submitter_(random_id()) {}

// A batch may have been deleted, purged or taken over since its last round. A new one then follows.
OutboxSubmitter::Refusals OutboxSubmitter::open_streams(std::span<const OutboxTables::Row> rows) {
  if (streams_.size() > limits::queues) streams_.clear();
  std::set<std::string_view> unopened;
  for (const OutboxTables::Row& row : rows) unopened.insert(row.queue);
  std::erase_if(unopened, [](std::string_view queue) { return !is_valid_name(queue); });

  Refusals refusals;
  while (!unopened.empty()) {
    const std::vector queues(unopened.begin(), unopened.end());
    std::vector<bool> is_new;
    std::vector<wire::Submit> requests;
    for (const std::string_view queue : queues) {
      Stream& stream = streams_[std::string{queue}];
      is_new.push_back(stream.batch.empty());
      if (is_new.back()) stream.batch = fmt::format("outbox-{:016x}", random_id());
      requests.push_back(
          empty_submit(queue, stream.batch, submitter_, stream.consumed == 0 ? 0 : past_any_input));
    }
    pipeline(std::move(requests), [&](std::size_t number, const client::Connection::Call& call) {
      const std::string_view queue = queues[number];
      const auto stream = streams_.find(queue);
      try {
        if (await(call).consumed() == stream->second.consumed) {
          unopened.erase(queue);
          return;
        }
      } catch (const UsageError& refusal) {
        if (is_new[number]) {
          refusals.emplace(queue, refusal.what());
          unopened.erase(queue);
        }
      }
      streams_.erase(stream);
    });
  }
  return refusals;
}

OutboxSubmitter::Load OutboxSubmitter::pack(std::span<const OutboxTables::Row> rows) {
  struct Packed {
    std::size_t number;
    std::optional<std::string_view> shared_options;  // Of its last part, if that may grow.
  };
  const auto start = std::chrono::steady_clock::now();
  const Refusals refusals = open_streams(rows);
  const auto waited =
      std::chrono::floor<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start);
  Load load;
  std::map<std::string_view, Packed> by_queue;
  for (const OutboxTables::Row& row : rows) {
    auto packed = by_queue.find(row.queue);
    std::optional<wire::JobOptions> options;
    try {
      if (!row.fault.empty()) throw UsageError(std::string{row.fault});
      format::check_payload(row.payload);
      if (packed == by_queue.end()) check_name("queue", row.queue);
      if (refusals.contains(row.queue)) throw UsageError(refusals.at(row.queue));
      if (packed == by_queue.end() || packed->second.shared_options != row.options) {
        options = options_of_row(row, waited);
      }
    } catch (const UsageError& error) {
      load.settlement.refused.push_back({row.id, error.what()});
      continue;
    }

    if (packed == by_queue.end()) {
      packed = by_queue.emplace(row.queue, Packed{load.claims.size()}).first;
      const std::string queue{row.queue};
      const Stream& stream = streams_.at(queue);
      load.claims.push_back({queue, stream.batch, stream.consumed});
      load.submits.push_back(empty_submit(queue, stream.batch, submitter_, stream.consumed));
    }
    auto& [number, shared_options] = packed->second;
    wire::Submit& submit = load.submits[number];
    if (options) {
      const bool may_share = options->idempotency_key().empty() && !options->has_expires_ms();
      shared_options = may_share ? std::optional{row.options} : std::nullopt;
      *submit.add_parts()->mutable_options() = std::move(*options);
    }
    submit.mutable_parts()->rbegin()->add_payloads(row.payload.data(), row.payload.size());
    load.claims[number].rows.push_back(row.id);
  }
  return load;
}

void OutboxSubmitter::deliver(Load& load) {
  pipeline(std::move(load.submits), [&](std::size_t number, const client::Connection::Call& call) {
    conclude(load.claims[number], call, load);
  });
}

// Calls `finish` for each in turn, while later ones are on their way. It may send one more.
void OutboxSubmitter::pipeline(
    std::vector<wire::Submit> requests,
    const std::function<void(std::size_t, const client::Connection::Call&)>& finish) {
  std::deque<client::Connection::Call> calls;
  for (std::size_t number = 0, sent = 0; number < requests.size(); ++number) {
    while (sent < requests.size() && calls.size() + 1 < limits::requests_in_flight) {
      calls.push_back(connection_.send(std::move(requests[sent++])));
    }
    finish(number, calls.front());
    calls.pop_front();
  }
}

void OutboxSubmitter::conclude(const Claim& claim, const client::Connection::Call& call,
                               Load& load) {
  try {
    const std::uint64_t consumed = await(call).consumed();
    if (note_stored(claim, consumed, load.settlement) == claim.rows.size()) {
      streams_[claim.queue] = {claim.batch, consumed};
    } else {
      streams_.erase(claim.queue);
      // An earlier copy may have been stored.
      if (consumed == 0 && call.was_resent()) {
        note_refused(claim, UsageError{batch_is_gone}, true, load.settlement);
      }
    }
  } catch (const UsageError& refusal) {
    // The places may go to other rows only if no copy of this Submit is still on its way.
    if (!call.was_resent() && is_untouched(claim)) {
      if (claim.rows.size() == 1) return note_refused(claim, refusal, false, load.settlement);
      load.has_bad_row = true;
      return;
    }
    recover(claim, call.was_resent(), load.settlement);
  }
}

// Whether the batch is still this relay's, and has none of the claim.
bool OutboxSubmitter::is_untouched(const Claim& claim) try {
  return ask(claim, submitter_, past_any_input).consumed() == claim.first_index;
} catch (const UsageError&) {
  return false;
}

bool OutboxSubmitter::has_batch(const Claim& claim) try {
  ask(claim, stranger_submitter, past_any_input);
  return false;
} catch (const UsageError&) {
  return true;
}

void OutboxSubmitter::recover(const Claim& claim, bool in_doubt, Settlement& settlement) try {
  note_stored(claim, take_over(claim), settlement);
} catch (const UsageError& of_the_queue) {
  note_refused(claim, of_the_queue, in_doubt, settlement);
}

// Returns the batch's final count. Throws UsageError if that cannot be known.
std::uint64_t OutboxSubmitter::take_over(const Claim& claim) {
  streams_.erase(claim.queue);
  std::uint64_t consumed = ask(claim, heir_submitter, past_any_input).consumed();
  if (consumed == 0 && !has_batch(claim)) throw UsageError{batch_is_gone};
  while (true) {
    try {
      ask(claim, heir_submitter, consumed);
      return consumed;
    } catch (const UsageError&) {
      // The owner may have got in between.
      const std::uint64_t now = ask(claim, heir_submitter, past_any_input).consumed();
      if (now <= std::exchange(consumed, now)) throw;
    }
  }
}

wire::Submitted OutboxSubmitter::ask(const Claim& claim, std::uint64_t submitter,
                                     std::uint64_t first_index) {
  return await(connection_.send(empty_submit(claim.queue, claim.batch, submitter, first_index)));
}

wire::Submitted OutboxSubmitter::await(const client::Connection::Call& call) {
  while (true) {
    if (const auto reply = call.reply()) return reply->submitted();
    wait_();
  }
}

}  // namespace drainq::cli
