# The sanitizers' builds are unoptimised, so much of their time would go into parsing these.
if(DRAINQ_PRECOMPILE)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/precompiled.cpp CONTENT "")
  add_library(drainq_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
  target_link_libraries(drainq_precompiled PRIVATE protobuf::libprotobuf spdlog::spdlog)
  target_precompile_headers(drainq_precompiled PRIVATE
    <algorithm> <chrono> <deque> <filesystem> <fstream> <future> <map> <random> <ranges> <set>
    <thread> <variant> <google/protobuf/message.h> <google/protobuf/map_field_inl.h>
    <google/protobuf/extension_set.h> <spdlog/spdlog.h>)
endif()

function(drainq_use_precompiled target)
  if(DRAINQ_PRECOMPILE)
    target_precompile_headers(${target} REUSE_FROM drainq_precompiled)
  endif()
endfunction()

# Gives a target of ours the language level, the warnings and the include root.
function(drainq_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
    -Wno-missing-field-initializers $<$<BOOL:${DRAINQ_WERROR}>:-Werror>)
  drainq_use_precompiled(${target})
endfunction()

# Without the option, GCC would inline only the functions that are declared inline.
function(drainq_position_independent target)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
endfunction()

function(drainq_library target)
  add_library(${target} STATIC ${ARGN})
  drainq_position_independent(${target})
  drainq_configure(${target})
endfunction()

function(drainq_executable target)
  add_executable(${target} ${ARGN})
  drainq_configure(${target})
endfunction()

# A library of the code generated from .proto files, named relative to the current folder.
function(drainq_proto_library target)
  set(out ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${out})
  file(GLOB wire_format ${PROJECT_SOURCE_DIR}/proto/drainq/*.proto)
  foreach(proto IN LISTS ARGN)
    string(REGEX REPLACE "proto$" "pb" stem ${out}/${proto})
    add_custom_command(
      OUTPUT ${stem}.cc ${stem}.h
      COMMAND protobuf::protoc --experimental_allow_proto3_optional --cpp_out=${out}
              -I${CMAKE_CURRENT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/proto ${proto}
      DEPENDS ${proto} ${wire_format}
      VERBATIM)
    list(APPEND sources ${stem}.cc)
  endforeach()
  add_library(${target} STATIC ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
  drainq_position_independent(${target})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${out}>)
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf)
  drainq_use_precompiled(${target})
endfunction()

# The core's shared mechanisms, from the bottom up. Each may include only those below it, and no
# feature. No folder may include the turn.
set(core_include "#include .producer/core/")
set(below)
set(core_checks COMMAND sh -c "! grep -rnE '${core_include}turn.h' producer/core/*/")
foreach(folder IN ITEMS ledger jobs requests waiting lifecycle dependencies verdicts fleet upkeep)
  list(APPEND below ${folder})
  list(JOIN below "|" names)
  list(APPEND core_checks COMMAND sh -c
       "! grep -rnE '${core_include}([a-z_]+/|(core|parts|features).h)' producer/core/${folder} | grep -vE '${core_include}(${names})/'")
endforeach()

# producer/ and consumer/ meet only on the wire: the build fails if one includes the other.
add_custom_target(drainq_layers ALL
  COMMAND sh -c "! grep -rnE '#include .(consumer/|drainq/consumer.h)' producer"
  COMMAND sh -c "! grep -rnE '#include .(producer/|drainq/client.h)' consumer"
  COMMAND sh -c "! grep -rnE '#include .(producer/client/|drainq/client.h)' producer/core producer/format"
  COMMAND sh -c "! grep -rnE '#include .producer/' producer/format | grep -v '.producer/format/'"
  ${core_checks}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  COMMENT "Checking that includes go one way"
  VERBATIM)
