#include "consumer/handlers/persistent.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <utility>

#include "common/limits.h"
#include "common/log.h"
#include "common/text/text.h"
#include "common/text/time_text.h"

namespace drainq::consumer {
namespace {

constexpr std::chrono::milliseconds first_restart_delay{100};
constexpr std::chrono::milliseconds longest_restart_delay{10'000};

void pause_keeper(std::chrono::milliseconds delay, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::condition_variable_any{}.wait_for(lock, stop, delay, [] { return false; });
}

}  // namespace

PersistentHandler::PersistentHandler(Post post, Program program, Guardian& guardian)
    : post_(std::move(post)),
      program_(std::move(program)),
      entries_(guardian.reserve(post_.slots)),
      berths_(post_.slots) {
  for (std::size_t slot = 0; slot < post_.slots; ++slot) {
    post_.host.set_ready(slot, post_.queue, false);
    keepers_.emplace_back([this, slot](const std::stop_token& stop) { keep(slot, stop); });
  }
}

wire::Run PersistentHandler::run(std::size_t slot, Job& job, const std::stop_token& stop) {
  Berth& berth = berths_[slot];
  const std::scoped_lock lock{berth.mutex};
  if (berth.process == nullptr) return ended(wire::Run::HANDED_BACK);
  wire::Run run = berth.process->run(job, stop);
  if (!berth.process->usable()) {
    berth.process = nullptr;
    post_.host.set_ready(slot, post_.queue, false);
  }
  return run;
}

void PersistentHandler::close(std::chrono::steady_clock::time_point deadline) {
  close_by_ = deadline;
  for (std::jthread& keeper : keepers_) keeper.request_stop();
}

void PersistentHandler::keep(std::size_t slot, const std::stop_token& stop) {
  std::chrono::milliseconds delay{0};
  for (;;) {
    Life life;
    try {
      life = live_once(slot, stop);
    } catch (const std::exception& error) {
      life.end = error.what();
    }
    if (stop.stop_requested() || post_.host.draining()) return;
    delay = life.proved_itself ? std::chrono::milliseconds{0}
                               : std::clamp(2 * delay, first_restart_delay, longest_restart_delay);
    log().warn("the handler of {} {}; starting it again{}", post_.queue_name,
               printable(life.end, limits::error_bytes),
               life.proved_itself ? "" : " in " + format_duration(delay));
    pause_keeper(delay, stop);
    if (stop.stop_requested() || post_.host.draining()) return;
  }
}

PersistentHandler::Life PersistentHandler::live_once(std::size_t slot,
                                                     const std::stop_token& stop) {
  PersistentProcess process{post_, slot, program_, entries_[slot]};
  process.await_ready(program_.command.start_timeout, stop);
  if (stop.stop_requested()) return {};

  const auto publish = [&](PersistentProcess* ready) {
    const std::scoped_lock lock{berths_[slot].mutex};
    berths_[slot].process = ready;
    post_.host.set_ready(slot, post_.queue, ready != nullptr);
  };
  started_ = true;
  publish(&process);
  process.watch(stop);
  publish(nullptr);
  return {.end = "ended: " + process.finish(close_by_), .proved_itself = process.proved_itself()};
}

}  // namespace drainq::consumer
