#include "io/sampling/source.hpp"

#include "io/sampling/samplers.hpp"

namespace megatrain {

Source::Source(Kind kind, TokenStream stream, std::optional<TokenStream> encoder)
    : kind_(kind),
      stream_(std::move(stream)),
      encoder_(std::move(encoder)),
      range_{0, kind == Kind::windows ? stream_.tokens() : stream_.corpus().size()} {}

Source Source::hold_out(int64_t count) {
  Source held = *this;
  int64_t cut = range_.end() - std::min(count, range_.count);
  if (kind_ != Kind::windows) {
    cut = documents().hold_out(count).places.first;
  } else if (count > 0) {  // a document is cut in two only where taking it whole would double what is held out
    const int64_t start = stream_.document(stream_.document_at(cut)).first;
    if (start > range_.first && cut - start <= count) cut = start;
  }
  held.range_ = {cut, range_.end() - cut};
  range_.count = cut - range_.first;
  return held;
}

Source::Count Source::count_longer_than(int64_t tokens, int64_t most_looks) const {
  constexpr int64_t runs = 64, run_length = 64;
  const auto all_fit = [&](const TokenStream& side) {
    const int64_t longest = side.corpus().facts().longest;
    return longest >= 0 && longest + side.added() <= tokens;
  };
  if (kind_ == Kind::windows || (all_fit(stream_) && (!encoder_ || all_fit(*encoder_)))) return {};
  const DocumentSet set = documents();
  const auto count_in = [&](Range part) {
    int64_t count = 0;
    for (int64_t index = part.first; index < part.end(); ++index) {
      const int64_t document = set.document(index);
      if (stream_.document(document).count > tokens || (encoder_ && encoder_->document(document).count > tokens))
        ++count;
    }
    return count;
  };
  const Range all{0, set.size()};
  if (all.count <= std::max(most_looks, runs * run_length)) return {count_in(all)};
  int64_t count = 0;
  for (int64_t run = 0; run < runs; ++run) count += count_in({all.part(run, runs).first, run_length});
  return {count * all.count / (runs * run_length), true};
}

std::string Source::fingerprint() const {
  return fmt::format("{}{} of {}{:016x}", units(), kind_ == Kind::windows ? " tokens" : "",
                     encoder_ ? fmt::format("{:016x} to ", encoder_->corpus().facts().fingerprint) : "",
                     stream_.corpus().facts().fingerprint);
}

std::unique_ptr<Sampler> Source::sampler(const Labeller& labeller, SamplerConfig config,
                                         std::optional<RandomKey> seed) const {
  config.shuffle |= !seed;  // the file's order takes memory, and evaluation has no use for it
  config.isolate_documents &= kind_ != Kind::documents;
  const SampleMaker maker(stream_, labeller, config, seed.value_or(RandomKey{}));
  if (kind_ == Kind::windows) return std::make_unique<WindowSampler>(maker, range_, !seed);
  if (encoder_) return std::make_unique<PairSampler>(maker, documents(), *encoder_);
  return std::make_unique<DocumentSampler>(maker, documents());
}

}  // namespace megatrain
