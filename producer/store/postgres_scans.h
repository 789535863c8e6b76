#pragma once

#include <cstddef>
#include <span>

#include "producer/store/postgres_connection.h"
#include "producer/store/store.h"

namespace drainq::producer {

// StoreReader::scan_many, in one round trip.
StoreReader::Answers scan_postgres(PostgresConnection& connection, std::span<const Scan> scans,
                                   std::size_t max_bytes);

}  // namespace drainq::producer
