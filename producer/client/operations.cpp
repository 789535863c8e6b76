#include "producer/client/operations.h"

#include <algorithm>
#include <utility>

#include "common/ids.h"
#include "common/step.h"
#include "common/text/text.h"
#include "producer/format/job_options.h"
#include "producer/format/json_output.h"
#include "producer/format/match.h"

namespace drainq::client {

wire::Show job_lookup(std::uint64_t id, std::size_t most) {
  wire::Show show;
  show.set_id(id);
  show.set_omit_payload(true);
  show.set_max_bytes(static_cast<std::uint32_t>(most));
  return show;
}

wire::Show key_lookup(std::string_view queue, std::string_view key) {
  check_name("queue", queue);
  format::check_key(key);
  wire::Show show = job_lookup(0);
  show.mutable_queue()->assign(queue);
  show.mutable_key()->assign(key);
  return show;
}

wire::Results batch_lookup(std::string_view batch) {
  wire::Results query;
  query.mutable_batch()->assign(batch);
  query.set_order(wire::Results::SUBMITTED_SKIPPING);
  query.set_cursor(std::uint64_t{1} << 61U);  // Past every job.
  return query;
}

wire::Signal signal_request(std::uint64_t id, std::string_view name, std::string_view value) {
  check_signal(name, value);
  wire::Signal signal;
  signal.set_id(id);
  signal.mutable_name()->assign(name);
  signal.mutable_value()->assign(value);
  signal.set_once(std::to_string(random_id()));
  return signal;
}

void take_steps(Connection& connection, wire::Select select,
                const std::function<bool(wire::Selected&, bool resent)>& visit) {
  if (select.action() != wire::Select::LIST && !select.dry_run()) select.set_once(random_id());
  for (bool goes_on = true; goes_on;) {
    const auto call = connection.send(select);
    wire::Selected& step = *call.await().mutable_selected();
    format::pass_step(select, step);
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
  wire::Logs next;
  next.set_id(job);
  while (true) {
    const wire::Reply reply = connection.call(next);
    visit(reply.logs());
    if (!follow || format::is_final(reply.logs().state())) return;
    next.set_run(reply.logs().run());
    next.set_offset(reply.logs().offset());
    next.set_hold_ms(hold_ms);
  }
}

void read_schedules(Connection& connection, wire::Schedules list,
                    const std::function<void(const wire::ScheduleReport&)>& visit) {
  do {
    const wire::Reply reply = connection.call(list);
    visit(reply.schedules());
    list.set_cursor(reply.schedules().cursor());
  } while (!list.cursor().empty());
}

wire::Drain drain_request(const Consumers& consumers, wire::Drain::Action action) {
  if (consumers.name.empty() == consumers.release.empty()) {
    throw UsageError("say which consumers, with either a name or a release");
  }
  wire::Drain drain;
  drain.set_action(action);
  consumers.release.empty() ? drain.set_consumer(consumers.name)
                            : drain.set_release(consumers.release);
  return drain;
}

wire::DrainReport await_drain(Connection& connection, wire::Drain drain,
                              std::optional<std::chrono::milliseconds> timeout) {
  using std::chrono::milliseconds;
  const auto start = std::chrono::steady_clock::now();
  drain.set_action(wire::Drain::AWAIT);
  while (true) {
    milliseconds hold{hold_ms};
    if (timeout) {
      const auto left = *timeout - (std::chrono::steady_clock::now() - start);
      hold = std::clamp(std::chrono::ceil<milliseconds>(left), milliseconds{0}, hold);
    }
    drain.set_hold_ms(static_cast<std::uint32_t>(hold.count()));
    wire::DrainReport report = connection.call(drain).drain();
    if (report.held() == 0 || hold.count() == 0) return report;
  }
}

wire::Deletion delete_all(Connection& connection, wire::Delete order,
                          const std::function<void()>& cut_short) {
  const auto call = connection.send(order);
  if (order.action() == wire::Delete::COUNT) return call.await().deletion();
  wire::Deletion deletion;
  try {
    deletion = call.await().deletion();
  } catch (const NotFound&) {
    // The first sending may have been carried out, with only its answer lost.
    if (!call.was_resent()) throw;
  }
  order.set_action(wire::Delete::AWAIT);
  order.set_hold_ms(hold_ms);
  try {
    while (!deletion.complete())
      deletion.set_complete(connection.call(order).deletion().complete());
  } catch (const Error&) {
    cut_short();
    throw;
  }
  return deletion;
}

}  // namespace drainq::client
