#include "io/sampling/token_stream.hpp"

namespace megatrain {

TokenStream::TokenStream(const Corpus& corpus, Frame frame, int64_t vocab, int64_t end)
    : corpus_(&corpus),
      frame_(std::move(frame)),
      vocab_(vocab),
      end_(end),
      added_(std::ssize(frame_.before) + std::ssize(frame_.after)),
      trailing_(std::ssize(frame_.after)) {
  const CorpusFormat origin = corpus.facts().origin;
  if (end >= 0 && (origin == CorpusFormat::megatron || origin == CorpusFormat::fairseq)) ++trailing_;
}

Range TokenStream::document(int64_t index) const {
  const Range stored = corpus_->document(index);
  return {stored.first + index * added_, stored.count + added_};
}

int64_t TokenStream::document_at(int64_t offset) const {
  int64_t low = 0;
  for (int64_t high = corpus_->size() - 1; low < high;) {
    const int64_t middle = (low + high) / 2;
    document(middle).end() > offset ? high = middle : low = middle + 1;
  }
  return low;
}

void TokenStream::read_stored(int64_t first, std::span<int32_t> ids) const {
  if (ids.empty()) return;
  corpus_->read(first, ids);
  const auto bad = std::ranges::find_if(ids, [&](int32_t id) { return id < 0 || id >= vocab_; });
  if (bad == ids.end()) return;
  throw InputError(
      "{}: id {} is outside the vocabulary of {} tokens. The corpus is damaged or was made with another tokenizer, or "
      "model.vocab is too small.",
      corpus_->where(corpus_->document_at(first + (bad - ids.begin()))), *bad, vocab_);
}

void TokenStream::read(int64_t first, std::span<int32_t> ids) const {
  if (added_ == 0) return read_stored(first, ids);
  const Range wanted{first, std::ssize(ids)};
  for (int64_t index = document_at(first), at = first; at < wanted.end(); ++index) {
    const Range whole = document(index);
    const Range part = wanted.overlap(whole);
    read_document(index, part.first - whole.first, ids.subspan(part.first - first, part.count));
    at = part.end();
  }
}

void TokenStream::read_document(int64_t index, int64_t first, std::span<int32_t> ids) const {
  const Range stored = corpus_->document(index);
  const Range body{leading(), stored.count};
  const Range wanted{first, std::ssize(ids)};
  const Range part = wanted.overlap(body);
  read_stored(stored.first + part.first - body.first, ids.subspan(part.first - first, part.count));
  for (int64_t at = first; at < std::min(body.first, wanted.end()); ++at) ids[at - first] = frame_.before[at];
  for (int64_t at = std::max(body.end(), first); at < wanted.end(); ++at)
    ids[at - first] = frame_.after[at - body.end()];
}

void TokenStream::find_segments(int64_t first, std::span<const int32_t> ids, std::vector<int32_t>& lengths) const {
  lengths.clear();
  const Range all{first, std::ssize(ids)};
  const CorpusFormat origin = corpus_->facts().origin;
  if (origin == CorpusFormat::llmc || origin == CorpusFormat::tfrecord) {  // only their delimiters tell
    for (int64_t i = 0; i < all.count; ++i) {
      if (i == 0 || (origin == CorpusFormat::llmc ? ids[i] == corpus_->facts().delimiter : ids[i - 1] == end_))
        lengths.push_back(0);
      ++lengths.back();
    }
    return;
  }
  for (int64_t index = document_at(first), at = first; at < all.end(); ++index) {
    const int64_t end = std::min(document(index).end(), all.end());
    if (end <= at) continue;
    lengths.push_back(static_cast<int32_t>(end - at));
    at = end;
  }
}

}  // namespace megatrain
