file(GLOB sources CONFIGURE_DEPENDS *.cpp)
drainq_library(drainq_client ${sources})
add_library(drainq::client ALIAS drainq_client)
target_include_directories(drainq_client PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(drainq_client PUBLIC drainq_format PRIVATE PkgConfig::drainq_xxhash)
