#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "producer/core/dependencies/graph.h"
#include "producer/core/fleet/sessions.h"

namespace drainq::producer {

// Jobs as clients see them. It changes nothing.
class JobViews {
 public:
  JobViews(Ledger& ledger, const Meta& meta, Jobs& jobs, Tenants& tenants, Graph& graph,
           Sessions& sessions)
      : ledger_(ledger),
        meta_(meta),
        jobs_(jobs),
        tenants_(tenants),
        graph_(graph),
        sessions_(sessions) {}

  // A job that a client named. Throws Refused.
  Job require(JobId id);
  Job require(const wire::Show& request);

  // Fills the id, the index, the state and the outcome, which it takes from `reader`.
  static void final_job(Job job, OutcomeReader& reader, wire::Job& out);
  void set_payload(Job job, std::size_t max_bytes, wire::Job& out);

  // Fills what a Selected and a StatusReport say of the job.
  void foresee_list(std::span<const Job> jobs, OutcomeReader& reader);
  void list(Job job, OutcomeReader& reader, std::size_t payload_bytes, wire::Job& out);

  void show(Job job, const wire::Show& request, Arena& arena, wire::Job& out);

  // Why the queue's waiting jobs do not move.
  wire::Blocker blocker(const std::string& queue_name);

 private:
  void describe(Job job, OutcomeReader& reader, wire::Job& out);

  Ledger& ledger_;
  const Meta& meta_;
  Jobs& jobs_;
  Tenants& tenants_;
  Graph& graph_;
  Sessions& sessions_;
};

}  // namespace drainq::producer
