#include "io/corpus/convert/corpus_writer.hpp"

#include <xxhash.h>

#include "core/cpu/threads.hpp"
#include "io/corpus/convert/hash_order.hpp"
#include "io/hdf5.hpp"

namespace megatrain {
namespace {

constexpr int64_t piece_bytes = 1 << 19;  // stays in a core's cache
constexpr int64_t stretch_bytes = 1 << 24;
constexpr int64_t entry_bytes = sizeof(DocumentBatch::Entry);

/// Gives the greatest id.
template <class T>
int32_t narrow(std::span<const int32_t> ids, std::byte* bytes) {
  T most = 0;
  for (const int32_t id : ids) {
    const auto stored = static_cast<T>(id);
    std::memcpy(bytes, &stored, sizeof stored);
    bytes += sizeof stored;
    most = std::max(most, stored);
  }
  return most;
}

uint64_t hash_range(const Descriptor& file, Range bytes) {
  const Owned<XXH3_state_t*, XXH3_freeState> state(XXH3_createState());
  if (!state || XXH3_64bits_reset(state.get()) != XXH_OK) throw std::bad_alloc();
  std::vector<std::byte> piece;
  for (int64_t index = 0; index * piece_bytes < bytes.count; ++index) {
    const Range part = bytes.chunk(index, piece_bytes);
    piece.resize(part.count);
    file.read(part.first, std::span(piece));
    if (XXH3_64bits_update(state.get(), piece.data(), piece.size()) != XXH_OK) throw Failure("xxHash failed.");
  }
  return XXH3_64bits_digest(state.get());
}

}  // namespace

void CorpusTally::add(const CorpusTally& more) {
  documents += more.documents;
  tokens += more.tokens;
  longest = std::max(longest, more.longest);
  max_id = std::max(max_id, more.max_id);
  skipped.leading_lines += more.skipped.leading_lines;
  skipped.empty_records += more.skipped.empty_records;
  std::ranges::transform(lengths, more.lengths, lengths.begin(), std::plus());
}

void CorpusTally::add_up(const Group& group) {
  for (int64_t* sum : {&documents, &tokens, &skipped.leading_lines, &skipped.empty_records})
    *sum = group.all_reduce(*sum);
  for (int64_t* most : {&longest, &max_id}) *most = group.all_reduce(*most, Reduce::max);
  group.all_reduce(lengths);
}

void DocumentBatch::add(std::span<const int32_t> document, IdType type) {
  const size_t bytes = document.size() * type.bytes;
  ids.resize(ids.size() + bytes);
  std::byte* stored = ids.data() + (ids.size() - bytes);
  const auto store = type.bytes == 1 ? narrow<uint8_t> : type.bytes == 2 ? narrow<uint16_t> : narrow<int32_t>;
  tally.max_id = std::max<int64_t>(tally.max_id, store(document, stored));
  entries.push_back({std::ssize(document), XXH3_64bits(stored, bytes)});
  ++tally.documents;
  tally.tokens += std::ssize(document);
  tally.longest = std::max(tally.longest, std::ssize(document));
  ++tally.lengths.at(std::bit_width(document.size()));
}

void DocumentBatch::clear() {
  ids.clear();
  entries.clear();
  tally = {};
}

CorpusWriter::CorpusWriter(const Group& group, fs::path path, IdType type)
    : group_(group), path_(std::move(path)), type_(type) {
  on_root([&] {
    ids_at_ = begin_corpus_file(pending_.emplace(path_).path(), type_);
    ids_ = std::make_unique<Descriptor>(pending_->path(), Descriptor::Mode::update);
  });
}

void CorpusWriter::on_root(FunctionRef<void()> work) const {
  group_.on_root([&] {
    try {
      work();
    } catch (const hdf5::Error& error) {
      throw Failure("{}: cannot be written: {}.", path_.string(), error.what());
    }
  });
}

void CorpusWriter::append(const DocumentBatch& batch) {
  if (!ids_) ids_ = std::make_unique<Descriptor>(path_, Descriptor::Mode::scratch);
  if (!entries_) entries_ = std::make_unique<Descriptor>(path_, Descriptor::Mode::scratch);
  const Range bytes{tally_.tokens * type_.bytes, std::ssize(batch.ids)};
  ids_->write(ids_at_ + bytes.first, batch.ids);
  if (pending_ && bytes.end() / stretch_bytes > bytes.first / stretch_bytes) ids_->start_sync();
  entries_->write(tally_.documents * entry_bytes, std::as_bytes(std::span(batch.entries)));
  tally_.add(batch.tally);
}

void CorpusWriter::copy_ids(const Descriptor& file, int64_t at) const {
  const Range all_ids{0, tally_.tokens * type_.bytes};
  parallel_for("copy_ids", ceil_div(all_ids.count, stretch_bytes), [&](Range stretches) {
    std::vector<std::byte> ids;
    for (int64_t index = stretches.first; index < stretches.end(); ++index) {
      const Range stretch = all_ids.chunk(index, stretch_bytes);
      for (int64_t piece = 0; piece * piece_bytes < stretch.count; ++piece) {
        const Range part = stretch.chunk(piece, piece_bytes);
        ids.resize(part.count);
        ids_->read(part.first, std::span(ids));
        file.write(at + part.first, ids);
      }
      file.start_sync({at + stretch.first, stretch.count});
      ids_->discard(stretch);
    }
  });
}

/// The hashes go where their order will.
void CorpusWriter::copy_entries(const Descriptor& file, const ShardLayout& layout, int64_t first_document,
                                int64_t first_token) const {
  constexpr int64_t step = piece_bytes / entry_bytes;
  std::vector<DocumentBatch::Entry> entries;
  std::vector<int64_t> ends;
  std::vector<uint64_t> hashes;
  for (int64_t index = 0, end = first_token; index * step < tally_.documents; ++index, ends.clear(), hashes.clear()) {
    const Range part = Range{0, tally_.documents}.chunk(index, step);
    entries.resize(part.count);
    entries_->read(part.first * entry_bytes, std::span(entries));
    for (const auto& [length, hash] : entries) {
      ends.push_back(end += length);
      hashes.push_back(hash);
    }
    file.write(layout.starts_at + 8 * (first_document + part.first + 1), std::as_bytes(std::span(ends)));
    file.write(layout.order_at + 8 * (first_document + part.first), std::as_bytes(std::span(hashes)));
  }
}

void CorpusWriter::finish(CorpusHeader header) {
  ShardLayout& layout = header.layout;
  layout.type = type_;
  layout.ids_at = ids_at_;
  std::string path;
  on_root([&] {
    path = pending_->path();
    surround_corpus_ids(path, header);
    ids_.reset();  // closing it shows other nodes what was written
  });
  group_.broadcast(path);
  group_.broadcast(layout);
  const int64_t first_document = group_.sum_before(tally_.documents), first_token = group_.sum_before(tally_.tokens);
  group_.together([&] {
    if (tally_.documents == 0) return;
    const Descriptor file(path, Descriptor::Mode::update);
    if (ids_) copy_ids(file, layout.ids_at + first_token * type_.bytes);
    copy_entries(file, layout, first_document, first_token);
    ids_.reset();
    entries_.reset();
  });
  on_root([&] {
    write_corpus_fingerprint(path, hash_range(Descriptor(path), {layout.order_at, 8 * layout.facts.documents}));
  });
  replace_hashes_with_order(group_, path, layout.order_at, layout.facts.documents);
  group_.together([&] { Descriptor(path).sync(); });  // each node has its own cache
  on_root([&] { pending_->commit(); });
}

}  // namespace megatrain
