set(MEGATRAIN_PYTHON "${PROJECT_SOURCE_DIR}/.venv/bin/python" CACHE FILEPATH "The Python of the end-to-end tests")

# Open MPI's leave to run as root and on fewer cores than ranks. Other MPIs ignore these.
set(mpi_environment
  OMPI_ALLOW_RUN_AS_ROOT=1
  OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1
  PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)

add_library(test_support OBJECT support/bench.cpp support/main.cpp)
target_link_libraries(test_support PUBLIC megatrain_io Catch2::Catch2 OpenMP::OpenMP_CXX)
target_compile_options(test_support PUBLIC -O0) # compiling the tests takes longer than running them

function(add_test_program name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE test_support)
endfunction()

add_test_program(unit_tests unit)
add_test(NAME unit COMMAND unit_tests)

add_test_program(rank_tests ranks)
add_test(NAME ranks
  COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 ${MPIEXEC_PREFLAGS} $<TARGET_FILE:rank_tests> ${MPIEXEC_POSTFLAGS})
set_tests_properties(unit ranks PROPERTIES ENVIRONMENT "${mpi_environment}" TIMEOUT 300)

add_executable(tokenizer_probe probes/tokenizer_probe.cpp)
target_link_libraries(tokenizer_probe PRIVATE megatrain_io nlohmann_json::nlohmann_json)
target_compile_options(tokenizer_probe PRIVATE -O0)

function(add_pytest name)
  add_test(NAME ${name} COMMAND "${MEGATRAIN_PYTHON}" -m pytest ${ARGN} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "MEGATRAIN=$<TARGET_FILE:megatrain>;MPIEXEC=${MPIEXEC_EXECUTABLE};${mpi_environment}")
endfunction()

# PyTorch and Transformers take seconds to import, so the files that need them share one process.
file(GLOB end_to_end CONFIGURE_DEPENDS e2e/test_*.py)
foreach(file IN LISTS end_to_end)
  file(STRINGS "${file}" slow_imports REGEX "^(from|import) (torch|transformers|inference)")
  get_filename_component(name "${file}" NAME_WE)
  if(slow_imports)
    list(APPEND with_pytorch "${file}")
  else()
    string(REGEX REPLACE "^test_" "e2e_" name ${name})
    add_pytest(${name} "${file}")
  endif()
endforeach()
add_pytest(e2e_with_pytorch ${with_pytorch})

get_filename_component(mpi_programs "${MPIEXEC_EXECUTABLE}" DIRECTORY)
if(EXISTS "${mpi_programs}/orterun") # Open MPI 4, the one MPI that scripts/bundle can move
  add_test(NAME bundle COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/bundle_test.sh" "${PROJECT_BINARY_DIR}")
  set_tests_properties(bundle PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endif()

# Ranks and threads spin, so tests take turns at the cores. Slurm's mostly waits for Slurm's clock, and under
# --parallel it does that beside the longest of the others.
get_property(tests DIRECTORY PROPERTY TESTS)
list(REMOVE_ITEM tests e2e_slurm)
set_tests_properties(${tests} PROPERTIES RESOURCE_LOCK cores)
set_tests_properties(e2e_slurm e2e_with_pytorch PROPERTIES COST 1000000)
