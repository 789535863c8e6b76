# Tests that skip themselves, for ./run. CTest sees them only with `--build-config skips`.
drainq_executable(drainq_skip_samples samples.cpp)
target_link_libraries(drainq_skip_samples PRIVATE drainq_test_support)

function(drainq_skip_sample name)
  add_test(NAME skip_sample_${name} CONFIGURATIONS skips COMMAND ${ARGN})
endfunction()

drainq_skip_sample(warning drainq_skip_samples warns)
drainq_skip_sample(return drainq_skip_samples returns)
drainq_skip_sample(unittest /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/sample.py)
drainq_skip_sample(code false)
drainq_skip_sample(disabled false)
set_tests_properties(skip_sample_code PROPERTIES SKIP_RETURN_CODE 1)
set_tests_properties(skip_sample_disabled PROPERTIES DISABLED ON)
