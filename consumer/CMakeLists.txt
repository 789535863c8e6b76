drainq_library(drainq_consumer_core
  core/contact.cpp core/core.cpp core/fetches.cpp core/outbox.cpp core/work.cpp)
target_link_libraries(drainq_consumer_core PUBLIC drainq_common)

drainq_library(drainq_consumer
  consumer.cpp
  handlers/checkpoint_file.cpp handlers/child.cpp handlers/command.cpp handlers/descendants.cpp
  handlers/fork_server.cpp handlers/function.cpp
  handlers/guardian.cpp handlers/handler.cpp handlers/persistent.cpp handlers/persistent_lines.cpp
  handlers/persistent_process.cpp handlers/process_log.cpp handlers/program.cpp handlers/stderr_tail.cpp
  pool/health_summary.cpp pool/loop.cpp pool/plan.cpp pool/pool.cpp)
add_library(drainq::consumer ALIAS drainq_consumer)
target_include_directories(drainq_consumer PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(drainq_consumer PUBLIC drainq_consumer_core)

if(DRAINQ_BUILD_PROGRAMS)
  find_package(CLI11 REQUIRED)
  find_package(tomlplusplus REQUIRED)

  drainq_library(drainq_consumer_cli cli/config.cpp cli/health.cpp)
  target_link_libraries(drainq_consumer_cli PUBLIC drainq_consumer PRIVATE tomlplusplus::tomlplusplus)

  drainq_executable(drainq-consumer cli/main.cpp)
  target_link_libraries(drainq-consumer PRIVATE drainq_consumer_cli CLI11::CLI11)
endif()
