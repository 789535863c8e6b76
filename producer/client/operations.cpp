#include "producer/client/operations.h"

#include <algorithm>
#include <utility>

#include "common/ids.h"
#include "common/text/text.h"
#include "producer/format/job_options.h"
#include "producer/format/json_output.h"

namespace drainq::client {

wire::Request key_lookup(std::string_view queue, std::string_view key) {
  check_name("queue", queue);
  format::check_key(key);
  wire::Request request;
  wire::Show& show = *request.mutable_show();
  show.mutable_queue()->assign(queue);
  show.mutable_key()->assign(key);
  show.set_omit_payload(true);
  show.set_max_bytes(1);
  return request;
}

void take_steps(Connection& connection, wire::Select select,
                const std::function<bool(wire::Selected&, bool resent)>& visit) {
  if (select.action() != wire::Select::LIST && !select.dry_run()) select.set_once(random_id());
  wire::Request request;
  wire::Select& next = *request.mutable_select() = std::move(select);
  for (bool goes_on = true; goes_on;) {
    const auto call = connection.send(request);
    wire::Selected& step = *call.await().mutable_selected();
    next.set_cursor(step.cursor());
    next.set_last_job(step.last_job());
    goes_on = visit(step, call.was_resent()) && !step.complete();
  }
}

std::uint64_t change_jobs(Connection& connection, wire::Select select) {
  std::uint64_t matched = 0;
  take_steps(connection, std::move(select), [&](const wire::Selected& step, bool /*resent*/) {
    matched += step.matched();
    return true;
  });
  return matched;
}

void read_logs(Connection& connection, std::uint64_t job, bool follow,
               const std::function<void(const wire::LogPage&)>& visit) {
  wire::Request request;
  wire::Logs& next = *request.mutable_logs();
  next.set_id(job);
  while (true) {
    const wire::Reply reply = connection.call(request);
    visit(reply.logs());
    if (!follow || format::is_final(reply.logs().state())) return;
    next.set_run(reply.logs().run());
    next.set_offset(reply.logs().offset());
    next.set_hold_ms(hold_ms);
  }
}

void read_schedules(Connection& connection, wire::Schedules list,
                    const std::function<void(const wire::ScheduleReport&)>& visit) {
  wire::Request request;
  wire::Schedules& next = *request.mutable_schedules() = std::move(list);
  do {
    const wire::Reply reply = connection.call(request);
    visit(reply.schedules());
    next.set_cursor(reply.schedules().cursor());
  } while (!next.cursor().empty());
}

wire::Request drain_request(const Consumers& consumers, wire::Drain::Action action) {
  if (consumers.name.empty() == consumers.release.empty()) {
    throw UsageError("say which consumers, with either a name or a release");
  }
  wire::Request request;
  wire::Drain& drain = *request.mutable_drain();
  drain.set_action(action);
  consumers.release.empty() ? drain.set_consumer(consumers.name)
                            : drain.set_release(consumers.release);
  return request;
}

wire::DrainReport await_drain(Connection& connection, wire::Drain drain,
                              std::optional<std::chrono::milliseconds> timeout) {
  using std::chrono::milliseconds;
  const auto start = std::chrono::steady_clock::now();
  wire::Request request;
  wire::Drain& next = *request.mutable_drain() = std::move(drain);
  next.set_action(wire::Drain::AWAIT);
  while (true) {
    milliseconds hold{hold_ms};
    if (timeout) {
      const auto left = *timeout - (std::chrono::steady_clock::now() - start);
      hold = std::clamp(std::chrono::ceil<milliseconds>(left), milliseconds{0}, hold);
    }
    next.set_hold_ms(static_cast<std::uint32_t>(hold.count()));
    wire::DrainReport report = connection.call(request).drain();
    if (report.held() == 0 || hold.count() == 0) return report;
  }
}

wire::Deletion begin_deletion(Connection& connection, const wire::Delete& order) {
  wire::Request request;
  *request.mutable_deletion() = order;
  const auto call = connection.send(std::move(request));
  try {
    return call.await().deletion();
  } catch (const NotFound&) {
    // The first sending may have been carried out, with only its answer lost.
    if (order.action() != wire::Delete::BEGIN || !call.was_resent()) throw;
    return {};
  }
}

void await_deletion(Connection& connection, wire::Delete order) {
  order.set_action(wire::Delete::AWAIT);
  order.set_hold_ms(hold_ms);
  wire::Request request;
  *request.mutable_deletion() = std::move(order);
  while (!connection.call(request).deletion().complete()) {
  }
}

}  // namespace drainq::client
