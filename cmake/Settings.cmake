# Compiler settings, and the function that makes a folder a target.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
# lld links LLVM's archives ten times as fast as the default linker.
find_program(LLD ld.lld PATHS /usr/lib/llvm-22/bin NO_DEFAULT_PATH)
if(LLD)
  cmake_path(GET LLD PARENT_PATH lld_folder)
  add_link_options(-B${lld_folder} -fuse-ld=lld)
endif()

# No contraction: folded constants must have the bits that kernels compute.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
                    -ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections)

# A shared sanitizer runtime can be preloaded into Python. LLVM and ANTLR are not instrumented.
if(GRIDFUSE_SANITIZE)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-resource-dir OUTPUT_VARIABLE clang_folder
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  add_compile_options(-fsanitize=${GRIDFUSE_SANITIZE} -fno-sanitize-recover=all -gline-tables-only)
  # The driver is called through declarations of our own, and kernels have no type tag before them.
  add_compile_options(-fno-sanitize=function)
  add_link_options(-fsanitize=${GRIDFUSE_SANITIZE} -shared-libsan
                   LINKER:-rpath,${clang_folder}/lib/linux)
endif()

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

# Makes gridfuse_<name>, a static library of every source under the current folder.
function(gridfuse_folder name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(gridfuse_${name} STATIC ${sources})
  target_include_directories(gridfuse_${name} PUBLIC ${PROJECT_SOURCE_DIR}
                                                     ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(gridfuse_${name} PUBLIC ${ARGN})
endfunction()
