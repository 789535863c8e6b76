drainq_proto_library(drainq_records records.proto)
target_link_libraries(drainq_records PUBLIC drainq_proto)

drainq_library(drainq_producer_core
  backlog.cpp backups.cpp batches.cpp core.cpp dispatcher.cpp leases.cpp ledger.cpp lifecycle.cpp
  meta.cpp operations.cpp outcomes.cpp queues.cpp requests.cpp results.cpp retention.cpp
  segments.cpp sessions.cpp submit.cpp views.cpp)
target_link_libraries(drainq_producer_core
  PUBLIC drainq_common drainq_records
  PRIVATE PkgConfig::drainq_xxhash)
