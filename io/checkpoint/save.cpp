#include "io/checkpoint/save.hpp"

#include <optional>

#include "io/checkpoint/attributes.hpp"

namespace megatrain {
namespace {

/// What all ranks know of a tensor before it is written.
struct Stored {
  uint64_t checksum = 0;
  int64_t pieces = 0;  ///< of the largest share
  bool collective = false;
};

int64_t bytes_of(const StateTensor& tensor) { return tensor.shard->slice->parameter.size() * size_of(DType::fp32); }

TensorPart piece_of(TensorPart share, int64_t piece) {
  share.elements = share.elements.chunk(piece, most_transfer_elements);
  return share;
}

/// The separate stretches of the file that a share takes up.
int64_t stretches_of(const TensorPart& share) {
  if (share.elements.count == 0) return 0;
  return share.region.cols.count == share.width ? 1 : ceil_div(share.elements.count, share.region.cols.count);
}

std::vector<Stored> survey(const Group& group, const Snapshot& snapshot) {
  const size_t count = snapshot.tensors().size();
  std::vector<uint64_t> sums(3 * count);  // [checksum, pieces that are not finite, stretches] a tensor
  std::vector<int64_t> pieces(count);
  for (size_t i = 0; i < count; ++i) {
    const TensorPart share = snapshot.share(i);
    pieces[i] = ceil_div(share.elements.count, most_transfer_elements);
    for (int64_t piece = 0; piece < pieces[i]; ++piece, ++group.activity()->progress) {
      const TensorPart part = piece_of(share, piece);
      const auto [checksum, is_finite] = digest(part, snapshot.values(i, part.elements));
      sums[3 * i] += checksum;
      sums[3 * i + 1] += is_finite ? 0 : 1;
    }
    sums[3 * i + 2] = stretches_of(share);
  }
  group.all_reduce(sums);
  group.all_reduce(pieces, Reduce::max);

  std::vector<Stored> stored;
  for (size_t i = 0; i < count; ++i) {
    const StateTensor& tensor = snapshot.tensors()[i];
    if (sums[3 * i + 1] > 0) throw SharedFailure("/{} is not finite, so the run has diverged", tensor.path);
    // Gathering stretches into large writes makes the ranks wait for each other, which only many short ones repay.
    const auto stretches = static_cast<int64_t>(sums[3 * i + 2]);
    stored.push_back({sums[3 * i], pieces[i], stretches > 64 && bytes_of(tensor) / stretches < 1 << 20});
  }
  return stored;
}

/// Writes all but the tensors' values, and takes the space for those, so that one rank meets a full disk and meets it
/// outside HDF5.
void lay_out(const fs::path& path, const RunState& state, std::span<const StateTensor> tensors,
             std::span<const Stored> stored) {
  const std::string batch_sizes = nlohmann::json(state.batch_sizes).dump();
  int64_t bytes = (1 << 14) + std::ssize(state.config) + std::ssize(state.tokenizer) + std::ssize(batch_sizes);
  for (const StateTensor& tensor : tensors) bytes += bytes_of(tensor) + 512;
  const fs::space_info space = fs::space(fs::absolute(path).parent_path());
  const auto available = static_cast<int64_t>(space.available);
  if (space.capacity > 0 && available < bytes)  // some FUSE and memory file systems give no size
    throw Failure("it needs {} bytes and the disk has {}", fmt::group_digits(bytes), fmt::group_digits(available));

  hdf5::Id file = hdf5::create_file(path);
  Descriptor(path, Descriptor::Mode::update).reserve(bytes);
  checkpoint_format.stamp(file);
  for_each_field(state, [&](const char* name, const auto& value) { hdf5::write_attribute(file, name, value); });
  hdf5::write_attribute(file, "batch_sizes", batch_sizes);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto shape = dataset_shape(tensors[i].shard->slice->parameter);
    hdf5::write_attribute(hdf5::create_dataset(file, tensors[i].path, H5T_IEEE_F32LE, shape), "checksum",
                          stored[i].checksum);
  }
  file.close();
}

/// A rank that fails goes on joining the collective writes, and throws at the end.
void write_shares(const Group& group, const fs::path& path, std::span<const hdf5::Id> datasets,
                  const Snapshot& snapshot, std::span<const Stored> stored) {
  std::string error;
  const auto write = [&](size_t i, int64_t piece) {
    const TensorPart part = piece_of(snapshot.share(i), piece);
    if (!stored[i].collective && (part.elements.count == 0 || !error.empty())) return int64_t{0};
    const float* values = snapshot.values(i, part.elements);
    std::optional<Waiting> waiting;
    if (stored[i].collective) waiting.emplace(group, "a collective write");
    try {
      write_part(datasets[i], part, values, stored[i].collective);
    } catch (const hdf5::Error& failed) {
      if (error.empty()) error = failed.what();
    }
    ++group.activity()->progress;
    return part.elements.count;
  };

  std::optional<Descriptor> file;
  group.together([&] { file.emplace(path); });
  int64_t unsynced = 0;
  for (const bool collective : {true, false}) {
    for (size_t i = 0; i < stored.size(); ++i) {
      for (int64_t piece = 0; stored[i].collective == collective && piece < stored[i].pieces; ++piece) {
        if ((unsynced += write(i, piece)) < most_transfer_elements / 2) continue;
        file->start_sync();
        unsynced = 0;
      }
    }
  }
  group.together([&] {
    if (!error.empty()) throw Failure("rank {} could not write its share: {}", group.rank(), error);
    file->sync();  // here, as ranks would spin through HDF5's flush
  });
}

void fill(const Group& group, const fs::path& path, const Snapshot& snapshot, std::span<const Stored> stored) {
  std::optional<hdf5::Id> file;
  std::vector<hdf5::Id> datasets;
  group.together([&] {
    const Waiting waiting(group, "the opening of a checkpoint");
    file.emplace(hdf5::update_file(path, &group));
    for (const StateTensor& tensor : snapshot.tensors()) datasets.push_back(hdf5::open_dataset(*file, tensor.path));
  });
  write_shares(group, path, datasets, snapshot, stored);
  group.together([&] {
    const Waiting waiting(group, "the closing of a checkpoint");
    datasets.clear();
    hdf5::check(H5Fflush(*file, H5F_SCOPE_GLOBAL));
    file->close();
  });
}

}  // namespace

void save_checkpoint(const Group& group, const std::vector<fs::path>& names, const RunState& state,
                     const Snapshot& snapshot) {
  std::optional<PendingFile> pending;
  std::string temporary;
  try {
    const std::vector<Stored> stored = survey(group, snapshot);
    group.on_root([&] {
      temporary = pending.emplace(names.back()).path().string();
      lay_out(temporary, state, snapshot.tensors(), stored);
    });
    group.broadcast(temporary);
    fill(group, temporary, snapshot, stored);
    group.on_root([&] {
      for (const fs::path& name : std::span(names).first(names.size() - 1)) replace_with_twin(name, temporary);
      pending->commit();
    });
  } catch (const SharedFailure& failure) {
    std::string_view reason = failure.what();
    if (reason.starts_with(temporary + ": ")) reason.remove_prefix(temporary.size() + 2);
    if (reason.ends_with('.')) reason.remove_suffix(1);
    throw SharedFailure("{} was not saved: {}. The older checkpoints are whole.", names.back().string(), reason);
  }
}

}  // namespace megatrain
