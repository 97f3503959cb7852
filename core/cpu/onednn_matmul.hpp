#pragma once

#include <memory>

#include "core/backend/backend.hpp"

namespace megatrain {

/// Whether this CPU has bf16 instructions that oneDNN uses.
bool cpu_multiplies_bf16();
/// Whether its large bf16 products take `b` as `pack_panels` lays it out.
bool onednn_takes_panels();

/// oneDNN's matmul on a fixed number of threads, with a plan kept for each shape. One thread at a time may call it.
class OnednnMatmul {
 public:
  OnednnMatmul(Backend& memory, int threads);
  ~OnednnMatmul();

  /// One product, in a type that the CPU multiplies. `panels` take the place of `b`, for all of a shape or for none.
  void run(const Gemm& gemm, void* panels, Profile* profile);

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace megatrain
