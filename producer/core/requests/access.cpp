#include "producer/core/requests/access.h"

#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "common/limits.h"
#include "common/log.h"
#include "common/text/text.h"
#include "producer/core/ledger/refused.h"

namespace drainq::producer {
namespace {

// The questions that a rule may ask about one sender. Each throws unless the answer is yes.
class Clearance {
 public:
  explicit Clearance(const Principal& sender, bool heartbeat = false)
      : sender_(sender), heartbeat_(heartbeat) {}

  [[noreturn]] void forbid(std::string_view why) const {
    if (is_news(why)) log().warn("refused {}: {}", sender_.label, why);
    throw Refused{wire::Refusal::FORBIDDEN, fmt::format("{} is refused: {}", sender_.label, why)};
  }

  void may_follow() const { role_may("read jobs", {Role::reader, Role::submitter, Role::client}); }
  void may_survey() const {
    role_may("ask about more than one job or batch", {Role::reader, Role::client});
  }
  void may_submit() const { role_may("submit", {Role::submitter, Role::client}); }
  void may_change() const { role_may("change queues or jobs", {Role::client}); }
  void may_survey_or_change(bool only_asks) const { only_asks ? may_survey() : may_change(); }
  void may_consume() const { role_may("take jobs", {Role::consumer}); }

  void may_do_for_all_queues(std::string_view what) const {
    role_may(what, {Role::client});
    if (limited()) forbid(fmt::format("only a key for all queues may {}", what));
  }

  [[nodiscard]] bool limited() const { return !sender_.rights.queues.empty(); }

  // An empty name is no queue: the request is invalid, or is narrowed.
  void has_queue(const std::string& name) const {
    if (name.empty() || sender_.rights.covers(name)) return;
    forbid(fmt::format("it is not for the queue '{}'", printable(name, limits::name_bytes)));
  }

  // These do not tell the queue. What does not exist is left for the request to find missing.
  void has_job(Jobs& jobs, JobId id) const {
    if (!limited()) return;
    if (const Job job = jobs.chunks.find(id)) owns(job.queue(), "job", std::to_string(id));
  }
  void has_batch(Jobs& jobs, const std::string& name) const {
    if (!limited() || name.empty()) return;
    if (const BatchNumber number = jobs.batches.find(name)) {
      owns(jobs.batches.describe(number).queue(), "batch", name);
    }
  }
  void has_schedule(Answers& parts, const std::string& name) const {
    if (!limited() || !is_valid_name(name)) return;
    if (const auto queue = parts.schedules.queue_of(name)) owns(*queue, "schedule", name);
  }
  void has_session(const Leases& leases, std::uint64_t session) const {
    const auto& held = leases.holding(SessionId{session}).leases;
    if (!held.empty() && !sender_.may_speak_for(held.rbegin()->second->record.owner())) {
      forbid("the session is another key's");
    }
    if (!limited()) return;
    const Queue* cleared = nullptr;
    for (const auto& [token, lease] : held) {
      if (&lease->queue == cleared || lease->jobs == 0) continue;
      cleared = &lease->queue;
      owns(Job{&lease->chunk, lease->first}.queue(), "job", std::to_string(lease->first));
    }
  }

  template <class Request>
  void narrow(Request& request) const {
    request.mutable_within()->Assign(sender_.rights.queues.begin(), sender_.rights.queues.end());
  }

 private:
  using Role = Rights::Role;

  // A consumer that is refused goes on asking, several times a second. So may a heartbeat.
  [[nodiscard]] bool is_news(std::string_view why) const {
    if (sender_.rights.role != Role::consumer && !heartbeat_) return true;
    constexpr std::size_t most_remembered = 64;
    if (sender_.refusals_logged.size() >= most_remembered) sender_.refusals_logged.clear();
    return sender_.refusals_logged.emplace(why).second;
  }

  void role_may(std::string_view what, std::initializer_list<Role> roles) const {
    if (std::ranges::count(roles, sender_.rights.role) > 0) return;
    forbid(fmt::format("its role, {}, may not {}", sender_.rights.role_name(), what));
  }

