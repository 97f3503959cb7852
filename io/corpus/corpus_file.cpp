#include "io/corpus/corpus_file.hpp"

#include <xxhash.h>

#include <fstream>
#include <numeric>

#include "io/hdf5.hpp"

namespace megatrain {
namespace {

constexpr hdf5::Format corpus_format{"megatrain corpus", 1};
constexpr int64_t bytes_a_write = 1 << 24;

/// Writes a vector in pieces, which `piece(range)` supplies.
template <class T, class Piece>
void write_vector(hid_t file, const char* name, int64_t size, const Piece& piece) {
  const hdf5::Id dataset = hdf5::create_dataset(file, name, hdf5::type_of<T>(), std::array{static_cast<hsize_t>(size)});
  const hdf5::Id space(H5Dget_space(dataset));
  constexpr int64_t step = bytes_a_write / sizeof(T);
  for (int64_t index = 0; index * step < size; ++index) {
    const Range range = Range{0, size}.chunk(index, step);
    const auto first = static_cast<hsize_t>(range.first);
    const auto count = static_cast<hsize_t>(range.count);
    hdf5::check(H5Sselect_hyperslab(space, H5S_SELECT_SET, &first, nullptr, &count, nullptr));
    hdf5::check(H5Dwrite(dataset, hdf5::type_of<T>(), hdf5::Id(H5Screate_simple(1, &count, nullptr)), space,
                         H5P_DEFAULT, piece(range)));
  }
}

void write_vector(hid_t file, const char* name, const std::vector<int64_t>& values) {
  write_vector<int64_t>(file, name, std::ssize(values), [&](Range range) { return values.data() + range.first; });
}

/// The byte at which a contiguous vector of T starts, and its length.
template <class T>
Range locate(hid_t file, const char* name) {
  const hdf5::Id dataset = hdf5::open_dataset(file, name);
  const auto shape = hdf5::shape_of(dataset);
  const haddr_t offset = H5Dget_offset(dataset);
  if (shape.size() != 1 || offset == HADDR_UNDEF || H5Tequal(hdf5::Id(H5Dget_type(dataset)), hdf5::type_of<T>()) <= 0) {
    throw hdf5::Error("/{} is not a contiguous vector of {}-bit integers", name, 8 * sizeof(T));
  }
  return {static_cast<int64_t>(offset), static_cast<int64_t>(shape[0])};
}

}  // namespace

bool is_corpus_file(const fs::path& path) { return corpus_format.matches(hdf5::open_file(path)); }

CorpusHeader read_corpus_header(const fs::path& path) {
  const hdf5::Id file = hdf5::open_file(path);
  const int64_t version = corpus_format.require_readable(file, path);
  const Range tokens = locate<uint8_t>(file, "tokens");
  const Range offsets = locate<int64_t>(file, "offsets");
  const Range order = locate<int64_t>(file, "hash_order");
  if (offsets.count != order.count + 1) throw hdf5::Error("/offsets and /hash_order count different documents");
  return {.layout = {.documents = order.count,
                     .tokens = tokens.count,
                     .longest = hdf5::read_attribute<int64_t>(file, "longest"),
                     .fingerprint = hdf5::read_attribute<uint64_t>(file, "fingerprint"),
                     .tokens_at = tokens.first,
                     .offsets_at = offsets.first,
                     .order_at = order.first},
          .format_version = version,
          .max_id = hdf5::read_attribute<int64_t>(file, "max_id"),
          .tokenizer = hdf5::read_attribute<std::string>(file, "tokenizer"),
          .source = hdf5::read_attribute<std::string>(file, "source"),
          .skipped = hdf5::read_attribute<std::string>(file, "skipped")};
}

CorpusWriter::CorpusWriter(const fs::path& path) : file_(path), spill_(path), spill_output_(spill_.path()) {}

void CorpusWriter::add(std::span<const uint8_t> ids) {
  spill_output_.write({reinterpret_cast<const char*>(ids.data()), ids.size()});
  offsets_.push_back(offsets_.back() + std::ssize(ids));
  hashes_.push_back(XXH3_64bits(ids.data(), ids.size()));
  longest_ = std::max(longest_, std::ssize(ids));
  uint8_t most = max_id_;
  for (const uint8_t id : ids) most = std::max(most, id);
  max_id_ = most;
}

void CorpusWriter::finish(const std::string& tokenizer, const std::string& source, const std::string& skipped) {
  spill_output_.flush();
  std::vector<int64_t> order(hashes_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t document) { return std::pair(hashes_[document], document); });

  hdf5::Id file = hdf5::create_file(file_.path());
  corpus_format.stamp(file);
  hdf5::write_attribute(file, "tokenizer", tokenizer);
  hdf5::write_attribute(file, "source", source);
  hdf5::write_attribute(file, "skipped", skipped);
  hdf5::write_attribute(file, "longest", longest_);
  hdf5::write_attribute(file, "max_id", int64_t{max_id_});
  hdf5::write_attribute<uint64_t>(file, "fingerprint", XXH3_64bits(hashes_.data(), std::span(hashes_).size_bytes()));
  write_vector(file, "offsets", offsets_);
  write_vector(file, "hash_order", order);

  std::ifstream spill(spill_.path(), std::ios::binary);
  spill.exceptions(std::ios::failbit | std::ios::badbit);
  std::vector<char> piece(std::min(bytes_a_write, offsets_.back()));
  write_vector<uint8_t>(file, "tokens", offsets_.back(), [&](Range range) {
    spill.read(piece.data(), range.count);
    return piece.data();
  });
  file.close();
  file_.commit();
}

}  // namespace megatrain
