#pragma once

#include "core/model/model_config.hpp"
#include "core/model/parameters.hpp"
#include "io/files.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

/// Gives a rectangle of a parameter, row by row. Several threads call it at once.
using ReadParameter = FunctionRef<std::vector<float>(const Parameter&, const Rectangle&)>;

struct WeightExport {
  ModelConfig model;
  ModelConfig form;  ///< its transformers_form
  DType dtype = DType::fp32;
  int64_t shard_bytes = 0;  ///< the most in a file that has more than one tensor
};

/// Writes the safetensors files, and their index if there are several, into a folder that lacks them. Each rank reads
/// and writes a share, a piece at a time. `progress` gets the part of its own that is done.
void export_weights(const Group& group, const fs::path& folder, const WeightExport& job, ReadParameter read,
                    FunctionRef<void(double)> progress);

}  // namespace megatrain