  void owns(const std::string& queue, std::string_view kind, std::string_view name) const {
    if (sender_.rights.covers(queue)) return;
    forbid(fmt::format("it is not for the queue of {} {}", kind, name));
  }

  const Principal& sender_;
  bool heartbeat_;
};

// Returns whether it took any out.
template <class Items, class QueueOf>
bool keep_covered(const Rights& rights, Items& items, const QueueOf& queue_of) {
  int left = 0;
  for (int i = 0; i < items.size(); ++i) {
    if (rights.covers(queue_of(items.Get(i)))) items.SwapElements(left++, i);
  }
  const int hidden = items.size() - left;
  items.DeleteSubrange(left, hidden);
  return hidden > 0;
}

constexpr auto own_queue = [](const auto& item) -> const std::string& { return item.queue(); };
constexpr auto queue_of_schedule = [](const wire::Schedule& schedule) -> const std::string& {
  return schedule.spec().queue();
};

// For one who may follow a batch but not look around: the batch, and what holds its queue back.
// It copies what may be seen, so that a new field stays hidden.
wire::StatusReport followed_part(const wire::StatusReport& status) {
  wire::StatusReport part;
  *part.mutable_batches() = status.batches();
  for (const wire::Queue& queue : status.queues()) {
    wire::Queue& out = *part.add_queues();
    out.set_name(queue.name());
    *out.mutable_counts() = queue.counts();
    if (queue.has_oldest_waiting_ms()) out.set_oldest_waiting_ms(queue.oldest_waiting_ms());
    out.set_blocked_by(queue.blocked_by());
    out.set_paused(queue.paused());
    out.set_concurrency(queue.concurrency());
    out.set_rate(queue.rate());
  }
  return part;
}

void conceal_status(const Rights& rights, wire::StatusReport& status) {
  keep_covered(rights, *status.mutable_queues(),
               [](const wire::Queue& queue) -> const std::string& { return queue.name(); });
  keep_covered(rights, *status.mutable_batches(), own_queue);
  keep_covered(rights, *status.mutable_failures(), own_queue);
  keep_covered(rights, *status.mutable_releases(), own_queue);
  keep_covered(rights, *status.mutable_overdue_schedules(), queue_of_schedule);
  status.clear_verdict_counts();
  status.clear_schedules();

  const std::identity itself;
  auto& consumers = *status.mutable_consumers();
  for (wire::Consumer& consumer : consumers) {
    // The trouble may be that of another queue's handler, in its own words.
    if (keep_covered(rights, *consumer.mutable_queues(), itself) && !consumer.trouble().empty()) {
      consumer.set_trouble("one of its handlers cannot start");
    }
    keep_covered(rights, *consumer.mutable_quarantined(), itself);
    for (wire::Consumer& pool : *consumer.mutable_pools())
      keep_covered(rights, *pool.mutable_queues(), itself);
  }
  consumers.erase(std::remove_if(consumers.begin(), consumers.end(),
                                 [](const wire::Consumer& each) { return each.queues().empty(); }),
                  consumers.end());
}

}  // namespace

void authorize(const Principal& sender, wire::Request& request, Answers& parts) {
  const Clearance it{sender, request.has_declare()};
  Jobs& jobs = parts.jobs;
  switch (request.body_case()) {
    case wire::Request::kSubmit:
      it.may_submit();
      if (!it.limited()) return;
      it.has_queue(request.submit().queue());
      it.has_batch(jobs, request.submit().batch());
      for (const wire::Submit::Part& part : request.submit().parts()) {
        for (const JobId id : part.options().after_jobs()) it.has_job(jobs, id);
        for (const std::string& name : part.options().after_batches()) it.has_batch(jobs, name);
      }
      return;
    case wire::Request::kResults:
      it.may_follow();
      return it.has_batch(jobs, request.results().batch());
    case wire::Request::kShow:
      it.may_follow();
      it.has_queue(request.show().queue());
      return it.has_job(jobs, request.show().id());
    case wire::Request::kLogs:
      it.may_follow();
      return it.has_job(jobs, request.logs().id());
    case wire::Request::kStatus: {
      const wire::Status& status = request.status();
      const bool of_one_batch =
          !status.batch().empty() && status.queue().empty() && status.recent_failures() == 0;
      of_one_batch ? it.may_follow() : it.may_survey();
      it.has_queue(status.queue());
      return it.has_batch(jobs, status.batch());
    }
    case wire::Request::kSelect: {
      wire::Select& select = *request.mutable_select();
      it.may_survey_or_change(select.action() == wire::Select::LIST || select.dry_run());
      if (select.has_job()) return it.has_job(jobs, select.job());
      if (select.has_batch()) return it.has_batch(jobs, select.batch());
      return select.has_queue() ? it.has_queue(select.queue()) : it.narrow(select);
    }
    case wire::Request::kFailures:
      it.may_survey();
      it.has_queue(request.failures().queue());
      return it.narrow(*request.mutable_failures());
    case wire::Request::kConfigure:
      it.may_change();
      return it.has_queue(request.configure().queue());
    case wire::Request::kReleases:
      it.may_survey_or_change(request.releases().overrule() == wire::VERDICT_UNSPECIFIED);
      return it.has_queue(request.releases().queue());
    case wire::Request::kDeletion:
      it.may_survey_or_change(request.deletion().action() == wire::Delete::COUNT ||
                              request.deletion().action() == wire::Delete::AWAIT);
      it.has_queue(request.deletion().queue());
      return it.has_batch(jobs, request.deletion().batch());
    case wire::Request::kSchedules:
      it.may_survey_or_change(request.schedules().action() == wire::Schedules::LIST ||
                              request.schedules().action() == wire::Schedules::SHOW);
      it.has_queue(request.schedules().queue());
      return it.has_schedule(parts, request.schedules().name());
    case wire::Request::kSetSchedules:
      it.may_survey_or_change(request.set_schedules().dry_run());
      if (it.limited()) parts.schedules.foresee(request.set_schedules());
      for (const wire::ScheduleSpec& spec : request.set_schedules().set()) {
        it.has_queue(spec.queue());
        it.has_schedule(parts, spec.name());
      }
      for (const std::string& name : request.set_schedules().remove()) it.has_schedule(parts, name);
      return;
    case wire::Request::kDeclare:
      return it.may_change();
    case wire::Request::kDrain:
      return it.may_do_for_all_queues("drain consumers");
    case wire::Request::kBackup:
      return it.may_do_for_all_queues("take a backup");
    default:
      it.forbid("no role may make this kind of request");
  }
}

// A credit counts only on the connection of its hello.
void authorize(const Principal& sender, const wire::FromConsumer& message, const Leases& leases) {
  const Clearance it{sender};
  it.may_consume();
  if (message.has_credit()) return;
  for (const std::string& queue : message.hello().queues()) it.has_queue(queue);
  it.has_session(leases, message.session());
}

void authorize(const Principal& sender, const wire::Reports& reports, const Leases& leases) {
  const Clearance it{sender};
  it.may_consume();
  it.has_session(leases, reports.session());
}

void conceal(const Rights& rights, wire::Reply& reply) {
  if (reply.has_status() && rights.role == Rights::Role::submitter) {
    *reply.mutable_status() = followed_part(reply.status());
  }
  if (rights.queues.empty()) return;
  if (reply.has_status()) conceal_status(rights, *reply.mutable_status());
  if (reply.has_schedules()) {
    keep_covered(rights, *reply.mutable_schedules()->mutable_schedules(), queue_of_schedule);
  }
  if (!reply.has_job()) return;
  wire::Job& job = *reply.mutable_job();
  const auto hide_among = [&](wire::Neighbours* neighbours) {
    if (keep_covered(rights, *neighbours->mutable_first(), own_queue)) neighbours->set_more(true);
  };
  if (job.has_prerequisites()) hide_among(job.mutable_prerequisites());
  if (job.has_awaiting()) hide_among(job.mutable_awaiting());
  if (job.has_dependents()) hide_among(job.mutable_dependents());
}

}  // namespace drainq::producer
