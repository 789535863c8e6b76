drainq_library(drainq_test_support
  cluster.cpp files.cpp gate.cpp ports.cpp postgres.cpp process.cpp relay.cpp verdict.cpp)
target_link_libraries(drainq_test_support PUBLIC drainq_common nlohmann_json::nlohmann_json)
set_source_files_properties(files.cpp PROPERTIES COMPILE_DEFINITIONS
  "DRAINQ_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";DRAINQ_BUILD_DIR=\"${PROJECT_BINARY_DIR}\"")

if(Catch2_VERSION VERSION_LESS 3)
  add_library(drainq_catch_main STATIC catch_main.cpp)
  target_compile_options(drainq_catch_main PRIVATE -O0 -fno-sanitize=all)
  target_link_libraries(drainq_catch_main PUBLIC Catch2::Catch2)
  target_link_libraries(drainq_test_support PUBLIC drainq_catch_main)
else()
  target_link_libraries(drainq_test_support PUBLIC Catch2::Catch2WithMain)
endif()

drainq_library(drainq_fake_disk fake_disk.cpp)
target_link_libraries(drainq_fake_disk PUBLIC drainq_store)
target_link_libraries(drainq_test_support INTERFACE drainq_fake_disk)

if(CMAKE_CXX_FLAGS_DEBUG MATCHES "-fsanitize=thread")
  add_library(drainq_tsan_shims OBJECT tsan_shims.cpp)
  drainq_configure(drainq_tsan_shims)
  target_link_libraries(drainq_tsan_shims PRIVATE PkgConfig::drainq_zmq ${CMAKE_DL_LIBS})
  target_link_libraries(drainq PRIVATE drainq_tsan_shims)
  target_link_libraries(drainq-consumer PRIVATE drainq_tsan_shims)
endif()
