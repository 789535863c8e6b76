cmake_minimum_required(VERSION 3.22)
project(drainq VERSION 0.2.0 LANGUAGES CXX
        DESCRIPTION "A durable job queue whose processes can be restarted at any moment")

option(DRAINQ_BUILD_PROGRAMS "Build drainq and drainq-consumer, not only the libraries"
       ${PROJECT_IS_TOP_LEVEL})
option(DRAINQ_BUILD_TESTS "Build the tests" OFF)
option(DRAINQ_BUILD_BENCH "Build the benchmark's drivers" OFF)
option(DRAINQ_WERROR "Treat warnings as errors" OFF)
option(DRAINQ_PRECOMPILE "Precompile third-party headers; needs Clang, -O0 and -fPIC" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(consumer)
add_subdirectory(producer)

if(DRAINQ_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(tests/skips)
endif()
if(DRAINQ_BUILD_BENCH)
  add_subdirectory(tests/bench)
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()
