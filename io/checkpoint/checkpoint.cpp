#include "io/checkpoint/checkpoint.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "io/checkpoint/attributes.hpp"
#include "io/checkpoint/tensor_io.hpp"

namespace megatrain {

namespace {

constexpr int64_t piece_elements = 1 << 20;  // stays in a cache from its reading to its copying

/// Runs `read` on every rank, and makes an HDF5 error on any of them a DamagedCheckpoint on all. The system's errors
/// may pass, so they are plain failures.
void read_together(const Group& group, const fs::path& path, FunctionRef<void()> read) {
  std::string damage;
  group.together([&] {
    try {
      read();
    } catch (const hdf5::SystemError& error) {
      throw Failure("{}: cannot be read: {}. Try again, and if that lasts, rename it so that it is passed over.",
                    path.string(), error.what());
    } catch (const hdf5::OtherFormat&) {
      damage = "is an HDF5 file, but not a megatrain checkpoint";
    } catch (const hdf5::Error& error) {
      damage = fmt::format("the checkpoint is damaged: {}", error.what());
    }
  });
  damage = group.first_nonempty(damage);
  if (!damage.empty()) throw DamagedCheckpoint("{}: {}.", path.string(), damage);
}

/// A part of a stored tensor for this rank to read. All ranks' parts cover the tensor `copies` times.
struct Reading {
  std::string path;
  std::vector<hsize_t> shape;
  TensorPart part;
  int copies = 1;
};

void read_checked(const Group& group, const fs::path& path, std::span<const Reading> readings,
                  FunctionRef<void(size_t reading, Range within, const float* values)> consume) {
  // One rank meets any damaged metadata first, as HDF5's collective reads do not all recover from an error.
  std::vector<uint64_t> sums(readings.size());
  read_together(group, path, [&] {
    if (!group.is_root()) return;
    const hdf5::Id file = hdf5::open_file(path);
    for (size_t i = 0; i < readings.size(); ++i) {
      const hdf5::Id dataset = hdf5::open_dataset(file, readings[i].path);
      if (hdf5::shape_of(dataset) != readings[i].shape) throw hdf5::Error("/{} has the wrong shape", readings[i].path);
      sums[i] -= hdf5::read_attribute<uint64_t>(dataset, "checksum") * readings[i].copies;
    }
  });

  const hdf5::Id file = hdf5::open_file(path, &group);
  std::vector<hdf5::Id> datasets;
  for (const Reading& reading : readings) datasets.push_back(hdf5::open_dataset(file, reading.path));
  std::vector<float> values;
  read_together(group, path, [&] {
    for (size_t i = 0; i < readings.size(); ++i) {
      const Range all = readings[i].part.elements;
      for (int64_t piece = 0; piece * piece_elements < all.count; ++piece) {
        TensorPart part = readings[i].part;
        part.elements = all.chunk(piece, piece_elements);
        values.resize(std::max<size_t>(values.size(), part.elements.count));
        read_part(datasets[i], part, values.data());
        sums[i] += checksum(part, values.data());
        consume(i, {part.elements.first - all.first, part.elements.count}, values.data());
      }
    }
  });
  group.all_reduce(sums);
  read_together(group, path, [&] {
    for (size_t i = 0; i < readings.size(); ++i) {
      if (sums[i] != 0) throw hdf5::Error("/{} fails its checksum", readings[i].path);
    }
  });
}

}  // namespace

RunState read_run_state(const Group& group, const fs::path& path) {
  RunState state;
  std::string batch_sizes;
  read_together(group, path, [&] {
    if (!group.is_root()) return;
    if (access(path.c_str(), R_OK) != 0)
      throw InputError("{}: cannot be read: {}.", path.string(), system_error_text());
    const hdf5::Id file = hdf5::open_file(path);
    checkpoint_format.require_readable(file, path);
    for_each_field(state, [&]<class T>(const char* name, T& value) { value = hdf5::read_attribute<T>(file, name); });
    batch_sizes = hdf5::read_attribute<std::string>(file, "batch_sizes");
  });
  for_each_field(state, [&](const char*, auto& value) { group.broadcast(value); });
  group.broadcast(batch_sizes);
  nlohmann::json::parse(batch_sizes).get_to(state.batch_sizes);
  return state;
}

void load_tensors(const Group& group, const fs::path& path, Stream& stream, std::span<const StateTensor> tensors) {
  std::vector<Reading> readings;
  for (const auto& [name, shard, data] : tensors) {
    const Parameter& parameter = shard->slice->parameter;
    readings.push_back(
        {name, dataset_shape(parameter), {parameter.cols, shard->slice->region, shard->elements}, shard->copies});
  }
  read_checked(group, path, readings, [&](size_t i, Range within, const float* values) {
    set_values(stream, values, tensors[i].data.elements(within));
  });
}

void verify_checkpoint(const Group& group, const fs::path& path, std::string_view under) {
  std::string listing;
  read_together(group, path, [&] {
    if (!group.is_root()) return;
    const hdf5::Id file = hdf5::open_file(path);
    nlohmann::json shapes = nlohmann::json::object();
    for (const std::string& name : hdf5::list_datasets(file)) {
      if (!name.starts_with(under)) continue;
      const auto shape = hdf5::shape_of(hdf5::open_dataset(file, name));
      if (shape.empty() || shape.size() > 2) throw hdf5::Error("/{} is neither a vector nor a matrix", name);
      shapes[name] = shape;
    }
    listing = shapes.dump();
  });
  group.broadcast(listing);

  std::vector<Reading> readings;
  for (const auto& [name, shape] : nlohmann::json::parse(listing).get<std::map<std::string, std::vector<hsize_t>>>()) {
    const Rectangle whole{{0, shape.size() == 2 ? static_cast<int64_t>(shape[0]) : 1},
                          {0, static_cast<int64_t>(shape.back())}};
    readings.push_back(
        {name, shape, {whole.cols.count, whole, Range{0, whole.size()}.part(group.rank(), group.size())}});
  }
  read_checked(group, path, readings, [](size_t, Range, const float*) {});
}

}  // namespace megatrain
