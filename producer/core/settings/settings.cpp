// Pauses, limits and breakers of queues and tenants.
#include <spdlog/fmt/fmt.h>

#include <cmath>
#include <string>

#include "producer/core/features.h"
#include "producer/core/views/views.h"

namespace drainq::producer {
namespace {

void change_settings(Parts& parts, const wire::Configure& request) {
  Jobs& jobs = parts.jobs;
  Tenants& tenants = parts.backlog.tenants();
  jobs.queues.check_room(request.queue());
  constexpr double highest_rate = 1e9;
  if (std::isnan(request.rate()) || request.rate() < 0 || request.rate() > highest_rate) {
    throw UsageError{"a rate must be from 0 to a billion jobs a second"};
  }
  if (request.tenant().size() > limits::key_bytes ||
      (request.has_each_tenant() && (request.has_paused() || !request.each_tenant()))) {
    throw UsageError{"a tenant has 1 KiB at most, and only limits can be set for each tenant"};
  }
  if (request.has_breaker() && request.whom_case() != wire::Configure::WHOM_NOT_SET) {
    throw UsageError{"a breaker is for a whole queue, not for a tenant"};
  }
  Queue& queue = jobs.queues.get(request.queue());
  if (request.has_breaker()) parts.verdicts.set_breaker(queue, request.breaker());
  if (request.whom_case() != wire::Configure::WHOM_NOT_SET)
    return tenants.configure(queue, request);
  stored::Queue& record = jobs.queues.edit(queue);
  if (request.has_paused()) record.set_paused(request.paused());
  if (request.has_paused() && !request.paused()) {
    record.clear_snoozed_until();
    wire::Configure no_tenant;  // Which no command can name.
    no_tenant.set_paused(false);
    if (tenants.get(queue, {}).snoozed_until() != 0) tenants.configure(queue, no_tenant);
  }
  if (request.has_concurrency()) record.set_concurrency(request.concurrency());
  if (request.has_rate() && request.rate() != record.rate()) {
    record.set_rate(std::abs(request.rate()));
    record.clear_last_start();
    queue.tokens = 1;
    queue.refilled = parts.meta.now();
  }
}

std::string audit_settings(const wire::Configure& change, const wire::Queue& /*queue*/) {
  const std::string whom =
      fmt::format("{}queue {}",
                  change.has_tenant()    ? "tenant " + in_quotes(change.tenant()) + " of "
                  : change.each_tenant() ? "each tenant of "
                                         : "",
                  change.queue());
  std::string text;
  const auto limit = [&](std::string_view what, auto value) {
    add_clause(text, value == 0 ? fmt::format("lifted the limit on the {} of {}", what, whom)
                                : fmt::format("limited the {} of {} to {}", what, whom, value));
  };
  if (change.has_paused()) text = (change.paused() ? "paused " : "resumed ") + whom;
  if (change.has_concurrency()) limit("concurrency", change.concurrency());
  if (change.has_rate()) limit("rate", change.rate());
  if (change.has_breaker()) {
    add_clause(text,
               fmt::format("turned the breaker of {} {}", whom, change.breaker() ? "on" : "off"));
  }
  return text;
}

}  // namespace

void serve_settings(Parts& parts) {
  const auto intent = [](const wire::Configure& request) {
    return Intent{Purpose::change, request.queue()};
  };
  const auto answer = [&parts](const wire::Configure& request, wire::Queue& out, Call& /*call*/) {
    change_settings(parts, request);
    describe_queue(parts, request.queue(), out);
    if (request.has_tenant()) {
      describe_tenant(parts.backlog.tenants(), parts.meta, parts.jobs.queues.get(request.queue()),
                      request.tenant(), *out.add_tenants());
    }
    return Progress::answered;
  };
  parts.kinds.add<wire::Configure, wire::Queue>(
      {.intent = intent, .answer = answer, .audit = audit_settings});
}

}  // namespace drainq::producer
