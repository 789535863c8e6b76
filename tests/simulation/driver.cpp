#include "tests/simulation/driver.h"

#include <algorithm>

#include "tests/simulation/step_model.h"
#include "tests/simulation/store_audit.h"

namespace drainq::simulation {

void Driver::run_until(const std::function<bool()>& met) {
  while (!met()) {
    world_.step();
    require(++steps_ < 200'000, "stuck: something spins");
    if (watchdog) watchdog();
  }
}

void Driver::wait(Time delay) {
  bool over = false;
  world_.after(delay, [&over] { over = true; });
  run_until([&] { return over; });
}

std::vector<wire::Reply> Driver::ask(const std::vector<wire::Request>& requests) {
  std::vector<wire::Reply> replies;
  for (const wire::Request& request : requests) {
    cluster_.client.call(request, [&](const wire::Reply& reply) { replies.push_back(reply); });
  }
  run_until([&] { return replies.size() == requests.size(); });
  return replies;
}

std::vector<wire::Request> Driver::releases_of_holds() const {
  const StoreView& store = cluster_.producer.store();
  std::vector<wire::Request> requests = missing_signals(store);
  const auto resume = [&](const std::string& queue) {
    wire::Configure* configure = requests.emplace_back().mutable_configure();
    configure->set_queue(queue);
    configure->set_paused(false);
    return configure;
  };
  for (const auto& [key, row] : store.rows(Table::schedules)) {
    if (key.number == 0) requests.emplace_back().mutable_set_schedules()->add_remove(key.name);
  }
  for (const auto& [key, row] : store.rows(Table::queues)) {
    if (row.as<stored::Queue>().paused()) resume(key.name);
    if (row.as<stored::Queue>().breaker_open()) {
      wire::Configure& change = *requests.emplace_back().mutable_configure();
      change.set_queue(key.name);
      change.set_breaker(false);
    }
  }
  for (const auto& [key, row] : store.rows(Table::tenants)) {
    const std::size_t split = key.name.find('\0');
    if (!row.as<stored::Tenant>().paused()) continue;
    resume(key.name.substr(0, split))->set_tenant(key.name.substr(split + 1));
  }
  for (const auto& [key, row] : store.rows(Table::drains)) {
    wire::Drain& drain = *requests.emplace_back().mutable_drain();
    drain.set_action(wire::Drain::UNDO);
    drain.set_consumer(row.as<stored::Drained>().consumer());
  }
  for (const auto& [key, row] : store.rows(Table::batches)) {
    const auto& batch = row.as<stored::Batch>();
    if (batch.sealed() || batch.expired() || batch.parent() != 0) continue;
    wire::Submit& seal = *requests.emplace_back().mutable_submit();
    seal.set_queue(batch.queue());
    seal.set_batch(batch.name());
    seal.set_submitter(batch.submitter());
    seal.set_first_index(batch.consumed());
    seal.set_last(true);
  }
  return requests;
}

void Driver::finish_jobs() {
  const std::vector<StoredJob>& jobs = cluster_.producer.store().jobs();
  Time deadline{};
  for (std::size_t fewest = SIZE_MAX;; wait(100ms)) {
    const std::size_t unfinished = jobs.size() - std::ranges::count_if(jobs, &StoredJob::final);
    if (unfinished < fewest) deadline = world_.now() + 200s;
    fewest = std::min(fewest, unfinished);
    const std::vector<wire::Request> requests = releases_of_holds();
    const auto left = std::ranges::find_if_not(jobs, &StoredJob::final);
    if (requests.empty() && left == jobs.end()) return;
    require(world_.now() < deadline, "stuck: all is healed, but job {} does not end",
            left == jobs.end() ? 0 : left->id);
    ask(requests);
  }
}

void Driver::empty_store() {
  const StoreView& store = cluster_.producer.store();
  watchdog = {};
  cluster_.dismiss_consumers();
  cluster_.producer.make_turns_instant();
  // The producer sleeps through most of each step, where it would only look at the clock.
  const auto settle = [&](Time step, const std::function<bool()>& settled) {
    for (int steps = 0; steps < 60 && !settled(); ++steps) {
      cluster_.producer.freeze(world_.now() + step);
      wait(step + 1ms);
    }
  };
  settle(1100ms, [&] { return store.jobs().empty() && store.rows(Table::batches).empty(); });
  require(store.jobs().empty(), "job {} outlives its keep",
          store.jobs().empty() ? 0 : store.jobs().front().id);

  // Only a deletion removes settings.
  std::vector<wire::Request> deletions;
  for (const auto& [key, row] : store.rows(Table::queues)) {
    deletions.emplace_back().mutable_deletion()->set_queue(key.name);
  }
  ask(deletions);
  settle(11s, [&] { return table_in_use(store).empty(); });
  require(table_in_use(store).empty(), "with everything gone, {} still has rows",
          table_in_use(store));
}

}  // namespace drainq::simulation
