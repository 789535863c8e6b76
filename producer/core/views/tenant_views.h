#pragma once

#include <string>

#include "producer/core/waiting/tenants.h"

namespace drainq::producer {

std::string tenant_of(const stored::Queue::Lane& lane);

void describe_tenant(Tenants& tenants, const Meta& meta, const Queue& queue,
                     const std::string& name, wire::Tenant& out);

// The busiest, and then those with settings of their own. Nothing if the queue has no tenants.
void describe_tenants(Tenants& tenants, const Meta& meta, const Queue& queue, wire::Queue& out);

}  // namespace drainq::producer
