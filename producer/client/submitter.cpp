#include "producer/client/submitter.h"

#include <spdlog/fmt/fmt.h>
#include <xxhash.h>

#include <utility>

#include "common/ids.h"
#include "common/limits.h"
#include "common/text/text.h"

namespace drainq::client {
namespace {

// Enough to fill the producer's next commit while it syncs this one.
constexpr std::size_t window_submits = 4;
constexpr std::size_t window_bytes = 4 * limits::mib;
static_assert(window_submits < limits::requests_in_flight);

// Each part costs the producer rows of its own, however small it is, and lengthens its turn.
constexpr int submit_parts = 1000;

constexpr std::size_t framing_bytes = 4;  // About what protobuf adds to a payload or a part.

}  // namespace

std::optional<wire::Batch> find_batch(Connection& connection, const std::string& name) {
  wire::Request request;
  request.mutable_status()->set_batch(name);
  try {
    const auto reply = connection.call(std::move(request));
    if (!reply.status().batches().empty()) return reply.status().batches(0);
    throw UnavailableError(fmt::format("the producer cannot read batch {} now: its store is: {}",
                                       name, printable(reply.status().store())));
  } catch (const NotFound&) {
    return std::nullopt;
  }
}

void check_payload(std::string_view payload) {
  if (payload.size() > limits::payload_bytes) {
    throw UsageError(fmt::format("a payload of {} bytes is over the limit of {} MiB",
                                 payload.size(), limits::payload_bytes / limits::mib));
  }
}

Submitter::Submitter(Connection& connection, Submission submission)
    : connection_(connection), submission_(std::move(submission)), submitter_(random_id()) {
  auto& name = submission_.batch.name;
  if (name.empty()) name = fmt::format("b-{:016x}", submitter_);
  check_name("queue", submission_.queue);
  check_name("batch", name);
  if (submission_.batch.resume) resumed_ = find_batch(connection_, name);
  if (resumed_ && resumed_->queue() != submission_.queue) {
    throw UsageError(fmt::format("batch {} is on queue {}, not {}; nothing was added", name,
                                 resumed_->queue(), submission_.queue));
  }
}

bool Submitter::has_room() const {
  return in_flight_.size() < window_submits && in_flight_bytes_ < window_bytes;
}

void Submitter::add(std::string_view payload, const wire::JobOptions* own_options) {
  check_payload(payload);
  // Only now, so that a lone large payload goes in the Submit that seals its batch.
  if (gathered_inputs_ == limits::message_items || gathered_bytes_ >= limits::message_fill_bytes ||
      gathered_.parts_size() == submit_parts) {
    send(false);
  }

  // Stored batches hold this digest, so the way it is computed must not change.
  auto own_bytes = own_options != nullptr ? own_options->SerializeAsString() : std::string{};
  digest_ = XXH3_64bits_withSeed(payload.data(), payload.size(), digest_);
  if (!own_bytes.empty())
    digest_ = XXH3_64bits_withSeed(own_bytes.data(), own_bytes.size(), ~digest_);

  const bool stored_before = is_checking();
  ++added_;
  if (stored_before) {
    if (is_checking() || digest_ == resumed_->digest()) return;
    throw InputChanged(
        fmt::format("the input differs from the {} jobs that batch {} was given", added_, batch()));
  }

  if (resumed_ && resumed_->sealed() && !submission_.may_reopen) {
    throw InputChanged(fmt::format("the input is longer than the {} jobs that batch {} was given",
                                   resumed_->consumed(), batch()));
  }

  if (part_ == nullptr || own_bytes != part_options_ ||
      !part_->options().idempotency_key().empty()) {
    start_part(own_options, std::move(own_bytes));
  }
  part_->add_payloads(payload.data(), payload.size());
  gathered_bytes_ += payload.size() + framing_bytes;
  ++gathered_inputs_;
}

void Submitter::start_part(const wire::JobOptions* own_options, std::string own_bytes) {
  part_ = gathered_.add_parts();
  *part_->mutable_options() = submission_.options;
  if (own_options != nullptr) part_->mutable_options()->MergeFrom(*own_options);
  part_options_ = std::move(own_bytes);
  debounces_ = debounces_ || !part_->options().debounce().empty();
  gathered_bytes_ += part_->options().ByteSizeLong() + framing_bytes;
}

void Submitter::flush() {
  const bool can_take_over = resumed_ && !started_ && !is_checking() && !resumed_->sealed();
  if (in_flight_.empty() && (gathered_inputs_ != 0 || can_take_over)) send(false);
}

void Submitter::refresh() {
  if (started_ && !finished_ && in_flight_.empty()) send(false);
}

void Submitter::finish() {
  if (is_checking()) {
    throw InputChanged(fmt::format("the input has {} jobs, but batch {} was given {}", added_,
                                   batch(), resumed_->consumed()));
  }
  send(true);
  finished_ = true;
}

void Submitter::send(bool last) {
  wire::Request request;
  auto& submit = *request.mutable_submit();
  submit.Swap(&gathered_);
  submit.set_queue(submission_.queue);
  submit.set_batch(batch());
  submit.set_submitter(submitter_);
  submit.set_first_index(added_ - gathered_inputs_);
  submit.set_last(last);
  submit.set_resume(resumed_ && !started_);
  submit.set_digest(digest_);
  submit.set_tag(submission_.tag);
  submit.set_max_failures(submission_.batch.max_failures);

  in_flight_.push_back({connection_.send(std::move(request)), added_, gathered_bytes_});
  in_flight_bytes_ += std::exchange(gathered_bytes_, 0);
  gathered_inputs_ = 0;
  part_ = nullptr;
  started_ = true;
}

void Submitter::collect() {
  while (!in_flight_.empty()) {
    const auto& oldest = in_flight_.front();
    const auto reply = oldest.call.reply();
    if (reply == nullptr) return;
    const auto consumed = reply->submitted().consumed();
    if (stored_ && consumed < stored_->consumed()) {
      throw UnavailableError(
          fmt::format("the producer has only {} of the {} jobs that it had confirmed for batch {}: "
                      "was the batch deleted, or the store replaced?",
                      consumed, stored_->consumed(), batch()));
    }
    if (consumed < oldest.end) {
      for (const auto& each : in_flight_) each.call.repeat();
      return;
    }
    stored_ = reply->submitted();
    in_flight_bytes_ -= oldest.bytes;
    in_flight_.pop_front();
  }
}

void Submitter::drain() {
  if (gathered_inputs_ != 0) send(false);
  for (collect(); !in_flight_.empty(); collect()) connection_.wait();
}

Receipt Submitter::receipt() const {
  if (!stored_) return {.batch = batch()};
  return {.batch = stored_->batch().empty() ? batch() : stored_->batch(),
          .id = stored_->id(),
          .accepted = stored_->consumed() - stored_->duplicates(),
          .duplicates = stored_->duplicates()};
}

}  // namespace drainq::client
