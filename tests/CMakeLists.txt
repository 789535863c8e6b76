find_package(Catch2 REQUIRED)
include(Catch)

add_subdirectory(support)

# A test program from the given sources. Each of its test cases is one CTest test, with `label`.
function(drainq_test target label)
  drainq_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE drainq_test_support)
  catch_discover_tests(${target} PROPERTIES LABELS ${label} TIMEOUT 300)
endfunction()

add_subdirectory(unit)
add_subdirectory(simulation)
add_subdirectory(system)
add_subdirectory(fuzz)
