find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS url)

file(GLOB static_files CONFIGURE_DEPENDS static/*)
add_custom_command(
  OUTPUT assets.cpp
  COMMAND ${CMAKE_COMMAND} "-DFILES=${static_files}" -DOUTPUT=assets.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${static_files} embed.cmake
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
drainq_library(drainq_http ${sources} ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp)
target_link_libraries(drainq_http
  PUBLIC drainq_common drainq_server
  PRIVATE drainq_client drainq_producer_core Boost::url PkgConfig::drainq_xxhash)
# What a client sends must never end the process, whatever the build type.
target_compile_definitions(drainq_http PRIVATE BOOST_DISABLE_ASSERTS)
# In a unity build GCC takes every source for a header, and so objects to a coroutine with a lambda.
target_compile_options(drainq_http PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
# openapi.json is embedded as one literal, longer than the standard asks compilers to take.
target_compile_options(drainq_http PRIVATE -Wno-overlength-strings)
