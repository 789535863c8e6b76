#include <drainq/client.h>
#include <spdlog/fmt/fmt.h>

#include <utility>

#include "common/os/descriptor.h"
#include "producer/client/connection.h"
#include "producer/client/operations.h"
#include "producer/client/results_reader.h"
#include "producer/client/submitter.h"
#include "producer/format/job_options.h"
#include "producer/format/json_output.h"
#include "producer/format/match.h"
#include "producer/format/schedule_fields.h"

namespace drainq::client {
namespace {

using std::chrono::milliseconds;
using Time = std::chrono::system_clock::time_point;

std::int64_t unix_ms_of(Time time) {
  return std::chrono::floor<milliseconds>(time.time_since_epoch()).count();
}

// Through text, so that the library's options are checked as everyone else's are.
wire::JobOptions to_wire(const JobOptions& options) {
  wire::JobOptions result;
  if (options.at) {
    result.set_at(std::chrono::ceil<milliseconds>(options.at->time_since_epoch()).count());
  }
  for (const JobOption& option : job_options) {
    const std::string text = option.member != nullptr ? option.member(options) : "";
    if (!text.empty()) format::set_job_option(result, option, text);
  }
  if (options.expires_at) {
    if (options.expires) throw UsageError("give either expires or expires_at, not both");
    result.set_expires_at(unix_ms_of(*options.expires_at));
  }
  result.mutable_after_jobs()->Add(options.after_jobs.begin(), options.after_jobs.end());
  for (const std::string& batch : options.after_batches) result.add_after_batches(batch);
  for (const auto& [name, value] : options.headers) add_header(result, name, value);
  return result;
}

Job from_wire(wire::Job& job, const std::string& batch, const std::string& queue) {
  static_assert(static_cast<int>(State::cancelled) == wire::STATE_CANCELLED - wire::STATE_WAITING);
  auto& outcome = *job.mutable_outcome();
  return {.id = job.id(),
          .batch = batch,
          .index = job.index(),
          .queue = queue,
          .state = static_cast<State>(job.state() - wire::STATE_WAITING),
          .attempts = job.attempts(),
          .output = std::move(*outcome.mutable_output()),
          .error = std::move(*outcome.mutable_error()),
          .stderr_tail = std::move(*outcome.mutable_stderr_tail()),
          .exit_code = outcome.has_exit_code() ? std::optional{outcome.exit_code()} : std::nullopt};
}

ScheduleStatus from_wire(const wire::Schedule& schedule) {
  const auto time = [](std::int64_t at) {
    return at == 0 ? std::nullopt : std::optional{Time{milliseconds{at}}};
  };
  return {.name = schedule.spec().name(),
          .queue = schedule.spec().queue(),
          .paused = schedule.paused(),
          .next_at = time(schedule.next_at()),
          .succeeded_at = time(schedule.succeeded_at()),
          .overdue = schedule.has_overdue_ms() ? std::optional{milliseconds{schedule.overdue_ms()}}
                                               : std::nullopt,
          .last_job = schedule.last_job(),
          .owner = schedule.spec().owner()};
}

ScheduleStatus from_wire(const wire::Reply& reply) {
  return from_wire(reply.schedules().schedules().at(0));
}

wire::Results awaited_results(std::string_view batch) {
  wire::Results query;
  query.set_batch(std::string{batch});
  query.set_hold_ms(hold_ms);
  query.set_brief(true);
  return query;
}

Job fetch_job(Connection& connection, std::uint64_t id, bool until_final) {
  wire::Show show = job_lookup(id, 0);
  show.set_hold_ms(until_final ? hold_ms : 0);
  while (true) {
    auto reply = connection.call(show);
    auto& job = *reply.mutable_job();
    if (!until_final || format::is_final(job.state()))
      return from_wire(job, job.batch(), job.queue());
  }
}

wire::Select select_of(const Search& search, wire::Select::Action action) {
  wire::Select select;
  select.set_action(action);
  if (!search.queue.empty() && !search.batch.empty()) {
    throw UsageError("give either a batch or a queue, not both");
  }
  if (!search.queue.empty()) select.set_queue(search.queue);
  if (!search.batch.empty()) select.set_batch(search.batch);
  for (const State state : search.states) {
    select.add_states(static_cast<wire::State>(static_cast<int>(state) + wire::STATE_WAITING));
  }
  const auto set_text = [&](std::string_view name, const std::string& text) {
    if (!text.empty()) format::set_match(select, name, text);
  };
  set_text("cause", search.cause);
  set_text("error", search.error);
  set_text("payload", search.payload);
  set_text("tenant", search.tenant);
  set_text("group", search.group);
  set_text("consumer", search.consumer);
  set_text("release", search.release);
  return select;
}

std::uint64_t change_all(Connection& connection, const Search& search, wire::Select::Action action,
                         std::string_view from_step = {}) {
  wire::Select select = select_of(search, action);
  select.mutable_from_step()->assign(from_step);
  if (select.scope_case() == wire::Select::SCOPE_NOT_SET && !select.has_match()) {
    throw UsageError("say which jobs, with a queue, a batch or a filter");
  }
  return change_jobs(connection, std::move(select));
}

// Sends a batch of one job, and does not wait.
Submitter submit_alone(Connection& connection, std::string_view queue, std::string_view payload,
                       const JobOptions& options) {
  Submitter submitter{connection,
                      {.queue = std::string{queue}, .options = to_wire(options), .lone = true}};
  submitter.add(payload);
  submitter.finish();
  return submitter;
}

// While it lives, a stop request makes `wakeup` readable.
class StopScope {
 public:
  StopScope(const Wakeup& wakeup, const std::stop_token& stop) : wakeup_(wakeup), stop_(stop) {
    callback_.emplace(stop, [&wakeup] { wakeup.notify(); });
  }
  ~StopScope() {
    callback_.reset();
    if (stop_.stop_requested()) wakeup_.clear();
  }

