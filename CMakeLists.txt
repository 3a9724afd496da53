cmake_minimum_required(VERSION 3.25)
project(gridfuse VERSION 0.1.0 LANGUAGES C CXX)

option(GRIDFUSE_TESTS "Build the tests" ON)
set(GRIDFUSE_SANITIZE "" CACHE STRING "Clang's sanitizers to build with, as in address,undefined")

include(cmake/Settings.cmake)

foreach(folder ir frontend passes codegen runtime jit formats cli python examples benchmarks)
  add_subdirectory(${folder})
endforeach()

include(cmake/Install.cmake)

if(GRIDFUSE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
