file(GLOB sources CONFIGURE_DEPENDS core/*.cpp)
drainq_library(drainq_consumer_core ${sources})
target_link_libraries(drainq_consumer_core PUBLIC drainq_common)

file(GLOB sources CONFIGURE_DEPENDS consumer.cpp handlers/*.cpp pool/*.cpp)
drainq_library(drainq_consumer ${sources})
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
