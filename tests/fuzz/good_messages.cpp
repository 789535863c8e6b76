#include "tests/fuzz/good_messages.h"

namespace drainq::fuzz {
namespace {

class Filler {
 public:
  Filler(Script& script, const Heard& heard) : script_(script), heard_(heard) {}

  // It has no default, so that a kind without a case fails the build.
  void fill(wire::Request& request, wire::Request::BodyCase kind) {
    request.set_version(wire::VERSION_CURRENT);
    switch (kind) {
      case wire::Request::kSubmit:
        return fill(*request.mutable_submit());
      case wire::Request::kResults:
        return fill(*request.mutable_results());
      case wire::Request::kStatus:
        return fill(*request.mutable_status());
      case wire::Request::kShow:
        return fill(*request.mutable_show());
      case wire::Request::kSignal:
        return fill(*request.mutable_signal());
      case wire::Request::kSelect:
        return fill(*request.mutable_select());
      case wire::Request::kConfigure:
        return fill(*request.mutable_configure());
      case wire::Request::kBackup:
        return fill(*request.mutable_backup());
      case wire::Request::kReleases:
        return fill(*request.mutable_releases());
      case wire::Request::kSetSchedules:
        return fill(*request.mutable_set_schedules());
      case wire::Request::kSchedules:
        return fill(*request.mutable_schedules());
      case wire::Request::kDeclare:
        return fill(*request.mutable_declare());
      case wire::Request::kFailures:
        return fill(*request.mutable_failures());
      case wire::Request::kLogs:
        return fill(*request.mutable_logs());
      case wire::Request::kDrain:
        return fill(*request.mutable_drain());
      case wire::Request::kDeletion:
        return fill(*request.mutable_deletion());
      case wire::Request::BODY_NOT_SET:
        return;
    }
  }

  void fill(wire::FromConsumer& message, wire::FromConsumer::BodyCase kind) {
    message.set_version(wire::VERSION_CURRENT);
    message.set_session(session());
    message.set_handshake(1 + below(4));
    switch (kind) {
      case wire::FromConsumer::kHello:
        return fill(*message.mutable_hello());
      case wire::FromConsumer::kCredit:
        return fill(*message.mutable_credit());
      case wire::FromConsumer::kFetchResults:
        name_leased_job(*message.mutable_fetch_results());
        return message.mutable_fetch_results()->set_prerequisite(below(3));
      case wire::FromConsumer::BODY_NOT_SET:
        return;
    }
  }

  void fill(wire::Reports& reports) {
    reports.set_version(wire::VERSION_CURRENT);
    reports.set_session(session());
    reports.set_first_number(1);
    for (unsigned left = 1 + below(3); left > 0; --left) fill(*reports.add_reports());
    if (seldom()) name_leased_job(*reports.add_progress()).set_text("progress");
    if (seldom()) name_leased_job(*reports.add_logs()).set_text("log\n");
  }

 private:
  unsigned below(unsigned count) { return script_.below(count); }
  bool flag() { return script_.flag(); }
  bool seldom() { return below(8) == 7; }
  template <class Enum>
  Enum any(int count) {
    return static_cast<Enum>(below(count));
  }

