#include <spdlog/fmt/fmt.h>

#include <memory>
#include <string>

#include "producer/core/features.h"
#include "producer/core/requests/access.h"
#include "producer/core/schedules/declarations.h"
#include "producer/core/schedules/schedule_requests.h"

namespace drainq::producer {
namespace {

std::string audit_set_schedules(const wire::SetSchedules& /*request*/,
                                const wire::ScheduleReport& report) {
  std::string text;
  for (const wire::Schedule& each : report.schedules()) {
    if (each.change() == wire::Schedule::UNCHANGED) continue;
    add_clause(text, fmt::format("{} schedule {}",
                                 each.change() == wire::Schedule::CREATED   ? "created"
                                 : each.change() == wire::Schedule::UPDATED ? "changed"
                                                                            : "removed",
                                 each.spec().name()));
  }
  return text;
}

std::string audit_schedule(const wire::Schedules& request, const wire::ScheduleReport& /*report*/) {
  const char* verb = request.action() == wire::Schedules::RUN     ? "ran"
                     : request.action() == wire::Schedules::PAUSE ? "paused"
                                                                  : "resumed";
  return fmt::format("{} schedule {}", verb, request.name());
}

void check_schedule(ScheduleRequests& schedules, const std::string& name, const Access& access) {
  if (!is_valid_name(name)) return;
  if (const auto queue = schedules.queue_of(name)) access.queue_of("schedule", name, *queue);
}

void conceal_schedules(const Rights& rights, wire::ScheduleReport& report) {
  keep_covered(rights, *report.mutable_schedules(),
               [](const wire::Schedule& each) { return each.spec().queue(); });
}

RequestKind<wire::SetSchedules, wire::ScheduleReport> setting_schedules(
    ScheduleRequests& schedules, const std::shared_ptr<Declarations>& declarations) {
  const auto intent = [](const wire::SetSchedules& request) {
    return Intent{request.dry_run() ? Purpose::survey : Purpose::change};
  };
  const auto answer = [&schedules, declarations](const auto& request, auto& report,
                                                 Call& /*call*/) {
    schedules.set(request, declarations->spared(request), report);
    return Progress::answered;
  };
  const auto check = [&schedules](const wire::SetSchedules& request, const Access& access) {
    schedules.read_ahead(request);
    for (const wire::ScheduleSpec& spec : request.set()) {
      access.queue(spec.queue());
      check_schedule(schedules, spec.name(), access);
    }
    for (const std::string& name : request.remove()) check_schedule(schedules, name, access);
  };
  return {.intent = intent,
          .answer = answer,
          .audit = audit_set_schedules,
          .check = check,
          .conceal = conceal_schedules,
          .most_bytes = limits::mib};
}

RequestKind<wire::Schedules, wire::ScheduleReport> using_schedules(ScheduleRequests& schedules) {
  const auto intent = [](const wire::Schedules& request) {
    return Intent{request.action() < wire::Schedules::RUN ? Purpose::survey : Purpose::change,
                  request.queue()};
  };
  const auto answer = [&schedules](const auto& request, auto& report, Call& call) {
    schedules.answer(request, call.rights, report);
    return Progress::answered;
  };
  const auto check = [&schedules](const wire::Schedules& request, const Access& access) {
    check_schedule(schedules, request.name(), access);
  };
  return {.intent = intent,
          .answer = answer,
          .audit = audit_schedule,
          .check = check,
          .conceal = conceal_schedules};
}

RequestKind<wire::Declare, wire::Declared> declaring(
    const std::shared_ptr<Declarations>& declarations) {
  const auto intent = [](const wire::Declare& /*request*/) { return Intent{Purpose::operate}; };
  const auto answer = [declarations](const auto& request, auto& out, Call& call) {
    declarations->answer(request, call.rights, out);
    return Progress::answered;
  };
  return {.intent = intent, .answer = answer, .most_bytes = limits::mib, .is_heartbeat = true};
}

}  // namespace

void serve_schedules(Parts& parts, ScheduleRequests& schedules) {
  const auto declarations = std::make_shared<Declarations>(parts);
  parts.kinds.add(setting_schedules(schedules, declarations));
  parts.kinds.add(using_schedules(schedules));
  parts.kinds.add(declaring(declarations));
}

}  // namespace drainq::producer
