file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
drainq_library(drainq_common ${sources})
target_include_directories(drainq_common PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_definitions(drainq_common PUBLIC
  $<BUILD_INTERFACE:DRAINQ_VERSION="${PROJECT_VERSION}">)
target_link_libraries(drainq_common
  PUBLIC drainq_proto PkgConfig::drainq_zmq spdlog::spdlog Threads::Threads
  PRIVATE absl::strings absl::time PkgConfig::drainq_sodium)
