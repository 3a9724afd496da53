add_executable(benchmark_calls calls.cpp)
target_link_libraries(benchmark_calls PRIVATE gridfuse::gridfuse)
add_executable(benchmark_case width/case.cpp)
target_link_libraries(benchmark_case PRIVATE gridfuse::gridfuse)
