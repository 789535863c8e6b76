#include "consumer/handlers/persistent.h"

#include <spdlog/fmt/fmt.h>

#include <exception>
#include <utility>

#include "common/limits.h"
#include "common/log.h"
#include "common/text/text.h"
#include "common/text/time_text.h"

namespace drainq::consumer {

std::vector<Assignment> PersistentHandler::Berth::collect() {
  const std::scoped_lock lock{mutex};
  return std::exchange(arrivals, {});
}

PersistentHandler::PersistentHandler(const Post& post, Program program, Guardian& guardian)
    : post_(post),
      program_(std::move(program)),
      berths_(processes_for(post_.slots, program_.command.per_process)) {
  for (std::size_t slot = 0; slot < post_.slots; ++slot) {
    berths_[slot % berths_.size()].slots.push_back(slot);
  }
  for (Berth& berth : berths_) {
    berth.entry = guardian.reserve(1).data();
    post_.host.set_ready(berth.slots, post_.handler, false);
    keepers_.emplace_back([this, &berth](const std::stop_token& stop) { keep(berth, stop); });
  }
}

void PersistentHandler::start(Assignment assignment) {
  Berth& berth = berths_[assignment.slot % berths_.size()];
  const std::scoped_lock lock{berth.mutex};
  // The keeper looks for arrivals before each wait.
  if (berth.arrivals.empty() && berth.keeper != std::this_thread::get_id()) berth.wakeup.notify();
  berth.arrivals.push_back(std::move(assignment));
}

void PersistentHandler::close(std::chrono::steady_clock::time_point deadline) {
  close_by_ = deadline;
  for (std::jthread& keeper : keepers_) keeper.request_stop();
}

void PersistentHandler::keep(Berth& berth, const std::stop_token& stop) {
  {
    const std::scoped_lock lock{berth.mutex};
    berth.keeper = std::this_thread::get_id();
  }
  const std::stop_callback on_stop{stop, [&berth] { berth.wakeup.notify(); }};
  for (Backoff backoff;;) {
    Life life;
    try {
      life = live_once(berth, stop);
    } catch (const std::exception& error) {
      life.end = error.what();
    }
    if (stop.stop_requested() || post_.host.draining()) return;
    const std::string what = fmt::format("the handler of {} {}", post_.name(), life.end);
    if (!life.read_a_job) tell_trouble(what);
    if (life.proved_itself) backoff.reset();
    const auto delay = life.proved_itself ? std::chrono::milliseconds{0} : backoff.lengthen();
    log().warn("{}; starting it again{}", printable(what, limits::error_bytes),
               life.proved_itself ? "" : " in " + format_duration(delay));
    if (!Backoff::pause(delay, stop) || post_.host.draining()) return;
  }
}

PersistentHandler::Life PersistentHandler::live_once(Berth& berth, const std::stop_token& stop) {
  PersistentProcess process{post_, program_, *berth.entry, berth.wakeup, remarks_};
  process.await_ready(program_.command.start_timeout, stop);
  if (stop.stop_requested()) return {};

  started_ = true;
  set_ready(berth, true);
  serve(berth, process, stop);
  set_ready(berth, false);
  for (const Assignment& late : berth.collect()) {
    post_.host.finish(late.slot, ended(wire::Run::HANDED_BACK));
  }
  Life life{.end = "ended: " + process.finish(close_by_)};
  report(process);
  life.proved_itself = process.proved_itself();
  life.read_a_job = process.read_a_job();
  return life;
}

// The last jobs of a process are left unreported, or their slots would be given more for it.
void PersistentHandler::serve(Berth& berth, PersistentProcess& process,
                              const std::stop_token& stop) {
  try {
    while (process.usable() && !stop.stop_requested()) {
      report(process);
      for (Assignment& assignment : berth.collect()) process.add(std::move(assignment));
      process.step();
    }
  } catch (const std::exception& error) {
    log().error("cannot go on with the handler of {}: {}", post_.name(), printable(error.what()));
  }
}

void PersistentHandler::report(PersistentProcess& process) {
  for (auto& [slot, run] : process.endings()) post_.host.finish(slot, std::move(run));
  process.endings().clear();
}

void PersistentHandler::set_ready(Berth& berth, bool ready) {
  const std::scoped_lock lock{ready_mutex_};
  ready_berths_ = ready ? ready_berths_ + 1 : ready_berths_ - 1;
  if (ready) post_.host.set_trouble(post_.handler, {});
  post_.host.set_ready(berth.slots, post_.handler, ready);
}

void PersistentHandler::tell_trouble(const std::string& trouble) {
  const std::scoped_lock lock{ready_mutex_};
  if (ready_berths_ == 0) post_.host.set_trouble(post_.handler, trouble);
}

}  // namespace drainq::consumer
