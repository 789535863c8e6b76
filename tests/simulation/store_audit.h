#pragma once

#include "tests/simulation/store_view.h"

// What must hold of the store's rows.
namespace drainq::simulation {

// After every commit: the counters equal the states, each job is where it will be found and has one
// way to be purged, and no row outlives its job. Throws Violation.
void audit_store(const StoreView& store);

// The name of a table that still has a row which a new store lacks, or nothing.
std::string_view table_in_use(const StoreView& store);

}  // namespace drainq::simulation
