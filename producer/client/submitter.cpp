#include "producer/client/submitter.h"

#include <spdlog/fmt/fmt.h>
#include <xxhash.h>

#include <utility>

#include "common/ids.h"
#include "common/limits.h"
#include "common/text/text.h"
#include "producer/format/job_options.h"

namespace drainq::client {
namespace {

// Enough to fill the producer's next commit while it syncs this one.
constexpr std::size_t window_submits = 4;
constexpr std::size_t window_bytes = 4 * limits::mib;
static_assert(window_submits < limits::requests_in_flight);

}  // namespace

LineRefused::LineRefused(const DryRun::Fault& fault)
    : UsageError(fmt::format("line {}: {}", fault.line, fault.cause)) {}

std::optional<wire::Batch> find_batch(Connection& connection, const std::string& name) {
  wire::Status query;
  query.set_batch(name);
  try {
    const auto reply = connection.call(query);
    if (!reply.status().batches().empty()) return reply.status().batches(0);
    throw UnavailableError(fmt::format("the producer cannot read batch {} now: its store is: {}",
                                       name, printable(reply.status().store())));
  } catch (const NotFound&) {
    return std::nullopt;
  }
}

Submitter::Submitter(Connection& connection, Submission submission)
    : connection_(connection), submission_(std::move(submission)), submitter_(random_id()) {
  auto& name = submission_.batch.name;
  if (const std::optional<Parent>& parent = submission_.batch.parent) {
    if (!name.empty() || submission_.batch.resume) {
      throw UsageError("the batch of a job's children has its name already, and resumes by itself");
    }
    // To the producer, a later run of the parent is then a resend.
    name = parent->batch;
    submitter_ = parent->job;
  }
  if (name.empty()) name = fmt::format("b-{:016x}", submission_.lone ? submitter_ : random_id());
  check_name("queue", submission_.queue);
  check_name("batch", name);
  if (submission_.batch.resume) resumed_ = find_batch(connection_, name);
  if (resumed_ && resumed_->queue() != submission_.queue) {
    throw UsageError(fmt::format("batch {} is on queue {}, not {}; nothing was added", name,
                                 resumed_->queue(), submission_.queue));
  }
  if (resumed_ && resumed_->consumed() > 0 && resumed_->digest() == 0) {
    throw UsageError(fmt::format(
        "batch {} cannot be resumed: it was made over HTTP or by another kind of client, so its "
        "input cannot be compared; nothing was added",
        name));
  }
}

bool Submitter::has_room() const {
  return in_flight_.size() < window_submits && in_flight_bytes_ < window_bytes;
}

void Submitter::add(std::string_view payload, const wire::JobOptions* own_options,
                    std::uint64_t line) {
  format::check_payload(payload);
  // Only now, so that a lone large payload goes in the Submit that seals its batch.
  if (gathered_.is_full()) send(false);

  const PartStart start{line, digest_};
  // Stored batches hold this digest, so the way it is computed must not change.
  auto own_bytes = own_options != nullptr ? own_options->SerializeAsString() : std::string{};
  digest_ = XXH3_64bits_withSeed(payload.data(), payload.size(), digest_);
  if (!own_bytes.empty())
    digest_ = XXH3_64bits_withSeed(own_bytes.data(), own_bytes.size(), ~digest_);

  const bool stored_before = is_checking();
  ++added_;
  if (stored_before) {
    if (is_checking() || digest_ == resumed_->digest()) return;
    throw InputChanged(fmt::format("the input differs from the {} that batch {} was given",
                                   count_of(added_, "job"), batch()));
  }

  if (resumed_ && resumed_->sealed() && !submission_.may_reopen) {
    throw InputChanged(fmt::format("the input is longer than the {} that batch {} was given",
                                   count_of(resumed_->consumed(), "job"), batch()));
  }

  const auto* part = gathered_.add(payload, submission_.options, own_options, std::move(own_bytes));
  if (part == nullptr) return;
  starts_.push_back(start);
  debounces_ = debounces_ || !part->options().debounce().empty();
}

void Submitter::flush() {
  const bool can_take_over = resumed_ && !started_ && !is_checking() && !resumed_->sealed();
  if (in_flight_.empty() && (gathered_.inputs != 0 || can_take_over)) send(false);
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

wire::Submit Submitter::head(std::uint64_t first_index) const {
  wire::Submit submit;
  submit.set_queue(submission_.queue);
  submit.set_batch(batch());
  submit.set_submitter(submitter_);
  submit.set_first_index(first_index);
  submit.set_resume(resumed_ && !started_);
  if (const std::optional<Parent>& parent = submission_.batch.parent) {
    submit.mutable_parent()->set_job(parent->job);
    submit.mutable_parent()->set_lease(parent->lease);
    submit.mutable_parent()->set_step(parent->step);
  }
  return submit;
}

void Submitter::send(bool last) {
  wire::Submit submit = head(added_ - gathered_.inputs);
  submit.mutable_parts()->Swap(&gathered_.parts);
  submit.set_last(last);
  submit.set_digest(digest_);
  submit.set_tag(submission_.tag);
  submit.set_max_failures(submission_.batch.max_failures);

  in_flight_.push_back(
      {connection_.send(std::move(submit)), added_, gathered_.bytes, std::exchange(starts_, {})});
  in_flight_bytes_ += std::exchange(gathered_, {}).bytes;
  started_ = true;
}

void Submitter::collect() {
  while (!in_flight_.empty()) {
    const auto& oldest = in_flight_.front();
    std::shared_ptr<wire::Reply> reply;
    try {
      reply = oldest.call.reply();
    } catch (const UsageError&) {
      back_up_to_refused_line();
      throw;
    }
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

void Submitter::try_ahead(const wire::JobOptions& own_options, std::uint64_t line) {
  const std::uint64_t stored_before = resumed_ ? resumed_->consumed() : 0;
  if (++tried_ <= stored_before) return;
  wire::JobOptions options = format::merged_job_options(submission_.options, &own_options);
  // A group or a duplicate can close a cycle, though only through a batch that exists.
  const bool may_be_refused =
      !options.after_jobs().empty() || !options.after_batches().empty() ||
      (resumed_ && (!options.group().empty() || !options.idempotency_key().empty()));
  if (!may_be_refused) return;
  std::string bytes = options.SerializeAsString();
  if (bytes == tried_options_) return;
  tried_options_ = std::move(bytes);
  if (!dry_run_) dry_run_.emplace(head(stored_before));
  dry_run_->add(std::move(options), line);
  if (dry_run_->is_full()) end_dry_run();
}

void Submitter::end_dry_run() {
  if (!dry_run_) return;
  if (const auto fault = find_fault(*std::exchange(dry_run_, {}))) throw LineRefused{*fault};
}

std::optional<DryRun::Fault> Submitter::find_fault(DryRun dry_run) {
  while (auto question = dry_run.question()) {
    try {
      connection_.call(std::move(*question));
      dry_run.hear({});
    } catch (const UsageError& refusal) {
      dry_run.hear(refusal.what());
    }
  }
  return dry_run.fault();
}

// Returns only if the refusal of the oldest Submit is not for one of its lines. The producer takes
// none of the later ones, since they do not begin where the batch ends.
void Submitter::back_up_to_refused_line() {
  const std::vector<PartStart> starts = in_flight_.front().starts;
  if (starts.empty() || starts.front().line == 0) return;
  wire::Submit refused = in_flight_.front().call.request().submit();
  // A producer that was restarted may have stored the start of it, and then refused the rest.
  const auto stored = find_batch(connection_, batch());
  if ((stored ? stored->consumed() : 0) != refused.first_index()) return;

  started_ = stored_.has_value();
  DryRun dry_run{head(refused.first_index())};
  for (int i = 0; i < refused.parts_size(); ++i) {
    dry_run.add(refused.parts(i).options(), starts[i].line);
  }
  const auto fault = find_fault(std::move(dry_run));
  if (!fault) return;

  const int sound = static_cast<int>(fault->position);
  refused.mutable_parts()->DeleteSubrange(sound, refused.parts_size() - sound);
  gathered_ = {.bytes = refused.ByteSizeLong(), .parts = std::move(*refused.mutable_parts())};
  starts_.assign(starts.begin(), starts.begin() + sound);
  for (const wire::Submit::Part& part : gathered_.parts) gathered_.inputs += part.payloads_size();
  added_ = refused.first_index() + gathered_.inputs;
  digest_ = starts[fault->position].digest;
  finished_ = false;
  in_flight_.clear();
  in_flight_bytes_ = 0;
  throw LineRefused{*fault};
}

void Submitter::wait_until_stored() {
  if (gathered_.inputs != 0) send(false);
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
