find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS url)

file(GLOB static_files CONFIGURE_DEPENDS static/*)
file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/drainq/*.proto)
add_custom_command(
  OUTPUT assets.cpp
  COMMAND protobuf::protoc --experimental_allow_proto3_optional -I${PROJECT_SOURCE_DIR}/proto
          --include_source_info -oprotos.bin drainq/job.proto drainq/client.proto drainq/answers.proto
  COMMAND ${CMAKE_COMMAND} "-DFILES=${static_files}" -DPROTOS=protos.bin -DOUTPUT=assets.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${static_files} ${protos} embed.cmake
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
drainq_library(drainq_http ${sources} ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp)
target_link_libraries(drainq_http
  PUBLIC drainq_common drainq_server
  PRIVATE drainq_client drainq_producer_core absl::strings Boost::url PkgConfig::drainq_xxhash)
# router.cpp calls NAME_routes() for each routes/NAME.cpp.
file(GLOB route_files CONFIGURE_DEPENDS routes/*.cpp)
list(TRANSFORM route_files REPLACE ".*/(.*)\\.cpp" "\\1_routes")
list(JOIN route_files , route_lists)
target_compile_definitions(drainq_http PRIVATE DRAINQ_ROUTE_LISTS=${route_lists})
# What a client sends must never end the process, whatever the build type.
target_compile_definitions(drainq_http PRIVATE BOOST_DISABLE_ASSERTS)
# In a unity build GCC takes every source for a header, and so objects to a coroutine with a lambda.
target_compile_options(drainq_http PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
# The protos are embedded as one literal, longer than the standard asks compilers to take.
target_compile_options(drainq_http PRIVATE -Wno-overlength-strings)
