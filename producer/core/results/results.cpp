// The final jobs of a batch, a page at a time.
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <vector>

#include "producer/core/features.h"
#include "producer/core/jobs/outputs.h"
#include "producer/core/ledger/keys.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/views/views.h"

namespace drainq::producer {
namespace {

constexpr std::size_t page_bytes = 2 * limits::message_fill_bytes;
constexpr std::size_t page_jobs = limits::message_items / 2;

class PageFiller : public UsesParts {
 public:
  // The page's jobs go to `serialized`.
  PageFiller(Parts& parts, BatchNumber batch, const wire::Results& request, wire::ResultsPage& page,
             std::string& serialized)
      : UsesParts(parts), batch_(batch), request_(request), page_(page), serialized_(serialized) {
    page_.set_cursor(request.cursor());
  }

  // Returns the job that is not final and that the page could not pass, or 0.
  JobId fill() && {
    const bool at_end = request_.order() != wire::Results::FINISHED ? by_index()
                        : batch_ > 0                                ? as_finished()
                                                                    : single_as_finished();
    page_.set_more(!at_end && stopped_at_ == 0);
    page_.set_complete(at_end && ended());
    return stopped_at_;
  }

 private:
  bool ended() {
    if (batch_ < 0) return jobs_.chunks.get(-batch_).state().final();
    const stored::Batch& batch = jobs_.batches.get(batch_);
    return batch.sealed() && unfinished(batch) == 0;
  }

  [[nodiscard]] bool full() const {
    return page_.cursor() != request_.cursor() &&
           (serialized_.size() >= page_bytes || added_ >= page_jobs || budget_.spent());
  }

  [[nodiscard]] bool wanted(Job job) const {
    return request_.only_failed() ? job.state().place == Place::failed : job.state().final();
  }

  // The cursor is the last job passed. Returns whether it reached the batch's end.
  bool by_index() {
    const bool in_order = request_.order() == wire::Results::SUBMITTED;
    std::vector<Job> found;
    while (Chunk* chunk = jobs_.chunks.next_in(batch_, page_.cursor() + 1)) {
      found.clear();
      reader_.rows().clear();
      Job job{chunk, std::max(page_.cursor() + 1, chunk->first())};
      for (; job.id <= chunk->last(); ++job.id) {
        if (job.state().place == Place::gone || job.batch() != batch_) continue;
        if (in_order && !job.state().final()) break;
        if (wanted(job)) found.push_back(job);
      }
      read_ahead(found);
      for (const Job each : found) {
        if (full()) return false;
        add(each);
        page_.set_cursor(each.id);
      }
      if (job.id <= chunk->last()) {
        stopped_at_ = job.id;
        return false;
      }
      page_.set_cursor(chunk->last());
      if (full()) return jobs_.chunks.next_in(batch_, page_.cursor() + 1) == nullptr;
    }
    return true;
  }

  // The cursor is the last position passed in the batch's log.
  bool as_finished() {
    const stored::Batch& batch = jobs_.batches.get(batch_);
    for (std::uint64_t position = std::max(request_.cursor(), batch.trimmed_log()) + 1;
         position <= batch.last_log(); ++position) {
      if (full()) return false;
      reader_.rows().clear();
      for (const JobId id : jobs_.outcomes.log_entry(batch_, position).ids.all()) {
        const Job job = jobs_.chunks.find(id);
        if (!job || !wanted(job)) continue;
        // A job that was retried since is further on in the log. A former Single is first in it.
        if (std::max<std::uint64_t>(reader_.row(job).record.log(), 1) == position) add(job);
      }
      page_.set_cursor(position);
    }
    return true;
  }

  bool single_as_finished() {
    const Job job = jobs_.chunks.get(-batch_);
    if (!job.state().final()) {
      stopped_at_ = job.id;
      return false;
    }
    if (request_.cursor() == 0 && wanted(job)) add(job);
    page_.set_cursor(1);
    return true;
  }

  // One row is read ahead anyway, which serves the next chunks too. Shared outputs lie scattered.
  void read_ahead(std::span<const Job> jobs) {
    if (!jobs.empty() && (jobs.front().outcome_key() != jobs.back().outcome_key() ||
                          std::ranges::any_of(jobs, outputs::is_shared))) {
      reader_.read_ahead(jobs);
    }
  }

  void add(Job job) {
    const bool is_plain = request_.brief() && !request_.payloads() &&
                          job.state().place == Place::succeeded && !job.state().large_output;
    is_plain ? copy_success(job) : describe(job);
    append_field(serialized_, wire::ResultsPage::kJobsFieldNumber, latest_bytes_);
    ++added_;
  }

