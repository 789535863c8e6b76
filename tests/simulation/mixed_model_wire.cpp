#include <algorithm>

#include "tests/simulation/describe.h"
#include "tests/simulation/mixed_model.h"

namespace drainq::simulation {
namespace {

using Role = producer::Rights::Role;

// What only the role `client` may ask.
bool is_command(const wire::Request& request) {
  return (request.select().action() != wire::Select::LIST && !request.select().dry_run()) ||
         request.has_configure() || request.has_backup() || request.has_drain() ||
         request.has_declare() || request.releases().overrule() != wire::VERDICT_UNSPECIFIED ||
         (request.has_set_schedules() && !request.set_schedules().dry_run()) ||
         request.schedules().action() >= wire::Schedules::RUN ||
         (request.has_deletion() && request.deletion().action() == wire::Delete::BEGIN);
}

template <class Wanted>
wire::Counts count_jobs(const StoreView& store, const Wanted& wanted) {
  wire::Counts counts;
  for (const StoredJob& job : store.jobs()) {
    if (!job.shown() || !wanted(job)) continue;
    const wire::State state = job.wire_state();
    if (state == wire::STATE_WAITING) counts.set_waiting(counts.waiting() + 1);
    if (state == wire::STATE_RUNNING) counts.set_running(counts.running() + 1);
    if (state == wire::STATE_SUCCEEDED) counts.set_succeeded(counts.succeeded() + 1);
    if (state == wire::STATE_FAILED) counts.set_failed(counts.failed() + 1);
    if (state == wire::STATE_CANCELLED) counts.set_cancelled(counts.cancelled() + 1);
  }
  return counts;
}

}  // namespace

bool MixedModel::Asked::may_change() const {
  return !sender || sender->rights.role == Role::client;
}

bool MixedModel::Asked::may_delete_from(const std::string& queue) const {
  const wire::Delete& deletion = request.deletion();
  return request.has_deletion() && deletion.action() == wire::Delete::BEGIN && may_change() &&
         covers(queue) && (deletion.has_batch() || deletion.queue() == queue);
}

void MixedModel::producer_went_down() {
  for (auto& [number, asked] : std::exchange(asked_, {})) in_doubt_.push_back(std::move(asked));
}

void MixedModel::turn_begins(std::span<const producer::Incoming> in) {
  ++turn_;
  steps_.turn_begins(in);
  view_before_turn_ = view_;
  answers_match_store_ = true;
  for (const producer::Incoming& message : in) {
    if (message.channel != Channel::clients) continue;
    auto request = parsed<wire::Request>(message.bytes);
    Asked& asked = asked_.emplace(std::pair{message.route, request.id()}, Asked{})->second;
    asked.sender = message.sender;
    asked.arrival = ++arrivals_;
    asked.turn = turn_;
    asked.request.Swap(&request);
    if (!asked.request.submit().has_parent()) read(asked.request.submit());
    steps_.request_was_read(asked.request);
    if (asked.request.releases().overrule() == wire::VERDICT_REJECTED) {
      ever_rejected_.insert(asked.request.releases().name());
    }
  }
  for (const auto& [number, asked] : asked_) excuse_deleted_inputs(asked);
}

// An input that is read before a deletion, and in the same turn, may be gone before any commit has
// it. With a key it may have gone to a job of another batch.
void MixedModel::excuse_deleted_inputs(const Asked& asked) {
  const wire::Delete& deletion = asked.request.deletion();
  for (std::size_t i = 0; asked.request.has_deletion() && i < inputs_.size(); ++i) {
    Submitted& input = inputs_[i];
    if (input.last_turn != UINT64_MAX || !asked.may_delete_from(input.queue) ||
        (asked.turn == turn_ && input.arrival > asked.arrival)) {
      continue;
    }
    const wire::JobOptions& options = plan_.inputs[i].options;
    const bool keyed = !options.debounce().empty() || !options.idempotency_key().empty();
    if (deletion.has_batch() && deletion.batch() != input.batch && !keyed) continue;
    input.stored = true;
  }
}

void MixedModel::read(const wire::Submit& submit) {
  for (const wire::Submit::Part& part : submit.parts()) {
    for (const std::string& payload : part.payloads()) {
      Submitted& input = inputs_.at(std::stoul(payload));
      if (input.arrival == 0) {
        input = {.arrival = arrivals_,
                 .first_turn = turn_,
                 .first_read = world_.now(),
                 .queue = submit.queue(),
                 .batch = submit.batch()};
      }
      input.last_turn = UINT64_MAX;
    }
  }
}

void MixedModel::producer_turned(std::span<const producer::Incoming> /*in*/,
                                 std::span<const producer::Outgoing> out) {
  steps_.producer_turned(out);
  for (const producer::Outgoing& message : out) {
    if (message.channel == Channel::jobs) {
      check_pushed(parsed<wire::ToConsumer>(message.bytes).push());
    }
    if (message.channel != Channel::clients) continue;
    const auto reply = parsed<wire::Reply>(message.bytes);
    if (reply.has_coming_bytes()) continue;
    const auto [first, end] = asked_.equal_range({message.route, reply.id()});
    require(first != end, "a request is answered twice");
    Asked asked = std::move(asked_.extract(first).mapped());
    if (reply.refusal().reason() == wire::Refusal::STORE_FAILED) {
      in_doubt_.push_back(std::move(asked));
    } else {
      answered(asked, reply);
    }
  }
}

void MixedModel::answered(const Asked& asked, const wire::Reply& reply) {
  check_refusal(asked, reply);
  if (answers_match_store_) check_against_store(asked, reply);
  if (reply.has_refusal()) return;
  served_.insert(asked.request.body_case());
  if (reply.has_submitted() && !asked.request.submit().has_parent()) {
    check_confirmed(asked.request.submit(), reply.submitted());
  }
  if (reply.has_signalled()) {
    steps_.signal_was_confirmed(reply.signalled().id(), asked.request.signal().value());
  }
  if (reply.has_deletion()) note_deletion(asked.request.deletion());
  if (reply.has_declared()) check_declared(asked, reply.declared());
  check_owners(asked.request, reply.schedules());
  check_concealed(asked, reply);
}

// A payload travels with the headers that it was submitted with, debounced or not.
void MixedModel::check_pushed(const wire::Push& push) const {
  for (const wire::Lease& lease : push.leases()) {
    JobId id = lease.first_job();
    for (const std::string& payload : lease.payloads()) {
      const bool undoes = plan_.steps && std::stoul(payload) == Plan::undo_input;
      require(undoes || producer::same_headers(lease, plan_.input(payload).options),
              "job {} is pushed with another payload's headers", id);
      const StoredJob* stored = store_->job(id);
      require(stored != nullptr && stored->submitted_at() == lease.submitted_at(),
              "job {} is pushed with another's time of submission", id);
      ++id;
    }
  }
}

void MixedModel::check_refusal(const Asked& asked, const wire::Reply& reply) const {
  const wire::Request& request = asked.request;
  const wire::Refusal& refusal = reply.refusal();
  const bool reader = asked.sender && asked.sender->rights.role == Role::reader;
  const bool beyond_role = request.has_submit() || request.has_signal()
                               ? reader
                               : is_command(request) && !asked.may_change();
  require(!beyond_role || reply.has_refusal(), "a key does what its role may not");
  require(refusal.reason() != wire::Refusal::FORBIDDEN || !asked.may_change() ||
              (asked.sender && !asked.sender->rights.queues.empty()),
          "a client with every right is forbidden: {}", refusal.message());
  // Only a cycle, results that are trimmed, and a late copy of a request for a page are invalid.
  require(refusal.reason() != wire::Refusal::INVALID || request.has_backup() ||
              (request.has_submit() &&
               (refusal.message().find("close a cycle") != std::string::npos ||
                refusal.message().find("lost its oldest results") != std::string::npos)),
          "a good request is refused: {}", refusal.message());
}

void MixedModel::check_confirmed(const wire::Submit& submit, const wire::Submitted& submitted) {
  std::uint64_t index = submit.first_index();
  for (const wire::Submit::Part& part : submit.parts()) {
    for (const std::string& payload : part.payloads()) {
      if (index++ >= submitted.consumed()) return;
      Submitted& input = inputs_.at(std::stoul(payload));
      input.last_turn = turn_;
      if (input.stored || keys_stored_.contains({submit.queue(), part.options().idempotency_key()}))
        continue;
      const auto replaces_it = [&](const Submitted& other) {
        return &other != &input && other.queue == input.queue &&
               other.last_turn >= input.first_turn &&
               plan_.inputs.at(&other - inputs_.data()).options.debounce() ==
                   part.options().debounce();
      };
      require(!part.options().debounce().empty() && std::ranges::any_of(inputs_, replaces_it),
              "input {} is confirmed, but was never stored", payload);
      input.stored = true;
    }
  }
}

void MixedModel::check_concealed(const Asked& asked, const wire::Reply& reply) const {
  if (!asked.sender) return;
  const auto sees = [&](const std::string& queue) {
    require(queue.empty() || asked.covers(queue), "a key sees the queue {}, which it is not for",
            queue);
  };
  const auto sees_all = [&](const auto& items) {
    for (const auto& item : items) sees(item.queue());
  };
  sees(reply.job().queue());
  sees(reply.queue().name());
  sees(reply.results().batch().queue());
  sees_all(reply.job().prerequisites().first());
  sees_all(reply.job().dependents().first());
  sees_all(reply.selected().jobs());
  sees_all(reply.releases().releases());
  sees_all(reply.status().batches());
  sees_all(reply.status().failures());
  sees_all(reply.status().releases());
  for (const wire::Queue& queue : reply.status().queues()) sees(queue.name());
  for (const wire::Schedule& each : reply.schedules().schedules()) sees(each.spec().queue());
  for (const wire::FailureGroup& group : reply.failures().groups()) {
    for (const std::string& queue : group.queues()) sees(queue);
  }
}

// Questions are answered after a turn's changes, so they tell what it commits.
void MixedModel::check_against_store(const Asked& asked, const wire::Reply& reply) const {
  const wire::Request& request = asked.request;
  if (request.has_show()) check_named(request.show(), reply);
  if (reply.has_job()) check_shown(reply.job());
  if (reply.has_results()) check_results(request.results(), reply.results());
  if (reply.has_selected() && request.select().action() == wire::Select::LIST) {
    check_list(asked, reply.selected());
  }
  for (const wire::Queue& queue : reply.status().queues()) {
    const auto in_it = [&](const StoredJob& job) { return job.queue() == queue.name(); };
    require(queue.counts().SerializeAsString() == count_jobs(*store_, in_it).SerializeAsString(),
            "the status miscounts the jobs of {}", queue.name());
  }
  for (const wire::Job& failed : reply.status().failures()) check_shown(failed);
  for (const wire::FailureGroup& group : reply.failures().groups()) {
    require(jobs_.contains(group.example()) && !jobs_.at(group.example()).stand_in,
            "job {} is the example of a failure, but was never stored", group.example());
  }
}

void MixedModel::check_named(const wire::Show& show, const wire::Reply& reply) const {
  const auto is_shown = [&](JobId id) {
    const StoredJob* stored = store_->job(id);
    return stored != nullptr && stored->shown();
  };
  const auto is_final = [&](JobId id) {
    return is_shown(id) && store_->job(id)->wire_state() >= wire::STATE_SUCCEEDED;
  };
  const bool not_found = reply.refusal().reason() == wire::Refusal::NOT_FOUND;
  if (not_found && !std::ranges::all_of(show.or_ids(), is_shown)) return;
  require(!not_found || !is_shown(show.id()), "job {} is stored, but not found", show.id());

  const auto other = std::ranges::find_if(show.or_ids(), is_final);
  if (!show.key().empty()) {
    if (other == show.or_ids().end()) check_keyed(show, reply);
  } else if (reply.has_job()) {
    const JobId due = is_final(show.id()) || other == show.or_ids().end() ? show.id() : *other;
    require(reply.job().id() == due, "job {} is shown in place of {}", reply.job().id(), due);
  }
}

void MixedModel::check_keyed(const wire::Show& show, const wire::Reply& reply) const {
  if (reply.has_refusal() && reply.refusal().reason() != wire::Refusal::NOT_FOUND) return;
  for (const StoredJob& job : store_->jobs()) {
    const bool has_key =
        job.shown() && job.queue() == show.queue() && job.idempotency_key() == show.key();
    const bool found = job.id == reply.job().id();
    require(found == has_key || (has_key && store_->deleting(job.batch_name(), job.queue())),
            "job {} is {}found by the key {}", job.id, found ? "" : "not ", show.key());
  }
}

void MixedModel::check_shown(const wire::Job& shown) const {
  const StoredJob* stored = store_->job(shown.id());
  require(stored != nullptr && stored->shown(), "job {} is shown, but is not stored", shown.id());
  require(shown.state() == stored->wire_state() && shown.payload() == stored->payload &&
              shown.batch() == stored->batch_name() && shown.index() == stored->index(),
          "job {} is shown otherwise than it is stored", shown.id());
}

// A step has just the jobs that it passes and that match.
void MixedModel::check_list(const Asked& asked, const wire::Selected& listed) const {
  const wire::Select& select = asked.request.select();
  const wire::Match& match = select.match();
  for (const wire::Job& each : listed.jobs()) check_shown(each);
  if (match.has_error() || match.has_consumer() || match.has_release()) return;

  const auto passed = [&](JobId id) {
    if (id > listed.last_job()) return false;
    if (!select.newest_first()) return id > select.cursor() && id <= listed.cursor();
    return (select.cursor() == 0 || id < select.cursor()) &&
           (listed.complete() || id >= listed.cursor());
  };
  for (const StoredJob& job : store_->jobs()) {
    const bool wanted =
        job.shown() && passed(job.id) && asked.covers(job.queue()) &&
        (!select.has_job() || select.job() == job.id) &&
        (!select.has_batch() || select.batch() == job.batch_name()) &&
        (!select.has_queue() || select.queue() == job.queue()) &&
        (select.states().empty() || std::ranges::count(select.states(), job.wire_state()) > 0) &&
        (!select.has_since() || job.submitted_at() >= select.since()) &&
        (!select.has_until() || job.submitted_at() < select.until()) &&
        (!match.has_tenant() || match.tenant() == job.options().tenant()) &&
        (!match.has_group() || match.group() == job.options().group()) &&
        job.payload.find(match.payload()) != std::string_view::npos;
    require(std::ranges::count(listed.jobs(), job.id, &wire::Job::id) == (wanted ? 1 : 0),
            "a list {} job {}", wanted ? "leaves out" : "wrongly has", job.id);
  }
}

// Each result is that of its input's job, or of the job that this stands for.
void MixedModel::check_results(const wire::Results& request, const wire::ResultsPage& page) const {
  const bool whole = request.cursor() == 0 && page.complete() && !request.only_failed();
  int found = 0;
  for (const StoredJob& job : store_->jobs()) {
    if (job.expired_batch() || job.batch_name() != request.batch()) continue;
    const auto result = std::ranges::find(page.jobs(), job.index(), &wire::Job::index);
    if (result == page.jobs().end()) {
      require(!whole, "the results leave out job {}", job.id);
      continue;
    }
    ++found;
    require(result->id() == (job.stand_in() ? job.options().after_jobs(0) : job.id) &&
                result->state() == job.wire_state() &&
                (job.stand_in() || result->outcome().output() == store_->output(job)),
            "the result of job {} is not the one that is stored", job.id);
  }
  require(found == page.jobs_size(), "the results of {} have too many jobs", request.batch());
  const wire::Counts& counts = page.batch().counts();
  require(!whole || !store_->deleting(request.batch(), page.batch().queue()) ||
              std::cmp_equal(found, counts.succeeded() + counts.failed() + counts.cancelled()),
          "a deletion leaves holes in the results of {}", request.batch());
}

}  // namespace drainq::simulation
