target_sources(megatrain_core PRIVATE
  cublas_gemm.cpp
  cuda_backend.cpp
  cuda_clock.cpp
  cudnn_graphs.cpp
  fused_attention.cpp
  gpu.cpp
  runtime.cpp
  shared_library.cpp
  versions.cpp
  $<TARGET_OBJECTS:megatrain_cuda_kernels>)
target_link_libraries(megatrain_core PUBLIC megatrain_cuda)
target_include_directories(megatrain_core SYSTEM PRIVATE "${cudnn_frontend_INCLUDE_DIR}")
# The frontend only describes work to cuDNN, and takes minutes to optimise.
set_source_files_properties(cudnn_graphs.cpp TARGET_DIRECTORY megatrain_core PROPERTIES COMPILE_OPTIONS -O0)

# A file has one language in CMake, so nvcc gets each kernel file through one that includes it.
add_library(megatrain_cuda_kernels OBJECT kernel_image.cu)
foreach(source IN LISTS kernel_sources)
  get_filename_component(name ${source} NAME_WE)
  file(CONFIGURE OUTPUT ${name}.cu CONTENT "#include \"${source}\"\n")
  target_sources(megatrain_cuda_kernels PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${name}.cu")
endforeach()
target_link_libraries(megatrain_cuda_kernels PRIVATE megatrain_core_headers)
target_compile_definitions(megatrain_cuda_kernels PRIVATE KERNEL_LAUNCHER="core/cuda/cuda_launcher.cuh")

# A kernel that spills or needs local memory is a warning.
target_compile_options(megatrain_cuda_kernels PRIVATE
  --extended-lambda --expt-relaxed-constexpr -Wno-deprecated-gpu-targets
  -Xcompiler=-Wall,-Wextra -Xptxas=--warn-on-spills,--warn-on-local-memory-usage
  $<$<BOOL:${MEGATRAIN_WERROR}>:--Werror=all-warnings>)
