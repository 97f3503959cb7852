file(GLOB sources CONFIGURE_DEPENDS *.cpp attention/*.cpp backend/*.cpp inference/*.cpp model/*.cpp optimizer/*.cpp)
add_library(megatrain_core STATIC ${sources}
  cpu/blocked_sum.cpp
  cpu/cpu_backend.cpp
  cpu/cpu_gemm.cpp
  cpu/guarded_backend.cpp
  cpu/instruction_set.cpp
  cpu/onednn_matmul.cpp
  cpu/threads.cpp
  cpu/versions.cpp)

# What core's headers need, for the kernels and for everything that links core.
add_library(megatrain_core_headers INTERFACE)
target_include_directories(megatrain_core_headers INTERFACE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(megatrain_core_headers INTERFACE MEGATRAIN_WITH_CUDA=$<BOOL:${with_cuda}>)
target_link_libraries(megatrain_core_headers INTERFACE megatrain_warnings fmt::fmt megatrain::random123)

target_link_libraries(megatrain_core
  PUBLIC megatrain_core_headers
  PRIVATE Kokkos::kokkos OpenMP::OpenMP_CXX megatrain::dnnl megatrain::xxhash)

# Each of these is compiled once a device, with that device's launcher.
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cpp)

foreach(device cpu guarded)
  add_library(megatrain_${device}_kernels OBJECT ${kernel_sources})
  target_compile_definitions(megatrain_${device}_kernels PRIVATE KERNEL_LAUNCHER="core/cpu/${device}_launcher.hpp")
  target_link_libraries(megatrain_${device}_kernels PRIVATE megatrain_core_headers)
  target_sources(megatrain_core PRIVATE $<TARGET_OBJECTS:megatrain_${device}_kernels>)
endforeach()

# Only the kernels use the chosen instructions, so that on an older CPU the rest can still say what is wrong.
target_sources(megatrain_cpu_kernels PRIVATE cpu/gemm_blocks.cpp cpu/kernel_features.cpp cpu/pack_panels.cpp cpu/thin_gemm.cpp)
target_link_libraries(megatrain_cpu_kernels PRIVATE xsimd)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  target_compile_options(megatrain_cpu_kernels PRIVATE -march=${MEGATRAIN_ARCH} -mprefer-vector-width=512)
else()
  target_compile_options(megatrain_cpu_kernels PRIVATE -mcpu=${MEGATRAIN_ARCH})
endif()
target_compile_options(megatrain_cpu_kernels PRIVATE -fno-math-errno -ffp-contract=fast)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12.3)
  target_compile_options(megatrain_cpu_kernels PRIVATE -Wno-uninitialized -Wno-maybe-uninitialized) # set off by its headers
endif()
if(MEGATRAIN_SANITIZE) # packs that do not stay in registers are checked at every use
  target_compile_options(megatrain_cpu_kernels PRIVATE -O2 -fno-sanitize-address-use-after-scope)
endif()
target_compile_options(megatrain_guarded_kernels PRIVATE -O1) # they need not be fast, and compile much sooner

if(with_cuda)
  add_subdirectory(cuda)
endif()
