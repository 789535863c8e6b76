file(GLOB sources CONFIGURE_DEPENDS *.cpp)
drainq_library(drainq_format ${sources})
target_link_libraries(drainq_format PUBLIC drainq_common PRIVATE absl::strings)
