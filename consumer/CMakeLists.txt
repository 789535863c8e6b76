drainq_library(drainq_consumer_core core/contact.cpp core/core.cpp core/outbox.cpp core/work.cpp)
target_link_libraries(drainq_consumer_core PUBLIC drainq_common)
