cmake_minimum_required(VERSION 3.22)
project(ranktape VERSION 0.1.0 LANGUAGES C CXX)

option(RANKTAPE_WERROR "Treat compiler warnings as errors" OFF)
option(RANKTAPE_TESTS "Build the tests and benchmarks" ON)
set(RANKTAPE_SANITIZE "" CACHE STRING "Sanitizers, as given to -fsanitize=")

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Nvidia.cmake)

# A folder may use only those above it. The simulator uses none.
add_subdirectory(tape)
add_subdirectory(faults)
add_subdirectory(simulator)

if(RANKTAPE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
