#include "producer/core/status/neighbours.h"

#include <algorithm>
#include <vector>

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
  std::vector<Node> nodes;
  while (nodes.size() < std::min(set.width(), shown_neighbours + 1)) {
    nodes.push_back(set.prerequisite(nodes.size()));
  }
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
    const Job first = jobs.chunks.find(set);
    const std::vector<Job> alike = first ? DependentSet{first}.jobs() : std::vector<Job>{};
    if (alike.empty() || first.stand_in()) continue;
    nodes.push_back(node_of(alike.front().id));
    sizes.push_back(alike.size());
  }
  describe_nodes(graph, jobs, nodes, all);
  all.set_more(sets.size() > shown_neighbours);
  for (int i = 0; i < all.first_size(); ++i) all.mutable_first(i)->set_jobs(sizes[i]);
}

}  // namespace

void describe_neighbours(Graph& graph, Jobs& jobs, Job job, wire::Job& out) {
  if (job.dependent()) describe_prerequisites(graph, jobs, job, out);
  describe_dependents(graph, jobs, job, *out.mutable_dependents());
}

}  // namespace drainq::producer