 private:
  const Wakeup& wakeup_;
  std::stop_token stop_;
  std::optional<std::stop_callback<std::function<void()>>> callback_;
};

}  // namespace

struct Client::Parts {
  explicit Parts(const ClientOptions& options) : connection(resolve(options, stopped.fd())) {}

  Wakeup stopped;
  Connection connection;
};

Client::Client(const ClientOptions& options) : parts_(std::make_unique<Parts>(options)) {}
Client::~Client() = default;
Client::Client(Client&&) noexcept = default;
Client& Client::operator=(Client&&) noexcept = default;

Receipt Client::submit(std::string_view queue, std::string_view payload,
                       const JobOptions& options) {
  Submitter submitter = submit_alone(parts_->connection, queue, payload, options);
  submitter.wait_until_stored();
  return submitter.receipt();
}

Receipt Client::submit_batch(std::string_view queue, std::span<const std::string> payloads,
                             const JobOptions& options, const BatchOptions& batch) {
  if (!options.idempotency_key.empty() && payloads.size() > 1) {
    throw UsageError("an idempotency key is for a single payload");
  }
  for (const auto& payload : payloads) format::check_payload(payload);
  Submitter submitter{parts_->connection,
                      {.queue = std::string{queue}, .batch = batch, .options = to_wire(options)}};
  for (const auto& payload : payloads) {
    for (; !submitter.has_room(); submitter.collect()) parts_->connection.wait();
    submitter.add(payload);
  }
  submitter.finish();
  submitter.wait_until_stored();
  return submitter.receipt();
}

Job Client::call(std::string_view queue, std::string_view payload, const JobOptions& options,
                 const std::stop_token& stop) {
  const StopScope scope{parts_->stopped, stop};
  Submitter submitter = submit_alone(parts_->connection, queue, payload, options);
  // The producer applies requests in order, so this one need not wait for the Submit's reply.
  ResultsReader reader{parts_->connection, awaited_results(submitter.batch())};
  submitter.wait_until_stored();
  while (submitter.stored()->duplicates() == 0 && !reader.is_done()) {
    const auto page = reader.next();
    if (page->jobs().empty()) continue;
    return from_wire(*page->mutable_jobs(0), page->batch().name(), page->batch().queue());
  }
  return fetch_job(parts_->connection, submitter.stored()->id(), true);
}

Job Client::job(std::uint64_t id) { return fetch_job(parts_->connection, id, false); }

Job Client::job(std::string_view queue, std::string_view idempotency_key) {
  return job(parts_->connection.call(key_lookup(queue, idempotency_key)).job().id());
}

Job Client::wait(std::uint64_t id, const std::stop_token& stop) {
  const StopScope scope{parts_->stopped, stop};
  return fetch_job(parts_->connection, id, true);
}

void Client::results(std::string_view batch, const std::function<void(Job)>& visit,
                     const std::stop_token& stop) {
  const StopScope scope{parts_->stopped, stop};
  for (ResultsReader reader{parts_->connection, awaited_results(batch)}; !reader.is_done();) {
    const auto page = reader.next();
    for (auto& job : *page->mutable_jobs()) {
      visit(from_wire(job, page->batch().name(), page->batch().queue()));
    }
  }
}

void Client::cancel(std::uint64_t id) {
  wire::Select select;
  select.set_action(wire::Select::CANCEL);
  select.set_job(id);
  change_jobs(parts_->connection, std::move(select));
}

void Client::signal(std::uint64_t id, std::string_view name, std::string_view value) {
  parts_->connection.call(signal_request(id, name, value));
}

void Client::list(const Search& search, const std::function<void(Job)>& visit,
                  const std::stop_token& stop) {
  const StopScope scope{parts_->stopped, stop};
  take_steps(parts_->connection, select_of(search, wire::Select::LIST),
             [&](wire::Selected& step, bool /*resent*/) {
               for (auto& job : *step.mutable_jobs())
                 visit(from_wire(job, job.batch(), job.queue()));
               return true;
             });
}

std::uint64_t Client::retry(const Search& search, std::string_view from_step) {
  return change_all(parts_->connection, search, wire::Select::RETRY, from_step);
}

std::uint64_t Client::cancel_all(const Search& search) {
  return change_all(parts_->connection, search, wire::Select::CANCEL);
}

std::vector<FailureGroup> Client::failures(std::string_view queue, std::optional<Time> since) {
  wire::Failures query;
  query.set_queue(std::string{queue});
  query.set_limit(1000);
  if (since) query.set_since(unix_ms_of(*since));
  const wire::Reply reply = parts_->connection.call(query);
  std::vector<FailureGroup> groups;
  for (const wire::FailureGroup& group : reply.failures().groups()) {
    groups.push_back({format::cause_id(group.cause()), group.count(), group.error(),
                      group.example(), Time{milliseconds{group.first_seen()}},
                      Time{milliseconds{group.last_seen()}}});
  }
  return groups;
}

void Client::logs(std::uint64_t id, const std::function<void(std::string_view)>& visit, bool follow,
                  const std::stop_token& stop) {
  const StopScope scope{parts_->stopped, stop};
  read_logs(parts_->connection, id, follow, [&](const wire::LogPage& page) {
    for (const wire::LogPage::Piece& piece : page.pieces()) visit(piece.text());
  });
}

std::size_t Client::drain(const Consumers& consumers, bool wait, const std::stop_token& stop) {
  const StopScope scope{parts_->stopped, stop};
  const wire::Drain request = drain_request(consumers, wire::Drain::DRAIN);
  const std::size_t count = parts_->connection.call(request).drain().consumers_size();
  if (wait) await_drain(parts_->connection, request, {});
  return count;
}

std::size_t Client::undrain(const Consumers& consumers) {
  const wire::Drain request = drain_request(consumers, wire::Drain::UNDO);
  return parts_->connection.call(request).drain().consumers_size();
}

void Client::delete_queue(std::string_view queue, const std::stop_token& stop) {
  const StopScope scope{parts_->stopped, stop};
  wire::Delete order;
  order.set_queue(std::string{queue});
  delete_all(parts_->connection, order);
}

void Client::delete_batch(std::string_view batch, const std::stop_token& stop) {
  const StopScope scope{parts_->stopped, stop};
  wire::Delete order;
  order.set_batch(std::string{batch});
  delete_all(parts_->connection, order);
}

ScheduleStatus Client::set_schedule(const Schedule& schedule) {
  wire::SetSchedules request;
  wire::ScheduleSpec& spec = *request.add_set();
  spec.set_name(schedule.name);
  format::set_schedule_field(spec, "queue", schedule.queue);
  if (!schedule.cron.empty()) format::set_schedule_field(spec, "cron", schedule.cron);
  if (!schedule.tz.empty()) format::set_schedule_field(spec, "tz", schedule.tz);
  if (schedule.every)
    format::set_schedule_field(spec, "every", fmt::format("{}ms", schedule.every->count()));
  spec.set_missed(static_cast<wire::ScheduleSpec::Missed>(schedule.missed));
  spec.set_overlap(static_cast<wire::ScheduleSpec::Overlap>(schedule.overlap));
  spec.set_payload(schedule.payload);
  *spec.mutable_options() = to_wire(schedule.options);
  format::check_schedule(spec);
  return from_wire(parts_->connection.call(request));
}

ScheduleStatus Client::schedule(std::string_view name) {
  return from_wire(parts_->connection.call(format::schedule_request(wire::Schedules::SHOW, name)));
}

std::vector<ScheduleStatus> Client::schedules() {
  std::vector<ScheduleStatus> all;
  read_schedules(parts_->connection, {}, [&](const wire::ScheduleReport& page) {
    for (const wire::Schedule& each : page.schedules()) all.push_back(from_wire(each));
  });
  return all;
}

std::uint64_t Client::run_schedule(std::string_view name) {
  return from_wire(parts_->connection.call(format::schedule_request(wire::Schedules::RUN, name)))
      .last_job;
}

void Client::pause_schedule(std::string_view name) {
  parts_->connection.call(format::schedule_request(wire::Schedules::PAUSE, name));
}

void Client::resume_schedule(std::string_view name) {
  parts_->connection.call(format::schedule_request(wire::Schedules::RESUME, name));
}

void Client::remove_schedule(std::string_view name) {
  parts_->connection.call(format::schedule_removal(name));
}

}  // namespace drainq::client
