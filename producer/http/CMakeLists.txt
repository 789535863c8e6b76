# cpp-httplib installs only a CMake package; Debian's has only a pkg-config file.
find_package(httplib CONFIG QUIET)
if(NOT httplib_FOUND)
  pkg_check_modules(drainq_httplib REQUIRED IMPORTED_TARGET cpp-httplib)
  add_library(httplib::httplib ALIAS PkgConfig::drainq_httplib)
endif()
pkg_check_modules(drainq_prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

file(GLOB static_files CONFIGURE_DEPENDS static/*)
add_custom_command(
  OUTPUT assets.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${static_files}" -DOUTPUT=assets.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${static_files} embed.cmake
  VERBATIM)

drainq_library(drainq_http
  api.cpp connection.cpp conversation.cpp core_client.cpp exchange.cpp guard.cpp http_server.cpp
  listener.cpp metrics.cpp ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp)
target_link_libraries(drainq_http
  PUBLIC drainq_common
  PRIVATE drainq_client httplib::httplib PkgConfig::drainq_prometheus PkgConfig::drainq_sodium)
