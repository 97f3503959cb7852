#include "io/hdf5.hpp"

#include <array>
#include <fstream>

namespace megatrain::hdf5 {
namespace {

Id file_access(const Group* group) {
  check(H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr));  // errors are reported by `check`
  Id access(H5Pcreate(H5P_FILE_ACCESS));
  // From 1.8's layout on, all metadata has checksums.
  check(H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18));
  // A file is never changed once it has its name, and many parallel file systems cannot lock.
  check(H5Pset_file_locking(access, false, true));
  if (group != nullptr) {
    check(H5Pset_fapl_mpio(access, group->handle(), MPI_INFO_NULL));
    check(H5Pset_all_coll_metadata_ops(access, true));
    check(H5Pset_coll_metadata_write(access, true));
  }
  return access;
}

/// ROMIO takes whatever comes before a colon for the name of a file system, so MPI gets such a file by another name.
Id open_by_name(const fs::path& path, const Group* group, FunctionRef<hid_t(const char*, hid_t access)> open) {
  const Id access = file_access(group);
  if (group == nullptr || path.string().find(':') == std::string::npos) return Id(open(path.c_str(), access));
  const Descriptor file(path);
  return Id(open(fmt::format("/proc/self/fd/{}", file.number()).c_str(), access));
}

struct Cause {
  std::string reason = "an HDF5 call failed";
  bool is_the_systems = false;
};

/// HDF5 puts what the system said among the time, the descriptor and the buffer's address.
Cause cause_of(const H5E_error2_t& error) {
  constexpr std::string_view lead = "error message = '";
  const std::string_view text = error.desc;
  const size_t at = text.rfind(lead);
  if (at == std::string_view::npos) return {error.desc, error.min_num == H5E_MPI || error.min_num == H5E_MPIERRSTR};
  const std::string_view rest = text.substr(at + lead.size());
  return {std::string(rest.substr(0, rest.find('\''))), true};
}

Id text_type(size_t bytes) {
  Id type(H5Tcopy(H5T_C_S1));
  check(H5Tset_size(type, bytes));
  check(H5Tset_cset(type, H5T_CSET_UTF8));
  return type;
}

}  // namespace

int64_t check(int64_t status) {
  if (status >= 0) return status;
  Cause cause;
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* kept) {
    if (depth == 0 && error->desc != nullptr) *static_cast<Cause*>(kept) = cause_of(*error);
    return herr_t{0};
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
  if (cause.is_the_systems) throw SystemError("{}", cause.reason);
  throw Error("{}", cause.reason);
}

bool has_signature(const fs::path& path) {
  std::array<char, 8> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return std::string_view(start.data(), start.size()) == "\x89HDF\r\n\x1a\n";
}

Id create_file(const fs::path& path, const Group* group) {
  const Id creation(H5Pcreate(H5P_FILE_CREATE));
  check(H5Pset_obj_track_times(creation, false));  // so that equal contents are equal files
  if (group != nullptr) group->on_root([&] { const OutputFile empty(path); });
  return open_by_name(path, group,
                      [&](const char* name, hid_t access) { return H5Fcreate(name, H5F_ACC_TRUNC, creation, access); });
}

Id update_file(const fs::path& path, const Group* group) {
  return open_by_name(path, group, [&](const char* name, hid_t access) { return H5Fopen(name, H5F_ACC_RDWR, access); });
}

Id open_file(const fs::path& path, const Group* group) {
  return open_by_name(path, group,
                      [&](const char* name, hid_t access) { return H5Fopen(name, H5F_ACC_RDONLY, access); });
}

Id create_dataset(hid_t file, const std::string& path, hid_t type, std::span<const hsize_t> shape) {
  const Id links(H5Pcreate(H5P_LINK_CREATE));
  check(H5Pset_create_intermediate_group(links, 1));
  const Id layout(H5Pcreate(H5P_DATASET_CREATE));
  check(H5Pset_alloc_time(layout, H5D_ALLOC_TIME_EARLY));
  check(H5Pset_fill_time(layout, H5D_FILL_TIME_NEVER));
  check(H5Pset_obj_track_times(layout, false));
  const Id space(H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr));
  return Id(H5Dcreate2(file, path.c_str(), type, space, links, layout, H5P_DEFAULT));
}

Id open_dataset(hid_t file, const std::string& path) { return Id(H5Dopen2(file, path.c_str(), H5P_DEFAULT)); }

std::vector<hsize_t> shape_of(hid_t dataset) {
  const Id space(H5Dget_space(dataset));
  std::vector<hsize_t> shape(check(H5Sget_simple_extent_ndims(space)));
  check(H5Sget_simple_extent_dims(space, shape.data(), nullptr));
  return shape;
}

std::vector<std::string> list_datasets(hid_t file) {
  std::vector<std::string> paths;
  const auto collect = [](hid_t, const char* path, const H5L_info_t*, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(path);
    return herr_t{0};
  };
  check(H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, collect, &paths));
  std::erase_if(paths, [&](const std::string& path) {
    return H5Iget_type(Id(H5Oopen(file, path.c_str(), H5P_DEFAULT))) != H5I_DATASET;
  });
  return paths;
}

bool has_attribute(hid_t object, const char* name) { return check(H5Aexists(object, name)) > 0; }

void write_attribute(hid_t object, const char* name, hid_t type, const void* value) {
  check(H5Awrite(Id(H5Acreate2(object, name, type, Id(H5Screate(H5S_SCALAR)), H5P_DEFAULT, H5P_DEFAULT)), type, value));
}

void read_attribute(hid_t object, const char* name, hid_t type, void* value) {
  const Id attribute(H5Aopen(object, name, H5P_DEFAULT));
  if (H5Sget_simple_extent_npoints(Id(H5Aget_space(attribute))) != 1)
    throw Error("attribute {} is not one value", name);
  check(H5Aread(attribute, type, value));
}

// Strings have a fixed length, as parallel HDF5 cannot write the other kind.
template <>
void write_attribute(hid_t object, const char* name, const std::string& value) {
  write_attribute(object, name, text_type(value.size() + 1), value.c_str());
}

template <>
std::string read_attribute(hid_t object, const char* name) {
  const Id type(H5Aget_type(Id(H5Aopen(object, name, H5P_DEFAULT))));
  if (H5Tget_class(type) != H5T_STRING) throw Error("attribute {} is not a string", name);
  if (check(H5Tis_variable_str(type)) > 0) {  // as h5py writes them
    char* read = nullptr;
    read_attribute(object, name, type, static_cast<void*>(&read));
    const Owned<char*, H5free_memory> owned(read);
    return read == nullptr ? "" : read;
  }
  std::vector<char> text(H5Tget_size(type) + 1);
  read_attribute(object, name, type, text.data());
  return text.data();
}

void Format::stamp(hid_t file) const {
  write_attribute(file, "format", std::string(name));
  write_attribute(file, "format_version", version);
}

bool Format::matches(hid_t file) const {
  return has_attribute(file, "format") && read_attribute<std::string>(file, "format") == name;
}

int64_t Format::require_readable(hid_t file, const fs::path& path) const {
  if (!matches(file)) throw OtherFormat("it is not a {}", name);
  const auto found = read_attribute<int64_t>(file, "format_version");
  if (found > version) {
    throw InputError("{}: has format version {}, and this program reads up to {}. Use a newer megatrain.",
                     path.string(), found, version);
  }
  return found;
}

}  // namespace megatrain::hdf5
