file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
drainq_test(drainq_unit_tests unit ${sources})
target_link_libraries(drainq_unit_tests PRIVATE
  drainq_store drainq_producer_core drainq_consumer_cli drainq_client drainq_cli drainq_http)
