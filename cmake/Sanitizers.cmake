# AddressSanitizer and UBSan for every target that is defined after this.
if(with_cuda)
  message(FATAL_ERROR "MEGATRAIN_SANITIZE needs -DMEGATRAIN_CUDA=OFF. scripts/gpu-check runs NVIDIA's sanitizer.")
endif()

# Each program carries its settings, as a rank under a launcher may not get the tests' environment.
add_library(megatrain_sanitizer_settings STATIC "${CMAKE_CURRENT_LIST_DIR}/sanitizer_settings.cpp")
link_libraries(megatrain_sanitizer_settings)
add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
add_link_options(-fsanitize=address,undefined LINKER:--undefined=megatrain_sanitizer_settings)
