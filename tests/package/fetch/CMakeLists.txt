# The example consumer, with drainq from a git repository instead of an installation.
cmake_minimum_required(VERSION 3.22)
project(fetch LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(drainq GIT_REPOSITORY ${DRAINQ_GIT_URL} GIT_TAG main)
FetchContent_MakeAvailable(drainq)

add_subdirectory(${drainq_SOURCE_DIR}/examples/cpp-consumer example)
target_link_libraries(count-primes PRIVATE drainq::client)
