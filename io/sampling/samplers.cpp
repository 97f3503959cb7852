#include "io/sampling/samplers.hpp"

#include "io/sampling/permutation.hpp"

namespace megatrain {
namespace {

/// Sets `ids` to a part of a document's body, between the document's `leading` and `trailing` tokens.
void read_crop(const TokenStream& stream, int64_t document, int64_t leading, Range part, int64_t trailing,
               std::vector<int32_t>& ids) {
  const int64_t length = stream.document(document).count;
  leading = std::min(leading, length);
  trailing = std::min(trailing, length - leading);
  ids.resize(leading + part.count + trailing);
  stream.read_document(document, 0, std::span(ids).first(leading));
  stream.read_document(document, leading + part.first, std::span(ids).subspan(leading, part.count));
  stream.read_document(document, length - trailing, std::span(ids).last(trailing));
}

}  // namespace

SampleMaker::SampleMaker(TokenStream tokens, const Labeller& objective, const SamplerConfig& settings, RandomKey seed)
    : stream(std::move(tokens)),
      labeller(&objective),
      config(settings),
      order_key(seed.derive("order")),
      crop_key(seed.derive("crop")),
      mask_key(seed.derive("mask")),
      evaluation_key(RandomKey{}.derive("evaluation")) {}

void SampleMaker::finish(int64_t first, const Labeller::MaskKey& key, Sample& sample) const {
  const int64_t inputs = std::ssize(sample.input) - labeller->lookahead();
  sample.segments.clear();
  if (config.isolate_documents && inputs > 0)
    stream.find_segments(first, std::span(sample.input).first(inputs), sample.segments);
  labeller->label(sample, key);
}

DocumentSampler::DocumentSampler(SampleMaker maker, const DocumentSet& documents)
    : maker_(std::move(maker)),
      order_(documents, maker_.config.shuffle, maker_.order_key),
      leading_(maker_.labeller->is_masked() ? maker_.stream.leading() : 0),
      trailing_(maker_.labeller->is_masked() ? maker_.stream.trailing() : 0),
      most_body_(maker_.most_tokens() - leading_ - trailing_) {}

int64_t DocumentSampler::body(int64_t document) const {
  return std::max<int64_t>(maker_.stream.document(document).count - leading_ - trailing_, 0);
}

SampleLengths DocumentSampler::lengths(int64_t number) const {
  const int64_t tokens = std::min(maker_.stream.document(order_.document(number)).count, maker_.most_tokens());
  return {static_cast<int32_t>(maker_.labeller->inputs(tokens))};
}

void DocumentSampler::fill(int64_t number, Sample& sample) const {
  const int64_t document = order_.document(number);
  const int64_t all = body(document);
  const int64_t kept = std::min(all, most_body_);
  sample.number = number;
  make(document, {below(draw(maker_.crop_key, number, 0, 0).v[0], all - kept + 1), kept}, maker_.mask_key, number,
       sample);
}

void DocumentSampler::append_pieces(int64_t index, std::vector<Sample>& samples) const {
  const int64_t document = order_.set().document(index);
  const int64_t lookahead = maker_.labeller->lookahead();
  const Range inputs{0, std::max<int64_t>(body(document) - lookahead, 0)};
  const int64_t pieces = ceil_div(inputs.count, most_body_ - lookahead);
  for (int64_t piece = 0; piece < pieces; ++piece) {
    const Range part = inputs.part(piece, pieces);
    make(document, {part.first, part.count + lookahead}, maker_.evaluation_key, index, samples.emplace_back());
  }
}

void DocumentSampler::make(int64_t document, Range part, RandomKey key, int64_t number, Sample& sample) const {
  read_crop(maker_.stream, document, leading_, part, trailing_, sample.input);
  maker_.finish(maker_.stream.document(document).first + part.first, {key, number, part.first - leading_}, sample);
}

WindowSampler::WindowSampler(SampleMaker maker, Range tokens, bool keep_rest)
    : maker_(std::move(maker)), tokens_(tokens) {
  const int64_t inputs = std::max<int64_t>(tokens.count - maker_.labeller->lookahead(), 0);
  const int64_t length = maker_.config.seq_len;
  size_ = keep_rest || inputs < length ? ceil_div(inputs, length) : inputs / length;
}

int64_t WindowSampler::index_of(int64_t number) const {
  return maker_.config.shuffle ? permute(maker_.order_key, number / size_, number % size_, size_) : number % size_;
}

Range WindowSampler::window(int64_t index) const {
  return tokens_.overlap({tokens_.first + index * maker_.config.seq_len, maker_.most_tokens()});
}

SampleLengths WindowSampler::lengths(int64_t number) const {
  return {static_cast<int32_t>(maker_.labeller->inputs(window(index_of(number)).count))};
}

void WindowSampler::fill(int64_t number, Sample& sample) const {
  sample.number = number;
  make(index_of(number), maker_.mask_key, number, sample);
}

void WindowSampler::append_pieces(int64_t index, std::vector<Sample>& samples) const {
  make(index, maker_.evaluation_key, index, samples.emplace_back());
}

void WindowSampler::make(int64_t index, RandomKey key, int64_t number, Sample& sample) const {
  const Range tokens = window(index);
  sample.input.resize(tokens.count);
  maker_.stream.read(tokens.first, sample.input);
  maker_.finish(tokens.first, {key, number}, sample);
}

PairSampler::PairSampler(SampleMaker maker, const DocumentSet& documents, TokenStream source)
    : maker_(std::move(maker)),
      order_(documents, maker_.config.shuffle, maker_.order_key),
      source_(std::move(source)) {}

SampleLengths PairSampler::lengths(int64_t number) const {
  const int64_t document = order_.document(number);
  const auto length = [&](const TokenStream& side) {
    return static_cast<int32_t>(std::clamp<int64_t>(side.document(document).count, 1, maker_.config.seq_len));
  };
  return {length(maker_.stream), length(source_)};
}

void PairSampler::fill(int64_t number, Sample& sample) const {
  sample.number = number;
  make(order_.document(number), sample);
}

void PairSampler::append_pieces(int64_t index, std::vector<Sample>& samples) const {
  make(order_.set().document(index), samples.emplace_back());
}

/// A cut source keeps its end token. A cut target does not, or the model would learn to stop there.
void PairSampler::make(int64_t document, Sample& sample) const {
  const auto read = [&](const TokenStream& side, int64_t trailing, std::vector<int32_t>& ids) {
    const int64_t kept = std::min(side.document(document).count, maker_.config.seq_len);
    read_crop(side, document, 0, {0, std::max<int64_t>(kept - trailing, 0)}, trailing, ids);
  };
  read(source_, source_.trailing(), sample.source);
  if (sample.source.empty()) sample.source.push_back(0);  // the decoder needs something to attend to
  read(maker_.stream, 0, sample.input);
  maker_.labeller->label(sample, {});
}

}  // namespace megatrain