  // What describe() would give. Parsing each outcome is a tenth of the work on jobs in bulk.
  void copy_success(Job job) {
    using Format = google::protobuf::internal::WireFormatLite;
    const std::string_view run = reader_.bytes(job);
    google::protobuf::io::CodedInputStream input{reinterpret_cast<const std::uint8_t*>(run.data()),
                                                 static_cast<int>(run.size())};
    std::uint32_t attempt = 0;
    outcome_bytes_.clear();
    for (int at = 0; std::cmp_less(at, run.size()); at = input.CurrentPosition()) {
      const std::uint32_t tag = input.ReadTag();
      if (tag == 0) break;
      const int field = Format::GetTagFieldNumber(tag);
      field == wire::Run::kAttemptFieldNumber ? input.ReadVarint32(&attempt)
                                              : Format::SkipField(&input, tag);
      if (field != wire::Run::kStartedAtFieldNumber && field != wire::Run::kFinishedAtFieldNumber) {
        outcome_bytes_ += run.substr(at, input.CurrentPosition() - at);
      }
    }
    latest_bytes_.clear();
    append_field(latest_bytes_, wire::Job::kIdFieldNumber, job.shown_id());
    append_field(latest_bytes_, wire::Job::kIndexFieldNumber, job.index());
    append_field(latest_bytes_, wire::Job::kStateFieldNumber, wire::STATE_SUCCEEDED);
    append_field(latest_bytes_, wire::Job::kAttemptsFieldNumber, attempt);
    append_field(latest_bytes_, wire::Job::kOutcomeFieldNumber, outcome_bytes_);
  }

  void describe(Job job) {
    wire::Job& out = latest_;
    out.clear_payload();
    out.clear_payload_cut();
    describe_final_job(job, reader_, out);
    out.set_id(job.shown_id());
    wire::Run& outcome = *out.mutable_outcome();
    if (request_.brief()) {
      outcome.clear_started_at();
      outcome.clear_finished_at();
    } else {
      reader_.name_consumer(job, outcome);
    }
    if (request_.payloads()) {
      add_payload(parts_, job, limits::payload_bytes, out);
    } else if (out.state() != wire::STATE_SUCCEEDED) {
      add_payload(parts_, job, limits::preview_bytes, out);
    }
    out.SerializeToString(&latest_bytes_);
  }

  BatchNumber batch_;
  const wire::Results& request_;
  wire::ResultsPage& page_;
  std::string& serialized_;
  OutcomeReader reader_{ledger_};
  Budget budget_{ledger_};
  JobId stopped_at_ = 0;
  std::size_t added_ = 0;
  // Each job reuses the memory of the one before.
  wire::Job latest_;
  std::string latest_bytes_;
  std::string outcome_bytes_;
};

Progress answer_results(Parts& parts, const wire::Results& request, wire::ResultsPage& page,
                        Call& call) {
  Jobs& jobs = parts.jobs;
  const BatchNumber batch = jobs.batches.require(request.batch());
  if (const stored::Batch* record = batch > 0 ? &jobs.batches.get(batch) : nullptr;
      record != nullptr && record->has_trimmed() &&
      (jobs.batches.deleting.contains(batch) || jobs.queues.deleting.contains(record->queue()))) {
    throw Refused{wire::Refusal::NOT_FOUND,
                  "the batch '" + request.batch() + "' is being deleted, with its results"};
  }
  parts.retention.spare(batch, request, call.route);
  if (request.cursor() > sign_bit / 2 || !wire::Results::Order_IsValid(request.order())) {
    throw UsageError{"the cursor or the order of a Results is not valid"};
  }
  const JobId stopped_at = PageFiller{parts, batch, request, page, call.serialized}.fill();
  describe_batch(parts, batch, *page.mutable_batch());

  // Its batch's retries when it was first held, if few: a client is told of those at once.
  auto& retries_told = call.kept<std::optional<std::uint64_t>>();
  const std::uint64_t retries = page.batch().retries();
  if (!call.may_hold || page.cursor() != request.cursor() || page.complete() ||
      retries != retries_told.value_or(retries)) {
    return Progress::answered;
  }
  parts.retention.spare(batch, request, call.route,
                        std::min<std::int64_t>(request.hold_ms(), limits::hold.count()));
  if (retries < limits::notices) retries_told = retries;
  return call.hold({.finished = batch < 0 ? static_cast<JobId>(-batch) : stopped_at,
                    .changed = stopped_at == 0 ? batch : 0,
                    .retried = retries_told ? batch : 0});
}

}  // namespace

void serve_results(Parts& parts) {
  const auto intent = [](const wire::Results& request) {
    return Intent{Purpose::follow, {}, request.batch()};
  };
  parts.kinds.add<wire::Results, wire::ResultsPage>(
      {intent, std::bind_front(answer_results, std::ref(parts))});
}

}  // namespace drainq::producer
