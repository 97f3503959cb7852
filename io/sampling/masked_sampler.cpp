#include "io/sampling/masked_sampler.hpp"

#include "io/sampling/permutation.hpp"

namespace megatrain {
namespace {

/// Uniform on [0, count).
int64_t below(uint32_t bits, int64_t count) {
  return static_cast<int64_t>(uint64_t{bits} * static_cast<uint64_t>(count) >> 32);
}

}  // namespace

MaskedSampler::MaskedSampler(const DocumentSet& documents, const Alphabet& alphabet, const SamplerConfig& config,
                             RandomKey seed)
    : documents_(documents),
      alphabet_(alphabet),
      config_(config),
      order_key_(seed.derive("order")),
      crop_key_(seed.derive("crop")),
      mask_key_(seed.derive("mask")) {
  if (config.shuffle) return;
  kept_before_ = documents.others();
  for (int64_t i = 0; i < std::ssize(kept_before_); ++i) kept_before_[i] -= i;
}

int64_t MaskedSampler::document_of(int64_t number) const {
  const int64_t index = number % size();
  if (config_.shuffle) return documents_.document(permute(order_key_, number / size(), index, size()));
  return index + (std::ranges::upper_bound(kept_before_, index) - kept_before_.begin());
}

SampleLengths MaskedSampler::lengths(int64_t number) const {
  return {static_cast<int32_t>(std::min(documents_.corpus->document(document_of(number)).count + 2, config_.seq_len))};
}

void MaskedSampler::fill(int64_t number, Sample& sample) const {
  const int64_t document = document_of(number);
  const int64_t residues = documents_.corpus->document(document).count;
  const int64_t kept = std::min(residues, config_.most_residues());
  sample.number = number;
  mask(document, {below(draw(crop_key_, number, 0, 0).v[0], residues - kept + 1), kept}, mask_key_, number, sample);
}

void MaskedSampler::append_pieces(int64_t index, std::vector<Sample>& samples) const {
  // Without the seed, so that runs with different seeds are scored on the same targets.
  const RandomKey key = RandomKey{}.derive("evaluation");
  const int64_t document = documents_.document(index);
  const Range all{0, documents_.corpus->document(document).count};
  const int64_t pieces = ceil_div(all.count, config_.most_residues());
  for (int64_t piece = 0; piece < pieces; ++piece)
    mask(document, all.part(piece, pieces), key, index, samples.emplace_back());
}

/// Of the chosen residues, 80% become the mask, 10% a random residue, and 10% stay.
void MaskedSampler::mask(int64_t document, Range residues, RandomKey key, uint64_t stream, Sample& sample) const {
  sample.input.resize(residues.count + 2);
  documents_.corpus->read(documents_.corpus->document(document).first + residues.first,
                          std::span(sample.input).subspan(1, residues.count));
  sample.labels.assign(residues.count + 2, no_label);
  sample.input.front() = alphabet_.begin;
  sample.input.back() = alphabet_.end;
  for (int64_t i = 0; i < residues.count; ++i) {
    int32_t& token = sample.input[i + 1];
    if (token == alphabet_.unknown) continue;
    if (!alphabet_.is_residue(token))
      throw InputError("{}: id {} is not a residue.", documents_.corpus->where(document), token);
    const auto random = draw(key, stream, 0, static_cast<uint32_t>(residues.first + i));
    if (to_unit(random.v[0]) >= config_.mask_rate) continue;
    sample.labels[i + 1] = token;
    const int64_t tenth = below(random.v[1], 10);
    if (tenth < 8) token = alphabet_.mask;
    if (tenth == 8)
      token = static_cast<int32_t>(alphabet_.residues.first + below(random.v[2], alphabet_.residues.count));
  }
}

}  // namespace megatrain
