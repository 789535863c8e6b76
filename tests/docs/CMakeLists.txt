add_test(NAME docs_references COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/references.py)
add_test(NAME docs_tour
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tour.py local ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
set_tests_properties(docs_references docs_tour PROPERTIES LABELS docs TIMEOUT 300)
