#include "io/sampling/labeller.hpp"

#include "io/sampling/permutation.hpp"

namespace megatrain {

Labeller::Labeller(const ModelConfig& model, const Tokenizer* tokenizer, const SamplerConfig& config)
    : objective_(model.objective), special_(model.special), config_(config) {
  if (!is_masked()) return;
  is_special_.resize(model.vocab);
  for (int32_t id = 0; id < model.vocab; ++id) {
    is_special_[id] = (tokenizer != nullptr && tokenizer->is_special(id)) || id == special_.begin ||
                      id == special_.end || id == special_.pad || id == special_.mask;
    if (!is_special_[id] && (tokenizer == nullptr || id < tokenizer->size())) drawable_.push_back(id);
  }
}

void Labeller::label(Sample& sample, const MaskKey& mask_key) const {
  std::vector<int32_t>& input = sample.input;
  if (std::ssize(input) <= lookahead()) {
    input.resize(1, 0);
    sample.labels.assign(1, no_label);
  } else if (objective_ == Objective::masked) {
    mask(sample, mask_key);
  } else if (objective_ == Objective::seq2seq) {
    sample.labels = input;
    std::shift_right(input.begin(), input.end(), 1);
    input.front() = static_cast<int32_t>(special_.decoder_start);
  } else {
    sample.labels.assign(input.begin() + 1, input.end());
    input.pop_back();
    for (size_t i = 0; i < input.size() && !config_.document_ends; ++i) {
      if (input[i] == special_.end) sample.labels[i] = no_label;
    }
  }
}

/// Of the chosen tokens, 80% become the mask, 10% a random token, and 10% stay.
void Labeller::mask(Sample& sample, const MaskKey& mask_key) const {
  sample.labels.assign(sample.input.size(), no_label);
  for (int64_t i = 0; i < std::ssize(sample.input); ++i) {
    int32_t& token = sample.input[i];
    if (is_special_[token]) continue;
    const auto random = draw(mask_key.key, mask_key.sample, 0, static_cast<uint32_t>(mask_key.position + i));
    if (to_unit(random.v[0]) >= config_.mask_rate) continue;
    sample.labels[i] = token;
    const int64_t tenth = below(random.v[1], 10);
    if (tenth < 8) token = static_cast<int32_t>(special_.mask);
    if (tenth == 8 && !drawable_.empty()) token = drawable_[below(random.v[2], std::ssize(drawable_))];
  }
}

}  // namespace megatrain
