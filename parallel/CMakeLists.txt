add_library(megatrain_parallel STATIC
  balancer.cpp
  cores.cpp
  devices.cpp
  gpu_choice.cpp
  micro_batches.cpp
  mpi/group.cpp
  mpi/mpi_communicator.cpp
  mpi/session.cpp
  replica.cpp
  sharded_parameters.cpp)
target_link_libraries(megatrain_parallel PUBLIC megatrain_core MPI::MPI_CXX PRIVATE OpenMP::OpenMP_CXX)
if(with_cuda)
  target_sources(megatrain_parallel PRIVATE nccl/nccl_communicator.cpp nccl/nccl_library.cpp)
endif()
