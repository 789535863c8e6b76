drainq_library(drainq_server mailbox.cpp router.cpp server.cpp)
target_link_libraries(drainq_server PUBLIC drainq_access drainq_common drainq_store
  PRIVATE drainq_conversion drainq_producer_core)
