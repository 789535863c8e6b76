#include "tests/simulation/rehearsal.h"

#include <algorithm>

#include "tests/simulation/describe.h"

namespace drainq::simulation {

Rehearsal::Rehearsal(bool quarantines) : options_{.quarantines = quarantines} {
  restart_producer();
}

void Rehearsal::add_consumer(const std::string& name, const std::string& release, std::size_t slots,
                             Handler handler) {
  workers_.emplace_back(consumer::CoreOptions{.session = SessionId{++last_id_},
                                              .name = name,
                                              .queues = {"q"},
                                              .slots = slots,
                                              .release = release},
                        std::move(handler), now_);
}

void Rehearsal::kill_consumer(const std::string& name) {
  workers_.remove_if([&](const Worker& worker) { return worker.name == name; });
}

void Rehearsal::restart_producer() {
  producer_.reset();
  producer_.emplace(options_, disk_.opener(), moment());
  arrived_.clear();
  for (Worker& worker : workers_) {
    worker.core.disconnected(Channel::jobs);
    worker.core.disconnected(Channel::results);
    worker.connects_at = now_ + (&worker == &workers_.back() ? 0ms : 300ms);
  }
}

void Rehearsal::submit(std::size_t jobs, std::uint32_t attempts, Time backoff,
                       const std::string& tenant, std::int32_t priority) {
  wire::Request request;
  wire::Submit& batch = *request.mutable_submit();
  batch.set_queue("q");
  batch.set_batch(fmt::format("b{}", jobs_));
  batch.set_submitter(1);
  batch.set_last(true);
  wire::Submit::Part& part = *batch.add_parts();
  part.mutable_options()->set_attempts(attempts);
  part.mutable_options()->set_backoff_ms(backoff.count());
  part.mutable_options()->set_tenant(tenant);
  part.mutable_options()->set_priority(priority);
  for (; jobs > 0; --jobs) part.add_payloads(std::to_string(jobs_++));
  ask(request);
}

void Rehearsal::retry_first_batch() {
  wire::Request request;
  request.mutable_select()->set_action(wire::Select::RETRY);
  request.mutable_select()->set_batch("b0");
  ask(request);
}

wire::Reply Rehearsal::ask(wire::Request request) {
  request.set_version(wire::VERSION_CURRENT);
  request.set_id(++last_id_);
  send(Channel::clients, "client", request.SerializeAsString());
  for (reply_.reset(); !reply_;) tick();
  require(!reply_->has_refusal(), "a request is refused: {}", reply_->refusal().message());
  return *reply_;
}

wire::StatusReport Rehearsal::status() {
  wire::Request request;
  request.mutable_status()->set_metrics(true);
  return ask(request).status();
}

wire::Release Rehearsal::release(const std::string& name) {
  wire::Request request;
  request.mutable_releases()->set_name(name);
  const wire::ReleaseReport report = ask(request).releases();
  require(report.releases_size() == 1, "release {} is not listed", name);
  return report.releases(0);
}

void Rehearsal::overrule(const std::string& name, wire::Verdict verdict) {
  wire::Request request;
  request.mutable_releases()->set_name(name);
  request.mutable_releases()->set_overrule(verdict);
  ask(request);
}

void Rehearsal::turn_breaker_on() {
  wire::Request request;
  request.mutable_configure()->set_queue("q");
  request.mutable_configure()->set_breaker(true);
  ask(request);
}

std::uint64_t Rehearsal::times(const std::string& verdict) {
  const wire::StatusReport report = status();
  const auto found = std::ranges::find(report.verdict_counts(), verdict,
                                       &wire::StatusReport::VerdictCount::verdict);
  require(found != report.verdict_counts().end(), "{} is not counted", verdict);
  return found->times();
}

void Rehearsal::pass(Time time) {
  for (const Time end = now_ + time; now_ < end;) tick();
}

Time Rehearsal::finish() {
  for (const Time deadline = now_ + 300s;; pass(200ms)) {
    const wire::Counts left = counts();
    if (left.waiting() + left.running() == 0) return last_end_;
    require(now_ < deadline, "{} jobs are left waiting", left.waiting());
  }
}

void Rehearsal::send(Channel channel, const std::string& route, std::string bytes) {
  arrived_.push_back({channel, route, frames_.emplace_back(std::move(bytes))});
}

// The cores get no turn that they have not asked for, so a missing wake-up shows.
void Rehearsal::tick() {
  now_ += 1ms;
  for (Worker& worker : workers_) work(worker);
  if (arrived_.empty() && now_ < next_turn_) return;
  for (const auto& message : producer_->turn(moment(), arrived_)) deliver(message);
  arrived_.clear();
  frames_.clear();
  next_turn_ = now_ + std::min<Time>(producer_->next_timeout(), 1000s);
}

void Rehearsal::deliver(const producer::Outgoing& message) {
  if (message.channel == Channel::clients) {
    reply_ = parsed<wire::Reply>(message.bytes);
    return;
  }
  const auto worker = std::ranges::find(workers_, message.route, &Worker::name);
  if (worker == workers_.end()) return producer_->undeliverable(message);
  worker->next_turn = now_;
  if (message.channel == Channel::jobs) {
    worker->core.receive(parsed<wire::ToConsumer>(message.bytes), now_);
  } else {
    worker->core.receive(parsed<wire::Acknowledgement>(message.bytes), now_);
  }
}

void Rehearsal::work(Worker& worker) {
  if (worker.connects_at) {
    if (now_ < *worker.connects_at) return;
    worker.connects_at.reset();
    worker.core.connected(Channel::jobs, now_);
    worker.core.connected(Channel::results, now_);
    worker.next_turn = now_;
  }
  for (std::size_t slot = 0; slot < worker.slots.size(); ++slot) {
    auto& run = worker.slots[slot];
    if (!run || now_ < run->first) continue;
    wire::Run outcome;
    outcome.set_end(run->second ? wire::Run::FAILED : wire::Run::SUCCEEDED);
    run.reset();
    last_end_ = now_;
    worker.core.finish(slot, now_, std::move(outcome));
    start(worker, slot);
  }
  if (!worker.core.wants_turn() && now_ < worker.next_turn) return;

  const consumer::Actions actions = worker.core.turn(now_, moment().unix_ms);
  require(!actions.rebuild.jobs && !actions.rebuild.results, "{} loses touch", worker.name);
  worker.next_turn = now_ + std::chrono::ceil<Time>(actions.max_wait);
  for (const auto& each : actions.to_results)
    send(Channel::results, worker.name, each->SerializeAsString());
  for (const auto& each : actions.to_jobs)
    send(Channel::jobs, worker.name, each.SerializeAsString());
  for (std::size_t slot = 0; slot < worker.slots.size(); ++slot) {
    if (!worker.slots[slot]) start(worker, slot);
  }
}

void Rehearsal::start(Worker& worker, std::size_t slot) {
  const auto job = worker.core.take(slot, now_);
  if (!job) return;
  ++runs[worker.name];
  const Outcome outcome = worker.handler(std::stoul(job->payload), job->attempt);
  worker.slots[slot] = {now_ + outcome.takes, outcome.fails};
}

}  // namespace drainq::simulation
