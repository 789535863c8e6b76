// One job, with all that is known of it.
#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <span>
#include <vector>

#include "common/text/text.h"
#include "producer/core/features.h"
#include "producer/core/ledger/refused.h"
#include "producer/core/requests/access.h"
#include "producer/core/views/views.h"

namespace drainq::producer {
namespace {

constexpr std::size_t shown_neighbours = 20;

// `nodes` has one too many if there are more.
void describe_nodes(Graph& graph, Jobs& jobs, std::vector<Node> nodes, wire::Neighbours& all) {
  all.set_more(nodes.size() > shown_neighbours);
  nodes.resize(std::min(nodes.size(), shown_neighbours));
  graph.read_ahead(nodes);
  for (const Node node : nodes) {
    wire::Neighbours::Neighbour& out = *all.add_first();
    out.set_state(graph.state_of(node));
    out.set_input_ended(true);
    if (node < 0) {
      out.set_job(-node);
      out.set_jobs(1);
    }
    if (out.state() == wire::STATE_UNSPECIFIED) continue;
    if (node < 0) {
      const Job job = jobs.chunks.get(-node);
      out.set_batch(jobs.batches.name_of(job));
      out.set_queue(job.queue());
    } else {
      const stored::Batch& batch = jobs.batches.get(node);
      out.set_batch(batch.name());
      out.set_queue(batch.queue());
      out.set_jobs(batch.jobs());
      out.set_input_ended(batch.sealed());
    }
  }
}

void describe_prerequisites(Graph& graph, Jobs& jobs, Job job, wire::Job& out) {
  const DependentSet set{job};
  std::vector<Node> nodes = set.prerequisites(0, shown_neighbours + 1);
  wire::Neighbours& all = *out.mutable_prerequisites();
  describe_nodes(graph, jobs, nodes, all);
  // A purged batch is left with only the name that it was given by.
  const int named_jobs = job.options().after_jobs_size();
  for (int i = named_jobs; i < all.first_size(); ++i) {
    all.mutable_first(i)->set_batch(job.options().after_batches(i - named_jobs));
  }
  if (!job.state().waiting()) return;
  nodes = graph.awaited(set.first.id, shown_neighbours + 1);
  if (!nodes.empty() || job.state().place == Place::blocked) {
    out.set_blocked_by(wire::BLOCKER_DEPENDENCY);
  }
  describe_nodes(graph, jobs, nodes, *out.mutable_awaiting());
}

void describe_dependents(Graph& graph, Jobs& jobs, Job job, wire::Neighbours& all) {
  std::vector<JobId> sets;
  if (job.state().awaited) sets = graph.dependents(node_of(job.id), 0, shown_neighbours + 1);
  if (!job.single() && jobs.batches.get(job.batch()).awaited()) {
    for (const JobId set : graph.dependents(job.batch(), 0, shown_neighbours + 1)) {
      if (std::ranges::count(sets, set) == 0) sets.push_back(set);
    }
  }
  jobs.chunks.read_ahead(sets);
  std::vector<Node> nodes;
  std::vector<std::size_t> sizes;
  for (const JobId set : sets) {
    const std::vector<Job> alike = graph.jobs_of(set);
    if (alike.empty() || alike.front().stand_in()) continue;
    nodes.push_back(node_of(alike.front().id));
    sizes.push_back(alike.size());
  }
  describe_nodes(graph, jobs, nodes, all);
  all.set_more(sets.size() > shown_neighbours);
  for (int i = 0; i < all.first_size(); ++i) all.mutable_first(i)->set_jobs(sizes[i]);
}

void describe_steps(StepRows& rows, Job job, std::uint32_t from, std::size_t most, wire::Job& out) {
  const stored::Steps& head = rows.head(job);
  out.set_last_step(head.last_step());
  out.set_unread_signals(head.signals() - head.taken_signals());
  const std::uint32_t next = rows.page(head, from, *out.mutable_steps());
  if (next <= head.last_step()) out.set_next_step(next);
  for (wire::Step& step : *out.mutable_steps()) {
    step.clear_undo_options();
    if (step.result().size() <= most) continue;
    step.set_result_start(step.result().substr(0, most));
    step.clear_result();
  }
}

std::span<const JobId> others_of(const wire::Show& request) {
  return {request.or_ids().data(), static_cast<std::size_t>(request.or_ids_size())};
}

// Gives `job` if none is.
Job first_final_of(Parts& parts, Job job, std::span<const JobId> others) {
  if (job.final()) return job;
  constexpr std::size_t cost_of_watching = 256;
  parts.ledger.charge(others.size() * cost_of_watching);
  for (const JobId id : others) {
    if (const Job other = require_job(parts, id); other.final()) return other;
  }
  return job;
}

void show_job(Parts& parts, Job job, const wire::Show& request, wire::Job& out) {
  OutcomeReader reader{parts.ledger};
  describe_job(parts, job, reader, out);
  const std::size_t most = request.max_bytes() != 0 ? request.max_bytes() : limits::message_bytes;
  if (!request.omit_payload()) {
    add_payload(parts, job, most, out);
    if (job.state().step_rows) describe_steps(parts.steps, job, request.steps_from(), most, out);
  }
  if (!job.single()) out.set_parent(parts.jobs.batches.get(job.batch()).parent());
  if (out.outcome().output().size() > most) {
    out.mutable_outcome()->mutable_output()->resize(most);
    out.set_output_cut(true);
  }

  const JobState& state = job.state();
  const stored::History history = parts.jobs.histories.get(job);
  *out.mutable_runs() = history.runs();
  out.set_crashes(history.crashes() + (out.outcome().end() == wire::Run::LOST ? 1 : 0));
  if (state.checkpoint) out.set_checkpoint_bytes(history.checkpoint_bytes());
  Graph& graph = parts.dependencies.graph();
  if (job.dependent()) describe_prerequisites(graph, parts.jobs, job, out);
  describe_dependents(graph, parts.jobs, job, *out.mutable_dependents());
  if (!state.waiting() || out.blocked_by() == wire::BLOCKER_DEPENDENCY) return;
  wire::Blocker cause = queue_blocker(parts, job.queue());
  if (cause == wire::BLOCKER_NONE || cause == wire::BLOCKER_TENANT) {
    const bool held = parts.backlog.tenants().allowance(parts.jobs.queues.get(job.queue()),
                                                        job.options().tenant()) == 0;
    cause = held ? wire::BLOCKER_TENANT : wire::BLOCKER_NONE;
  }
  if (state.time <= parts.meta.now()) {
    return out.set_blocked_by(state.place == Place::grouped ? wire::BLOCKER_GROUP : cause);
  }
  *out.mutable_waits_at() = out.last_run().suspension().steps();
  out.set_blocked_by(state.awaits == Awaits::signal     ? wire::BLOCKER_SIGNAL
                     : state.awaits == Awaits::children ? wire::BLOCKER_DEPENDENCY
                                                        : wire::BLOCKER_DELAY);
}

void conceal_neighbours(const Rights& rights, wire::Job& job) {
  const auto hide_among = [&](wire::Neighbours* some) {
    if (keep_covered(rights, *some->mutable_first(), &wire::Neighbours::Neighbour::queue)) {
      some->set_more(true);
    }
  };
  if (job.has_prerequisites()) hide_among(job.mutable_prerequisites());
  if (job.has_awaiting()) hide_among(job.mutable_awaiting());
  if (job.has_dependents()) hide_among(job.mutable_dependents());
}

}  // namespace

void serve_show(Parts& parts) {
  const auto intent = [](const wire::Show& request) {
    if (others_of(request).size() > limits::awaited_at_once) {
      throw UsageError{fmt::format("a Show may have {} `or_ids` at most", limits::awaited_at_once)};
    }
    return Intent{Purpose::follow, request.queue(), {}, request.id()};
  };
  const auto answer = [&parts](const wire::Show& request, wire::Job& out, Call& call) {
    const Job job =
        first_final_of(parts, require_job(parts, request.id(), request.queue(), request.key()),
                       others_of(request));
    if (call.may_hold && !job.final()) {
      return call.hold({.finished = job.id, .or_finished = others_of(request)});
    }
    show_job(parts, job, request, out);
    return Progress::answered;
  };
  const auto check = [](const wire::Show& request, const Access& access) {
    for (const JobId id : request.or_ids()) access.job(id);
  };
  const auto read_ahead = [&parts](std::span<const wire::Show* const> requests) {
    std::vector<JobId> ids;
    for (const wire::Show* request : requests) {
      ids.push_back(request->id());
      ids.insert(ids.end(), request->or_ids().begin(), request->or_ids().end());
    }
    parts.jobs.chunks.read_ahead(ids);
  };
  parts.kinds.add<wire::Show, wire::Job>({.intent = intent,
                                          .answer = answer,
                                          .check = check,
                                          .conceal = conceal_neighbours,
                                          .read_ahead = read_ahead});
}

}  // namespace drainq::producer
