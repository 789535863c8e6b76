option(DRAINQ_FUZZ "Link the fuzz targets with libFuzzer, as tests/fuzz/run does" OFF)

set(sources consumer_messages.cpp entry.cpp good_messages.cpp producer_messages.cpp readers.cpp)
if(DRAINQ_FUZZ)
  drainq_executable(drainq_fuzz ${sources})
  target_link_options(drainq_fuzz PRIVATE -fsanitize=fuzzer)
else()
  # Only compiled, so that they are linted and keep up with the code.
  drainq_library(drainq_fuzz ${sources})
endif()
target_link_libraries(drainq_fuzz PRIVATE drainq_cli drainq_consumer drainq_producer_core)
