find_package(cereal REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(SLEEF REQUIRED IMPORTED_TARGET GLOBAL sleef)

gridfuse_folder(runtime gridfuse_ir Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(gridfuse_runtime PRIVATE cereal::cereal PkgConfig::SLEEF)
# Generic tuning clears small structs with `rep stos`, whose start-up is a fifth of a tiny call.
# Unless constants merge, a function's own table is built on the stack at each use.
target_compile_options(gridfuse_runtime PRIVATE -mtune=skylake -fmerge-all-constants)
set_source_files_properties(api/devices.cpp PROPERTIES
                            COMPILE_DEFINITIONS GRIDFUSE_VERSION="${PROJECT_VERSION}")

# standalone/ takes the place of jit/, so only libgridfuse_runtime has it.
get_target_property(sources gridfuse_runtime SOURCES)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/standalone/no_compiler.cpp)
set_target_properties(gridfuse_runtime PROPERTIES SOURCES "${sources}")

# Makes lib<file>.so from every object of some folders' targets. It exports only the C API.
function(gridfuse_shared_library target file)
  set(exports ${PROJECT_SOURCE_DIR}/runtime/exports.map)
  add_library(${target} SHARED)
  foreach(folder ${ARGN})
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${folder}>)
  endforeach()
  target_link_libraries(${target} PRIVATE ${ARGN})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:include>)
  # Worker threads never end, so the library must stay mapped. The disk cache uses the build id.
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports}
                                        LINKER:-Bsymbolic,-z,nodelete,--build-id,--wrap=__cxa_atexit)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file} LINKER_LANGUAGE CXX
                                             LINK_DEPENDS ${exports})
endfunction()

gridfuse_shared_library(gridfuse_runtime_shared gridfuse_runtime gridfuse_runtime)
target_sources(gridfuse_runtime_shared PRIVATE standalone/no_compiler.cpp)
add_library(gridfuse::runtime ALIAS gridfuse_runtime_shared)
