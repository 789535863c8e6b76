cmake_minimum_required(VERSION 3.22)
project(count_primes LANGUAGES CXX)

if(NOT TARGET drainq::consumer)
  find_package(drainq REQUIRED)
endif()

add_executable(count-primes main.cpp)
target_link_libraries(count-primes PRIVATE drainq::consumer)
