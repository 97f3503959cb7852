#include "app/inference/embedding_file.hpp"

#include <array>

#include "app/output/summary.hpp"

namespace megatrain {
namespace {

constexpr hdf5::Format embeddings_format{"megatrain embeddings", 1};

/// Of a fixed length, as parallel HDF5 cannot write the other kind.
hdf5::Id name_type(int64_t bytes) {
  hdf5::Id type(H5Tcopy(H5T_C_S1));
  hdf5::check(H5Tset_size(type, bytes));
  hdf5::check(H5Tset_strpad(type, H5T_STR_NULLPAD));
  hdf5::check(H5Tset_cset(type, H5T_CSET_UTF8));
  return type;
}

bool holds_embeddings(const fs::path& path) {
  try {
    return hdf5::has_signature(path) && embeddings_format.matches(hdf5::open_file(path));
  } catch (const hdf5::Error&) {
    return false;
  }
}

}  // namespace

void EmbeddingFile::require_writable(const Group& group, const fs::path& path) {
  group.on_root([&] {
    if (!path.has_filename() || fs::is_directory(path))
      throw InputError("--output \"{}\" is not a file's name. Give one such as embeddings.h5.", path.string());
    if (fs::exists(path) && !(fs::is_regular_file(path) && (fs::is_empty(path) || holds_embeddings(path))))
      throw InputError("{}: exists and holds no embeddings, so it is left alone. Give another --output.",
                       path.string());
    require_writable_folder(fs::absolute(path).parent_path(), "the folder of --output");
  });
}

EmbeddingFile::EmbeddingFile(const Group& group, const fs::path& path, const Contents& contents)
    : group_(group), path_(path), contents_(contents) {
  std::string temporary;
  group.on_root([&] {
    const int64_t bytes = contents.rows * contents.width * 4 + contents.sequences * (contents.name_bytes + 8);
    const auto available = static_cast<int64_t>(fs::space(fs::absolute(path).parent_path()).available);
    if (available < bytes)
      throw InputError("{}: needs {}, and the disk has {}.", path.string(), format_bytes(bytes),
                       format_bytes(available));
    temporary = pending_.emplace(path).path().string();
  });
  group.broadcast(temporary);
  group.broadcast(contents_.model);  // metadata must be the same on all ranks
  const hid_t file = file_.emplace(hdf5::create_file(temporary, &group));
  embeddings_format.stamp(file);
  hdf5::write_attribute(file, "model", contents_.model);
  hdf5::write_attribute(file, "pool", contents.pool);
  hdf5::write_attribute(file, "layer", contents.layer);
  hdf5::write_attribute(file, "special_tokens", std::string(contents.special_tokens ? "keep" : "drop"));
  const auto create = [&](const char* name, hid_t type, const auto... sizes) {
    datasets_.emplace(name, hdf5::create_dataset(file, name, type, std::array{static_cast<hsize_t>(sizes)...}));
  };
  create("names", name_type(contents.name_bytes), contents.sequences);
  create("embeddings", H5T_IEEE_F32LE, contents.rows, contents.width);
  if (contents.pool != "none") return;
  create("offsets", H5T_STD_I64LE, contents.sequences + 1);
  if (group.is_root()) write_offsets(contents.sequences, std::array{contents.rows});
}

void EmbeddingFile::write(const char* dataset, hid_t type, Range rows, const void* values) {
  if (rows.count == 0) return;
  try {
    const hid_t target = datasets_.at(dataset);
    std::vector<hsize_t> size = hdf5::shape_of(target);
    size[0] = rows.count;
    const std::array<hsize_t, 2> start{static_cast<hsize_t>(rows.first), 0};
    const hdf5::Id in_file(H5Dget_space(target));
    hdf5::check(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, size.data(), nullptr));
    const hdf5::Id in_memory(H5Screate_simple(static_cast<int>(size.size()), size.data(), nullptr));
    hdf5::check(H5Dwrite(target, type, in_memory, in_file, H5P_DEFAULT, values));
  } catch (const hdf5::Error& error) {
    throw Failure("{}: cannot be written: {}.", path_.string(), error.what());
  }
}

void EmbeddingFile::write_names(int64_t first, std::span<const std::string_view> names) {
  std::string padded(names.size() * contents_.name_bytes, '\0');
  for (size_t i = 0; i < names.size(); ++i) names[i].copy(&padded[i * contents_.name_bytes], contents_.name_bytes);
  write("names", name_type(contents_.name_bytes), {first, std::ssize(names)}, padded.data());
}

void EmbeddingFile::write_embeddings(int64_t first_row, std::span<const float> values) {
  write("embeddings", H5T_NATIVE_FLOAT, {first_row, std::ssize(values) / contents_.width}, values.data());
}

void EmbeddingFile::write_offsets(int64_t first, std::span<const int64_t> offsets) {
  write("offsets", H5T_NATIVE_INT64, {first, std::ssize(offsets)}, offsets.data());
}

void EmbeddingFile::commit() {
  group_.together([&] {
    datasets_.clear();
    if (!file_) return;
    hdf5::check(H5Fflush(*file_, H5F_SCOPE_GLOBAL));
    file_->close();
  });
  group_.on_root([&] {
    if (pending_) pending_->commit();
  });
}

}  // namespace megatrain
