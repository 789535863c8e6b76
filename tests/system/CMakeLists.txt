file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
drainq_test(drainq_system_tests system ${sources})
target_link_libraries(drainq_system_tests PRIVATE drainq_client drainq_consumer drainq_store
  drainq_conversion drainq_producer_core)
add_dependencies(drainq_system_tests drainq drainq-consumer)

drainq_executable(drainq_function_consumer function_consumer.cpp)
target_link_libraries(drainq_function_consumer PRIVATE drainq::consumer)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/cpp-consumer cpp-consumer)
drainq_configure(count-primes)
add_dependencies(drainq_system_tests drainq_function_consumer count-primes)
