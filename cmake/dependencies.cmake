# What the libraries need. The programs' further dependencies are found where they are used.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(absl REQUIRED)
find_package(spdlog REQUIRED)
# CMake 3.25 caches other flags than it first gives, so a second configure would rebuild everything.
unset(drainq_zmq_FOUND CACHE)
pkg_check_modules(drainq_zmq REQUIRED IMPORTED_TARGET libzmq)
pkg_check_modules(drainq_sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(drainq_xxhash REQUIRED IMPORTED_TARGET libxxhash)

# From version 22 only protobuf's own package knows its Abseil dependencies; Debian's 3.21 has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
