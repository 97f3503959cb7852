#include "io/corpus/corpus_file.hpp"

#include <array>

#include "io/hdf5.hpp"

namespace megatrain {
namespace {

constexpr hdf5::Format corpus_format{"megatrain corpus", 2};

/// A contiguous vector of integers.
struct Vector {
  int64_t at = 0, size = 0;
  IdType type;
};

Vector locate(hid_t file, const char* name, int64_t file_bytes) {
  const hdf5::Id dataset = hdf5::open_dataset(file, name);
  const hdf5::Id type(H5Dget_type(dataset));
  const auto shape = hdf5::shape_of(dataset);
  const haddr_t at = H5Dget_offset(dataset);
  const size_t bytes = H5Tget_size(type);
  if (shape.size() != 1 || at == HADDR_UNDEF || H5Tget_class(type) != H5T_INTEGER || bytes > 8 ||
      !std::has_single_bit(bytes) || (bytes > 1 && H5Tget_order(type) != H5T_ORDER_LE)) {
    throw hdf5::Error("/{} is not a vector of integers, without chunks or compression", name);
  }
  if (at > static_cast<haddr_t>(file_bytes) || shape[0] > (file_bytes - at) / bytes)
    throw hdf5::Error("/{} is cut", name);
  return {static_cast<int64_t>(at),
          static_cast<int64_t>(shape[0]),
          {static_cast<int64_t>(bytes), H5Tget_sign(type) == H5T_SGN_2}};
}

template <class T>
T attribute_or(hid_t file, const char* name, const T& otherwise) {
  return hdf5::has_attribute(file, name) ? hdf5::read_attribute<T>(file, name) : otherwise;
}

CorpusFormat origin_of(hid_t file, int64_t version) {
  const auto name = attribute_or<std::string>(file, "origin", version == 1 ? "fasta" : "");
  for (const CorpusFormat format :
       {CorpusFormat::fasta, CorpusFormat::text, CorpusFormat::json_lines, CorpusFormat::tfrecord}) {
    if (name == name_of(format)) return format;
  }
  if (!name.empty()) throw hdf5::Error("its origin is not fasta, text, jsonl or tfrecord");
  return CorpusFormat::prepared;
}

CorpusHeader read_header(const fs::path& path) {
  const hdf5::Id file = hdf5::open_file(path);
  const int64_t version = corpus_format.require_readable(file, path);
  const MappedFile mapped(path);
  const std::string_view bytes = mapped.bytes();
  const auto table = [&](const char* name, bool optional) {
    if (optional && hdf5::check(H5Lexists(file, name, H5P_DEFAULT)) == 0) return Vector{-1, 0, {}};
    const Vector vector = locate(file, name, mapped.size());
    if (vector.type.bytes != 8) throw hdf5::Error("/{} is not of 64-bit integers", name);
    return vector;
  };
  const Vector tokens = locate(file, "tokens", mapped.size());
  const Vector offsets = table("offsets", false), order = table("hash_order", true);
  const Vector inputs = table("documents_per_input", true);
  const int64_t documents = offsets.size - 1;
  if (order.at >= 0 && order.size != documents) throw hdf5::Error("/offsets and /hash_order count different documents");
  if (documents < 1 || value_at<int64_t>(bytes, offsets.at) != 0 ||
      value_at<int64_t>(bytes, offsets.at + 8 * documents) != tokens.size) {
    throw hdf5::Error("/offsets does not run from 0 to the {} ids of /tokens", tokens.size);
  }
  const uint64_t fingerprint = hdf5::has_attribute(file, "fingerprint")
                                   ? hdf5::read_attribute<uint64_t>(file, "fingerprint")
                                   : hash_samples(bytes.substr(tokens.at, tokens.size * tokens.type.bytes),
                                                  hash_samples(bytes.substr(offsets.at, 8 * offsets.size), 0));
  CorpusHeader header{.layout = {.facts = {.origin = origin_of(file, version),
                                           .documents = documents,
                                           .tokens = tokens.size,
                                           .longest = attribute_or<int64_t>(file, "longest", -1),
                                           .max_id = attribute_or<int64_t>(file, "max_id", -1),
                                           .fingerprint = fingerprint,
                                           .has_hash_order = order.at >= 0},
                                 .type = tokens.type,
                                 .ids_at = tokens.at,
                                 .sequences = documents,
                                 .starts_at = offsets.at,
                                 .order_at = order.at,
                                 .ids_bytes = mapped.size()},
                      .format_version = version,
                      .tokenizer = attribute_or<std::string>(file, "tokenizer", ""),
                      .skipped = attribute_or<std::string>(file, "skipped", "")};
  for (int64_t input = 0; input < inputs.size; ++input)
    header.documents_per_input.push_back(value_at<int64_t>(bytes, inputs.at + 8 * input));
  return header;
}

hdf5::Id create_vector(hid_t file, const char* name, hid_t type, int64_t size) {
  return hdf5::create_dataset(file, name, type, std::array{static_cast<hsize_t>(size)});
}

/// The ids come first, so that their place depends on nothing else.
void create_corpus_file(const fs::path& path, CorpusHeader& header) {
  ShardLayout& layout = header.layout;
  const CorpusFacts& facts = layout.facts;
  hdf5::Id file = hdf5::create_file(path);
  const auto reserve = [&](const char* name, hid_t type, int64_t size) {
    return hdf5::check(static_cast<int64_t>(H5Dget_offset(create_vector(file, name, type, size))));
  };
  const int64_t bytes = layout.type.bytes;
  layout.ids_at = reserve("tokens",
                          bytes == 1   ? H5T_NATIVE_UINT8
                          : bytes == 2 ? H5T_NATIVE_UINT16
                                       : H5T_NATIVE_INT32,
                          facts.tokens);
  corpus_format.stamp(file);
  hdf5::write_attribute(file, "origin", std::string(name_of(facts.origin)));
  hdf5::write_attribute(file, "tokenizer", header.tokenizer);
  hdf5::write_attribute(file, "skipped", header.skipped);
  hdf5::write_attribute(file, "longest", facts.longest);
  hdf5::write_attribute(file, "max_id", facts.max_id);
  hdf5::check(
      H5Dwrite(create_vector(file, "documents_per_input", H5T_NATIVE_INT64, std::ssize(header.documents_per_input)),
               H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, header.documents_per_input.data()));
  layout.starts_at = reserve("offsets", H5T_NATIVE_INT64, facts.documents + 1);
  layout.order_at = reserve("hash_order", H5T_NATIVE_INT64, facts.documents);
  file.close();
}

}  // namespace

bool is_corpus_file(const fs::path& path) {
  try {
    return corpus_format.matches(hdf5::open_file(path));
  } catch (const hdf5::Error& error) {
    throw InputError("{}: the file is damaged: {}.", path.string(), error.what());
  }
}

CorpusHeader read_corpus_header(const fs::path& path) {
  try {
    return read_header(path);
  } catch (const hdf5::Error& error) {
    throw InputError("{}: cannot be read as a corpus: {}.", path.string(), error.what());
  }
}

int64_t begin_corpus_file(const fs::path& path, IdType type) {
  CorpusHeader least{.layout = {.facts = {.documents = 1, .tokens = 1}, .type = type}, .documents_per_input = {1}};
  create_corpus_file(path, least);
  return least.layout.ids_at;
}

// HDF5 empties any file that it creates, so it writes to another, whose vectors are holes.
void surround_corpus_ids(const fs::path& path, CorpusHeader& header) {
  const ShardLayout& layout = header.layout;
  const int64_t ids_at = layout.ids_at;
  const PendingFile other(path);
  create_corpus_file(other.path(), header);
  if (layout.ids_at != ids_at) throw hdf5::Error("HDF5 put /tokens at byte {}, and then at {}", ids_at, layout.ids_at);
  const Descriptor from(other.path()), to(path, Descriptor::Mode::update);
  fs::resize_file(path, from.size());
  std::array<Range, 4> holes{{{ids_at, layout.facts.tokens * layout.type.bytes},
                              {layout.starts_at + 8, 8 * layout.facts.documents},
                              {layout.order_at, 8 * layout.facts.documents},
                              {from.size(), 0}}};
  std::ranges::sort(holes, {}, &Range::first);
  int64_t at = 0;
  for (const Range hole : holes) {
    std::vector<std::byte> bytes(hole.first - at);
    from.read(at, std::span(bytes));
    to.write(std::exchange(at, hole.end()), bytes);
  }
}

void write_corpus_fingerprint(const fs::path& path, uint64_t fingerprint) {
  hdf5::Id file = hdf5::update_file(path);
  hdf5::write_attribute(file, "fingerprint", fingerprint);
  file.close();
}

}  // namespace megatrain
