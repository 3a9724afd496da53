find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
llvm_map_components_to_libnames(llvm_libraries X86CodeGen NVPTXCodeGen BitReader Linker
                                DebugInfoDWARF)

find_file(GRIDFUSE_LIBDEVICE libdevice.10.bc REQUIRED
          HINTS ${GRIDFUSE_CUDA_ROOT} ENV CUDA_HOME ENV CUDA_PATH
          PATHS /usr/local/cuda /usr/lib/cuda
          PATH_SUFFIXES nvvm/libdevice nvidia/cu13/nvvm/libdevice
          DOC "NVIDIA's GPU maths library, from a CUDA toolkit or the Python package nvidia-nvvm")
set_source_files_properties(nvptx/libdevice.cpp PROPERTIES
                            COMPILE_DEFINITIONS GRIDFUSE_LIBDEVICE="${GRIDFUSE_LIBDEVICE}"
                            OBJECT_DEPENDS ${GRIDFUSE_LIBDEVICE})

gridfuse_folder(codegen gridfuse_ir)
target_include_directories(gridfuse_codegen SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(gridfuse_codegen PRIVATE ${llvm_libraries} Threads::Threads)
# Numba, Triton and JAX bring their own LLVM into the same process, so ours stays hidden.
target_link_options(gridfuse_codegen INTERFACE LINKER:--exclude-libs,ALL LINKER:--as-needed)
