# find_package(drainq) gives the targets drainq::client and drainq::consumer.
include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/drainq-targets.cmake)
