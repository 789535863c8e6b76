# Debian's Python, which is the one that sees its python3-* packages.
foreach(test IN ITEMS openapi dashboard dashboard_jobs dashboard_controls)
  add_test(NAME http_${test}
           COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${test}_test.py)
  set_tests_properties(http_${test} PROPERTIES
    LABELS browser TIMEOUT 300
    ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()
