find_package(CLI11 REQUIRED)
find_package(tomlplusplus REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
drainq_library(drainq_cli ${sources})
target_link_libraries(drainq_cli
  PUBLIC drainq_client absl::strings
  PRIVATE drainq_http drainq_producer_core drainq_server drainq_store PkgConfig::drainq_xxhash
          tomlplusplus::tomlplusplus)

drainq_executable(drainq main.cpp)
target_link_libraries(drainq PRIVATE drainq_cli CLI11::CLI11)
