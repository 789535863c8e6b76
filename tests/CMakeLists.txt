find_package(Catch2 REQUIRED)
find_package(nlohmann_json REQUIRED)
include(Catch)

set(DRAINQ_TEST_SPEC "~[.]" CACHE STRING "The test cases that CTest runs, as a Catch2 test spec")

add_subdirectory(support)

# A test program from the given sources. Each of its test cases is one CTest test, with `label`.
function(drainq_test target label)
  set(sources ${ARGN})
  # Where the spec picks tests by their tags, a file that has none of them is not compiled.
  if(DRAINQ_TEST_SPEC MATCHES "^\\[")
    string(REGEX MATCHALL "[a-z0-9_-]+" tags ${DRAINQ_TEST_SPEC})
    list(JOIN tags "|" tags)
    foreach(source IN LISTS ARGN)
      file(READ ${source} text)
      if(text MATCHES "TEST_CASE" AND NOT text MATCHES "\\[(${tags})\\]")
        list(REMOVE_ITEM sources ${source})
      endif()
    endforeach()
  endif()
  drainq_executable(${target} ${sources})
  target_link_libraries(${target} PRIVATE drainq_test_support)
  if(NOT label STREQUAL simulation)
    # Optimising assertions takes far longer than it saves.
    target_compile_options(${target} PRIVATE -O0)
  endif()
  catch_discover_tests(${target} TEST_SPEC ${DRAINQ_TEST_SPEC}
                       PROPERTIES LABELS ${label} TIMEOUT 300
                                  SKIP_REGULAR_EXPRESSION "skipped:.this.machine")
endfunction()

add_subdirectory(unit)
add_subdirectory(simulation)
add_subdirectory(system)
add_subdirectory(http)
add_subdirectory(docs)
add_subdirectory(fuzz)
