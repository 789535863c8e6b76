# The programs that scripts/bench runs beside drainq and drainq-consumer.
pkg_check_modules(drainq_hiredis REQUIRED IMPORTED_TARGET hiredis)

drainq_executable(drainq-bench-redis drivers/redis_streams.cpp)
target_link_libraries(drainq-bench-redis
  PRIVATE PkgConfig::drainq_hiredis spdlog::spdlog Threads::Threads)

drainq_executable(drainq-bench-relay drivers/delaying_relay.cpp)
target_link_libraries(drainq-bench-relay PRIVATE spdlog::spdlog Threads::Threads)

add_library(drainq-bench-slow-sync MODULE drivers/slow_sync.cpp)
drainq_configure(drainq-bench-slow-sync)
set_target_properties(drainq-bench-slow-sync PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

drainq_executable(drainq-bench-client drivers/client.cpp)
target_link_libraries(drainq-bench-client PRIVATE drainq_client spdlog::spdlog)

drainq_executable(drainq-bench-consumer drivers/consumer.cpp)
target_link_libraries(drainq-bench-consumer PRIVATE drainq_consumer spdlog::spdlog)

drainq_executable(drainq-bench-failing-consumer drivers/failing_consumer.cpp)
target_link_libraries(drainq-bench-failing-consumer PRIVATE drainq_consumer drainq_common)

add_custom_target(drainq_bench)
add_dependencies(drainq_bench drainq drainq-consumer drainq-bench-client
  drainq-bench-consumer drainq-bench-failing-consumer drainq-bench-redis drainq-bench-relay
  drainq-bench-slow-sync)