  const char* queue() { return script_.one_of({"q", "q", "r"}); }
  const char* batch() { return script_.one_of({"a", "b", "c", "d", "e", "f"}); }
  const char* key() { return script_.one_of({"k", "l"}); }
  const char* release() { return script_.one_of({"v1", "v2", ""}); }
  const char* owner() { return script_.one_of({"app", "app", ""}); }
  std::uint64_t session() { return 1 + below(2); }
  std::uint32_t some_ms() { return script_.one_of({0U, 100U, 1500U, 30'000U}); }

  std::uint64_t job() {
    const std::uint64_t first = heard_.jobs.empty() ? 1 : heard_.jobs[pick(heard_.jobs)];
    return first + below(3);
  }

  Heard::LeasedJob leased_job() {
    return heard_.pushed.empty() ? Heard::LeasedJob{} : heard_.pushed[pick(heard_.pushed)];
  }

  // Counted from the newest.
  template <class Items>
  std::size_t pick(const Items& items) {
    return items.size() - 1 - (script_.byte() % items.size());
  }

  template <class Message>
  Message& name_leased_job(Message& message) {
    const Heard::LeasedJob leased = leased_job();
    message.set_job(leased.id);
    message.set_lease(leased.lease);
    return message;
  }

  void fill(wire::JobOptions& options) {
    options.set_attempts(2);
    options.set_backoff_ms(100);
    for (unsigned left = below(4); left > 0; --left) add_option(options);
  }

  void add_option(wire::JobOptions& options) {
    switch (below(14)) {
      case 0:
        return options.set_idempotency_key(key());
      case 1:
        return options.set_debounce(key());
      case 2:
        return options.set_group(key());
      case 3:
        return options.set_tenant(key());
      case 4:
        return options.set_priority(static_cast<int>(below(3)) - 1);
      case 5:
        return options.set_delay_ms(some_ms());
      case 6:
        return options.set_expires_ms(some_ms());
      case 7:
        return options.add_after_jobs(job());
      case 8:
        return options.add_after_batches(batch());
      case 9:
        return options.set_when(any<wire::JobOptions::When>(wire::JobOptions::When_ARRAYSIZE));
      case 10:
        return options.set_with_results(true);
      case 11:
        options.add_headers()->set_name(key());
        return options.mutable_headers()->rbegin()->set_value(release());
      case 12:
        return options.set_at_most_once(true);
      default:
        return options.set_attempts(1);
    }
  }

  void fill(wire::Submit& submit) {
    submit.set_queue(queue());
    submit.set_batch(batch());
    submit.set_submitter(seldom() ? 2 : 1);
    submit.set_resume(seldom());
    submit.set_first_index(flag() ? below(8) : 0);
    submit.set_last(below(4) < 3);
    submit.set_max_failures(seldom() ? 1 : 0);
    if (seldom()) name_leased_job(*submit.mutable_parent()).set_step(batch());
    for (unsigned parts = script_.one_of({1U, 1U, 2U, 0U}); parts > 0; --parts) {
      wire::Submit::Part& part = *submit.add_parts();
      fill(*part.mutable_options());
      const bool keyed = !part.options().idempotency_key().empty();
      for (int left = keyed || flag() ? 1 : 3; left > 0; --left) part.add_payloads("payload");
    }
  }

  void fill(wire::Results& results) {
    results.set_batch(batch());
    results.set_order(any<wire::Results::Order>(wire::Results::Order_ARRAYSIZE));
    results.set_cursor(below(4));
    results.set_hold_ms(some_ms());
    results.set_only_failed(seldom());
    results.set_payloads(flag());
  }

  void fill(wire::Status& status) {
    if (seldom()) status.set_batch(batch());
    if (seldom()) status.set_queue(queue());
    status.set_metrics(flag());
    status.set_tenants(flag());
    status.set_recent_batches(10);
    status.set_recent_failures(flag() ? 0 : 10);
  }

  void fill(wire::Show& show) {
    if (flag()) {
      show.set_queue(queue());
      show.set_key(key());
    } else {
      show.set_id(job());
    }
    while (seldom()) show.add_or_ids(job());
    show.set_hold_ms(some_ms());
    show.set_max_bytes(below(2));
  }

  void fill(wire::Select& select) {
    select.set_action(any<wire::Select::Action>(wire::Select::Action_ARRAYSIZE));
    const unsigned scope = below(4);
    if (scope == 1) select.set_job(job());
    if (scope == 2) select.set_batch(batch());
    if (scope == 3) select.set_queue(queue());
    if (flag()) select.add_states(any<wire::State>(wire::State_ARRAYSIZE));
    if (seldom()) select.set_cursor(job());
    if (seldom()) fill(*select.mutable_match());
    select.set_dry_run(seldom());
    select.set_newest_first(seldom());
    select.set_once(script_.byte());
  }

  void fill(wire::Match& match) {
    switch (below(7)) {
      case 0:
        return match.set_cause(heard_.cause);
      case 1:
        return match.set_error("error");
      case 2:
        return match.set_payload("pay");
      case 3:
        return match.set_tenant(key());
      case 4:
        return match.set_group(key());
      case 5:
        return match.set_consumer(key());
      default:
        return match.set_release(release());
    }
  }

  void fill(wire::Configure& configure) {
    configure.set_queue(queue());
    const unsigned setting = below(4);
    if (setting == 0) configure.set_concurrency(below(3));
    if (setting == 1) configure.set_paused(flag());
    if (setting == 2) configure.set_rate(below(3));
    if (setting == 3) configure.set_breaker(!flag());
    const unsigned whom = below(3);
    if (whom == 1) configure.set_tenant(key());
    if (whom == 2) configure.set_each_tenant(true);
  }

  void fill(wire::Backup& backup) {
    if (!flag()) return;
    backup.set_snapshot(heard_.snapshot);
    backup.set_page(below(4));
  }

  void fill(wire::Releases& releases) {
    if (flag()) releases.set_name(release());
    if (flag()) releases.set_queue(queue());
    releases.set_overrule(any<wire::Verdict>(wire::Verdict_ARRAYSIZE));
  }

  void fill(wire::SetSchedules& schedules) {
    schedules.set_dry_run(seldom());
    if (flag()) schedules.set_owner(owner());
    if (seldom()) return schedules.add_remove(key());
    wire::ScheduleSpec& spec = *schedules.add_set();
    spec.set_name(key());
    spec.set_owner(owner());
    spec.set_queue(queue());
    flag() ? spec.set_every_ms(500) : spec.set_cron("* * * * *");
    spec.set_missed(any<wire::ScheduleSpec::Missed>(wire::ScheduleSpec::Missed_ARRAYSIZE));
    spec.set_overlap(any<wire::ScheduleSpec::Overlap>(wire::ScheduleSpec::Overlap_ARRAYSIZE));
    fill(*spec.mutable_options());
  }

  void fill(wire::Schedules& schedules) {
    schedules.set_action(any<wire::Schedules::Action>(wire::Schedules::Action_ARRAYSIZE));
    if (schedules.action() != wire::Schedules::LIST) schedules.set_name(key());
    if (seldom()) schedules.set_queue(queue());
    if (seldom()) schedules.set_owner(owner());
    schedules.set_once(1 + below(4));
  }

  void fill(wire::Declare& declare) {
    declare.set_owner(owner());
    declare.set_worker(1 + below(3));
    declare.set_release(release());
    for (unsigned left = below(3); left > 0; --left) declare.add_schedules(key());
    declare.set_uptime_ms(some_ms());
    declare.set_leaving(seldom());
  }

  void fill(wire::Failures& failures) {
    if (flag()) failures.set_queue(queue());
    if (seldom()) failures.set_since(0);
    failures.set_limit(below(2));
  }

  void fill(wire::Logs& logs) {
    logs.set_id(job());
    logs.set_run(below(3));
    logs.set_offset(below(8));
    logs.set_hold_ms(some_ms());
  }

  void fill(wire::Drain& drain) {
    drain.set_action(any<wire::Drain::Action>(wire::Drain::Action_ARRAYSIZE));
    flag() ? drain.set_release(release()) : drain.set_consumer(key());
    drain.set_hold_ms(some_ms());
  }

  void fill(wire::Delete& deletion) {
    deletion.set_action(any<wire::Delete::Action>(wire::Delete::Action_ARRAYSIZE));
    flag() ? deletion.set_queue(queue()) : deletion.set_batch(batch());
    deletion.set_hold_ms(some_ms());
  }

  void fill(wire::Hello& hello) {
    hello.set_name(key());
    hello.set_release(release());
    hello.add_queues("q");
    if (flag()) hello.add_queues("r");
    hello.set_slots(2);
    hello.set_goodbye(seldom());
    if (flag()) {
      const Heard::LeasedJob held = leased_job();
      wire::LeasedJobs& lease = *hello.add_held();
      lease.set_lease(held.lease);
      lease.add_jobs(held.id);
    }
    fill(*hello.mutable_credit());
  }

  void fill(wire::Credit& credit) {
    credit.set_jobs(2 + below(32));
    credit.set_bytes(1000);
    credit.set_slots(2);
    credit.set_draining(seldom());
    if (seldom()) credit.add_closed_queues(queue());
  }

  void fill(wire::Signal& signal) {
    signal.set_id(job());
    signal.set_name(key());
    if (flag()) signal.set_once(key());
  }

  void fill(wire::StepCall& call) {
    wire::Step& step = *call.mutable_step();
    step.set_name(batch());
    step.set_kind(any<wire::Step::Kind>(wire::Step::Kind_ARRAYSIZE));
    if (step.kind() == wire::Step::WORK && flag()) call.set_action(wire::StepCall::STORE);
    if (step.kind() == wire::Step::WORK && flag()) step.set_undo(queue());
    if (step.kind() == wire::Step::SIGNAL) step.add_signals(key());
    if (step.kind() == wire::Step::CHILDREN) step.set_batch(batch());
    if (flag()) call.set_timeout_ms(some_ms());
    if (seldom()) call.set_ahead_from(below(3));
  }

  void fill(wire::Report& report) {
    name_leased_job(report);
    if (seldom()) return report.set_checkpoint("checkpoint");
    if (below(4) == 3) return fill(*report.mutable_step());
    wire::Run& run = *report.mutable_run();
    run.set_end(static_cast<wire::Run::End>(1 + below(wire::Run::End_MAX)));
    run.set_output("output");
    if (run.end() != wire::Run::SUCCEEDED) run.set_error("error");
    if (run.end() == wire::Run::SUSPENDED) {
      run.mutable_suspension()->set_due(script_.one_of<std::int64_t>({0, INT64_MIN, INT64_MAX}));
      run.mutable_suspension()->set_for_signal(flag());
      run.mutable_suspension()->set_for_children(flag());
    }
    if (run.end() != wire::Run::SNOOZED) return;
    run.set_snooze_ms(some_ms());
    run.set_snooze_scope(any<wire::Run::Scope>(wire::Run::Scope_ARRAYSIZE));
  }

  Script& script_;
  const Heard& heard_;
};

}  // namespace

void Heard::note(Channel channel, const std::string& bytes) {
  if (channel == Channel::jobs) {
    wire::ToConsumer message;
    expect(message.ParseFromString(bytes), "a consumer can read what it is sent");
    for (const wire::Lease& lease : message.push().leases()) {
      for (int i = 0; i < lease.payloads_size(); ++i) {
        pushed.push_back({lease.first_job() + i, lease.token()});
      }
    }
  } else if (channel == Channel::clients) {
    wire::Reply reply;
    expect(reply.ParseFromString(bytes), "a client can read what it is sent");
    if (reply.submitted().id() != 0) jobs.push_back(reply.submitted().id());
    if (reply.has_backup()) snapshot = reply.backup().snapshot();
    if (!reply.failures().groups().empty()) cause = reply.failures().groups(0).cause();
  }
}

std::string good_request(wire::Request::BodyCase kind, Script& script, const Heard& heard) {
  wire::Request request;
  Filler{script, heard}.fill(request, kind);
  return request.SerializeAsString();
}

std::string good_from_consumer(wire::FromConsumer::BodyCase kind, Script& script,
                               const Heard& heard) {
  wire::FromConsumer message;
  Filler{script, heard}.fill(message, kind);
  return message.SerializeAsString();
}

std::string good_reports(Script& script, const Heard& heard) {
  wire::Reports reports;
  Filler{script, heard}.fill(reports);
  return reports.SerializeAsString();
}

}  // namespace drainq::fuzz
