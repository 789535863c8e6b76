#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "common/ids.h"
#include "drainq/consumer.pb.h"
#include "producer/core/messages.h"
#include "tests/simulation/store_view.h"

namespace drainq::simulation {

// What a handler answers, or keeps as its checkpoint: it names the run that it came from.
std::string signature(JobId job, std::uint64_t lease, int step = 0);

// A model of the promises, as the processes and the faults see it. They show it what happens, and
// it throws Violation when that breaks one.
class Observer {
 public:
  Observer() = default;
  virtual ~Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  Observer(Observer&&) = delete;
  Observer& operator=(Observer&&) = delete;

  // ---- At the producer

  virtual void producer_went_down() {}
  // It opens its store, at its start or after a failure.
  virtual void producer_restarted() {}
  virtual void turn_begins(std::span<const producer::Incoming> /*in*/) {}
  // After each commit that returns, and when the store is opened.
  virtual void store_changed(const StoreView& /*store*/) {}
  // This turn's commit threw. It may have gone through all the same, with leases that nobody saw.
  virtual void commit_was_hidden() = 0;
  // What the turn read, and what it had to send once it had committed.
  virtual void producer_turned(std::span<const producer::Incoming> in,
                               std::span<const producer::Outgoing> out) = 0;
  virtual void wall_clock_stepped() = 0;

  // ---- At the handlers

  virtual void run_got_results(JobId job, const std::string& lines) = 0;
  virtual void run_got_no_results(JobId /*job*/, wire::Run::End /*end*/) {}
  virtual void run_started(JobId job, std::uint64_t lease, const std::string& payload) = 0;
  virtual void run_checkpointed(JobId /*job*/, std::uint64_t /*lease*/, int /*step*/) {}
  virtual void run_asked_to_stop(JobId /*job*/, std::uint64_t /*lease*/, bool /*grace_is_over*/) {}
  virtual void step_was_told(JobId /*job*/, std::uint64_t /*lease*/, const wire::Step& /*asked*/,
                             const wire::StepAnswer& /*answer*/) {}
  virtual void run_ended(JobId job, std::uint64_t lease, wire::Run::End end) = 0;
  virtual bool has_snoozed(JobId job) = 0;

  // A consumer has exited as one does whose reports are all stored, and it had made this one.
  virtual void report_taken_as_stored(JobId job, std::uint64_t lease) = 0;
  // A consumer left when it could reach no producer, so what was on its way to it counts as lost.
  virtual void excuse_crashes() {}
};

}  // namespace drainq::simulation
