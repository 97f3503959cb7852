#pragma once

#include <hdf5.h>

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "io/files.hpp"
#include "parallel/mpi/group.hpp"

// The little of HDF5 that corpora and checkpoints use. Every failure is an hdf5::Error with the library's reason.
namespace megatrain::hdf5 {

class Error : public Failure {
 public:
  using Failure::Failure;
};

/// The system could not open, read or write the file, which says nothing of its contents.
class SystemError : public Error {
 public:
  using Error::Error;
};

/// Gives `status`, unless it is negative.
int64_t check(int64_t status);

/// Owns any HDF5 identifier.
class Id {
 public:
  explicit Id(hid_t id) : id_(check(id)) {}
  Id(Id&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Id& operator=(Id&&) = delete;
  ~Id() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  operator hid_t() const { return id_; }  // NOLINT(google-explicit-constructor)
  /// Closes it now, so that a failure to write is seen.
  void close() { check(H5Idec_ref(std::exchange(id_, H5I_INVALID_HID))); }

 private:
  hid_t id_;
};

template <class T>
hid_t type_of() {
  if constexpr (std::is_same_v<T, float>) return H5T_NATIVE_FLOAT;
  if constexpr (std::is_same_v<T, double>) return H5T_NATIVE_DOUBLE;
  if constexpr (std::is_same_v<T, int64_t>) return H5T_NATIVE_INT64;
  if constexpr (std::is_same_v<T, uint64_t>) return H5T_NATIVE_UINT64;
  if constexpr (std::is_same_v<T, uint8_t>) return H5T_NATIVE_UINT8;
}

bool has_signature(const fs::path& path);

/// With a group, all its ranks open the file together through MPI-IO, and make the same calls on its metadata.
Id create_file(const fs::path& path, const Group* group = nullptr);
Id open_file(const fs::path& path, const Group* group = nullptr);
Id update_file(const fs::path& path, const Group* group = nullptr);

/// Contiguous, with its space in the file set aside, and the groups on its path made as needed.
Id create_dataset(hid_t file, const std::string& path, hid_t type, std::span<const hsize_t> shape);
Id open_dataset(hid_t file, const std::string& path);
std::vector<hsize_t> shape_of(hid_t dataset);
/// The paths of all datasets in a file.
std::vector<std::string> list_datasets(hid_t file);

bool has_attribute(hid_t object, const char* name);
void write_attribute(hid_t object, const char* name, hid_t type, const void* value);
void read_attribute(hid_t object, const char* name, hid_t type, void* value);

template <class T>
void write_attribute(hid_t object, const char* name, const T& value) {
  write_attribute(object, name, type_of<T>(), &value);
}
template <class T>
T read_attribute(hid_t object, const char* name) {
  T value{};
  read_attribute(object, name, type_of<T>(), &value);
  return value;
}
template <>
void write_attribute(hid_t object, const char* name, const std::string& value);
template <>
std::string read_attribute(hid_t object, const char* name);

/// The file opens, and is not of the kind that was asked for.
class OtherFormat : public Error {
 public:
  using Error::Error;
};

/// Each of our files names its kind and the version of its layout.
struct Format {
  const char* name;
  int64_t version;

  void stamp(hid_t file) const;
  bool matches(hid_t file) const;
  /// Gives the file's version. Throws an InputError if it is a later one than this program reads.
  int64_t require_readable(hid_t file, const fs::path& path) const;
};

}  // namespace megatrain::hdf5
