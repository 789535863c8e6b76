#pragma once

#include "producer/core/dependencies/graph.h"

namespace drainq::producer {

// Adds to a Show's answer what lies next to the job in the graph, and says if that holds it back.
void describe_neighbours(Graph& graph, Jobs& jobs, Job job, wire::Job& out);

}  // namespace drainq::producer
