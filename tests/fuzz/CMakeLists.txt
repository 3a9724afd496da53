# Every build compiles the targets, so that they keep up. Only scripts/sanitize links them.
function(gridfuse_fuzzer name)
  if(GRIDFUSE_SANITIZE MATCHES fuzzer)
    add_executable(fuzz_${name} ${name}.cpp)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${name}.cpp)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
endfunction()

gridfuse_fuzzer(source gridfuse)
gridfuse_fuzzer(npy gridfuse_formats)
gridfuse_fuzzer(package gridfuse::runtime)
