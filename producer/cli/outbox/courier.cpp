#include "producer/cli/outbox/courier.h"

#include <drainq/error.h>
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <deque>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>

#include "common/ids.h"
#include "common/limits.h"
#include "common/text/text.h"
#include "producer/client/submitter.h"
#include "producer/core/intake/checks.h"
#include "producer/format/input_parser.h"

namespace drainq::cli {
namespace {

// Every relay takes a batch over as this submitter, so several may do it at once.
constexpr std::uint64_t heir_submitter = 1;

// A Submit from here changes nothing, and is answered with the batch's count.
constexpr std::uint64_t past_any_input = std::numeric_limits<std::int64_t>::max();

// Throws UsageError. The producer's own checks spare the search for one bad row among many.
wire::JobOptions options_of_row(const OutboxTables::Row& row) {
  wire::Submit sample;
  sample.set_submitter(heir_submitter);
  wire::JobOptions& options = *sample.add_parts()->mutable_options();
  if (row.options.empty() || row.options == "null") return options;
  if (!row.options.starts_with('{')) throw UsageError("the options must be a JSON object");
  read_record_options(row.options, options);
  producer::check_submit(sample);
  if (options.has_expires_ms()) {
    // A job must not start late because no relay was running.
    const auto age = static_cast<std::uint64_t>(std::max<std::int64_t>(row.age.count(), 0));
    options.set_expires_ms(options.expires_ms() - std::min(age, options.expires_ms()));
  }
  return std::move(options);
}

// Returns how many of its rows are jobs, if the batch has taken `consumed` inputs.
std::size_t note_stored(const Parcel& parcel, std::uint64_t consumed, Settlement& settlement) {
  const std::size_t count =
      std::min(consumed - std::min(consumed, parcel.first_index), parcel.rows.size());
  settlement.stored.insert(settlement.stored.end(), parcel.rows.begin(),
                           parcel.rows.begin() + static_cast<std::ptrdiff_t>(count));
  return count;
}

void note_refused(const Parcel& parcel, const UsageError& error, bool in_doubt,
                  Settlement& settlement) {
  const std::string reason = in_doubt ? fmt::format("{} (it may be a job already, in the batch {})",
                                                    error.what(), parcel.batch)
                                      : error.what();
  for (const std::int64_t row : parcel.rows) settlement.refused.push_back({row, reason});
}

}  // namespace

Courier::Courier(client::Connection& connection, std::function<void()> wait)
    : connection_(connection), wait_(std::move(wait)), submitter_(random_id()) {}

Courier::Load Courier::pack(std::span<const OutboxTables::Row> rows) {
  struct Packed {
    std::size_t number;
    std::optional<std::string_view> shared_options;  // Of its last part, if that may grow.
  };
  if (streams_.size() > limits::queues) streams_.clear();
  Load load;
  std::map<std::string_view, Packed> by_queue;
  for (const OutboxTables::Row& row : rows) {
    auto packed = by_queue.find(row.queue);
    std::optional<wire::JobOptions> options;
    try {
      if (row.too_large) {
        throw UsageError(fmt::format("it is too large: a payload may have {} MiB, and options 1",
                                     limits::payload_bytes / limits::mib));
      }
      client::check_payload(row.payload);
      if (packed == by_queue.end()) check_name("queue", row.queue);
      if (packed == by_queue.end() || packed->second.shared_options != row.options) {
        options = options_of_row(row);
      }
    } catch (const UsageError& error) {
      load.settlement.refused.push_back({row.id, error.what()});
      continue;
    }

    if (packed == by_queue.end()) {
      packed = by_queue.emplace(row.queue, Packed{load.parcels.size()}).first;
      const std::string queue{row.queue};
      Stream& stream = streams_[queue];
      if (stream.batch.empty()) stream.batch = fmt::format("outbox-{:016x}", random_id());
      load.parcels.push_back({queue, stream.batch, stream.consumed});
      wire::Submit& submit = *load.submits.emplace_back().mutable_submit();
      submit.set_queue(queue);
      submit.set_batch(stream.batch);
      submit.set_submitter(submitter_);
      submit.set_first_index(stream.consumed);
    }
    auto& [number, shared_options] = packed->second;
    wire::Submit& submit = *load.submits[number].mutable_submit();
    if (options) {
      const bool may_share = options->idempotency_key().empty() && !options->has_expires_ms();
      shared_options = may_share ? std::optional{row.options} : std::nullopt;
      *submit.add_parts()->mutable_options() = std::move(*options);
    }
    submit.mutable_parts()->rbegin()->add_payloads(row.payload.data(), row.payload.size());
    load.parcels[number].rows.push_back(row.id);
  }
  return load;
}

void Courier::deliver(Load& load) {
  std::deque<client::Connection::Call> calls;
  std::size_t sent = 0;
  for (const Parcel& parcel : load.parcels) {
    // conclude() may send one more.
    while (sent < load.submits.size() && calls.size() + 1 < limits::requests_in_flight) {
      calls.push_back(connection_.send(std::move(load.submits[sent++])));
    }
    conclude(parcel, calls.front(), load);
    calls.pop_front();
  }
}

void Courier::conclude(const Parcel& parcel, const client::Connection::Call& call, Load& load) {
  try {
    const std::uint64_t consumed = await(call).consumed();
    if (note_stored(parcel, consumed, load.settlement) == parcel.rows.size()) {
      streams_[parcel.queue] = {parcel.batch, consumed};
    } else {
      streams_.erase(parcel.queue);  // The batch was purged or deleted. A new one follows.
    }
  } catch (const UsageError& refusal) {
    // The places may go to other rows only if no copy of this Submit is still on its way.
    if (!call.was_resent() && is_untouched(parcel)) {
      if (parcel.rows.size() == 1) return note_refused(parcel, refusal, false, load.settlement);
      load.has_culprit = true;
      return;
    }
    try {
      note_stored(parcel, take_over(parcel), load.settlement);
    } catch (const UsageError& of_the_queue) {
      note_refused(parcel, of_the_queue, call.was_resent(), load.settlement);
    }
  }
}

// Whether the batch is still this relay's, and has none of the parcel.
bool Courier::is_untouched(const Parcel& parcel) try {
  return ask(parcel, submitter_, past_any_input).consumed() == parcel.first_index;
} catch (const UsageError&) {
  return false;
}

void Courier::recover(const Parcel& parcel, Settlement& settlement) try {
  note_stored(parcel, take_over(parcel), settlement);
} catch (const UsageError& of_the_queue) {
  note_refused(parcel, of_the_queue, true, settlement);
}

// Returns the batch's final count. If there is no such batch, this makes an empty one, which keeps
// a late first Submit out.
std::uint64_t Courier::take_over(const Parcel& parcel) {
  streams_.erase(parcel.queue);
  std::uint64_t consumed = ask(parcel, heir_submitter, past_any_input).consumed();
  while (true) {
    try {
      ask(parcel, heir_submitter, consumed);
      return consumed;
    } catch (const UsageError&) {
      // The owner may have got in between.
      const std::uint64_t now = ask(parcel, heir_submitter, past_any_input).consumed();
      if (std::exchange(consumed, now) == now) throw;
    }
  }
}

wire::Submitted Courier::ask(const Parcel& parcel, std::uint64_t submitter,
                             std::uint64_t first_index) {
  wire::Request request;
  wire::Submit& submit = *request.mutable_submit();
  submit.set_queue(parcel.queue);
  submit.set_batch(parcel.batch);
  submit.set_submitter(submitter);
  submit.set_first_index(first_index);
  submit.set_resume(submitter == heir_submitter);
  return await(connection_.send(std::move(request)));
}

wire::Submitted Courier::await(const client::Connection::Call& call) {
  while (true) {
    if (const auto reply = call.reply()) return reply->submitted();
    wait_();
  }
}

}  // namespace drainq::cli
