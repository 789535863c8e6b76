drainq_proto_library(drainq_records ledger/records.proto)
target_link_libraries(drainq_records PUBLIC drainq_proto)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
drainq_library(drainq_producer_core ${sources})
target_link_libraries(drainq_producer_core
  PUBLIC drainq_common drainq_records absl::btree absl::strings absl::time
  PkgConfig::drainq_xxhash
  PRIVATE drainq_format)
