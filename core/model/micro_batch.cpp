#include "core/model/micro_batch.hpp"

namespace megatrain {
namespace {

/// ESM's token dropout keeps a sequence's total embedding at what it is when 15% x 80% of the tokens are masks.
float token_dropout_scale(const Sample& sample, int64_t mask_id) {
  const auto masks = static_cast<float>(std::ranges::count(sample.input, mask_id));
  return 0.88F / (1.0F - masks / static_cast<float>(sample.input.size()));
}

int64_t rows_a_rank(int64_t tokens, int tensor_size) { return round_rows(ceil_div(tokens, tensor_size)); }

}  // namespace

StagedBatch::StagedBatch(Backend& backend, const ModelConfig& model, int64_t most_tokens, int tensor_rank,
                         int tensor_size)
    : model_(&model), tensor_rank_(tensor_rank), tensor_size_(tensor_size) {
  constexpr int64_t words = 18;  // in all arrays, for each row
  const int64_t rows = rows_a_rank(most_tokens, tensor_size) * tensor_size;
  memory_ = Buffer(backend, DType::byte, 1, words * (rows * size_of(DType::int32) + Arena::alignment), Memory::staging);
  arena_ = Arena(memory_->data, memory_->bytes());
}

template <class T>
std::span<T> StagedBatch::add(Tensor& field, DType dtype, int64_t count) {
  field = arena_.take(dtype, 1, count);
  return {field.as<T>(), static_cast<size_t>(count)};
}

void StagedBatch::pack(std::span<const Sample* const> samples) {
  arena_.rewind();
  segments_.clear();
  const auto starts = add<int32_t>(batch_.segment_starts, DType::int32, std::ssize(samples) + 1);
  starts[0] = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    const Range rows{starts[i], std::ssize(samples[i]->input)};
    segments_.push_back({rows, rows, samples[i]->number});
    starts[i + 1] = static_cast<int32_t>(segments_.back().rows.end());
  }
  batch_.segments = segments_;
  const int64_t rows = rows_a_rank(starts.back(), tensor_size_);
  pack_tokens(samples, rows);
  pack_targets(rows);
}

void StagedBatch::pack_tokens(std::span<const Sample* const> samples, int64_t rows) {
  const int64_t all_rows = rows * tensor_size_;
  const auto ids = add<int32_t>(batch_.ids, DType::int32, all_rows);
  const auto scales = add<float>(batch_.scales, DType::fp32, all_rows);
  const auto positions = add<int32_t>(batch_.all_positions, DType::int32, all_rows);
  const auto numbers = add<int64_t>(batch_.tokens.samples, DType::int64, all_rows);
  std::ranges::fill(ids, -1);
  std::ranges::fill(positions, 0);
  labels_.assign(all_rows, no_label);

  int64_t row = 0;
  for (const Sample* sample : samples) {
    const float scale = model_->token_dropout ? token_dropout_scale(*sample, model_->special.mask) : 1.0F;
    for (int32_t position = 0; position < std::ssize(sample->input); ++position, ++row) {
      ids[row] = sample->input[position];
      scales[row] = model_->token_dropout && ids[row] == model_->special.mask ? 0.0F : scale;
      positions[row] = position;
      numbers[row] = sample->number;
      labels_[row] = sample->labels[position];
    }
  }

  const Range own{tensor_rank_ * rows, rows};
  batch_.ids = batch_.ids.elements(own);
  batch_.scales = batch_.scales.elements(own);
  batch_.tokens = {batch_.tokens.samples.elements(own), batch_.all_positions.elements(own)};
  const Range real = own.overlap({0, row});
  batch_.by_id = group_rows(ids.subspan(real.first, real.count));
  if (model_->positions == Positions::learned)
    batch_.by_position = group_rows(positions.subspan(real.first, real.count));
}

void StagedBatch::pack_targets(int64_t rows) {
  const auto labels_of = [&](int rank) { return std::span(labels_).subspan(rank * rows, rows); };
  int64_t most = 0;  // tensor ranks exchange equal parts
  for (int rank = 0; rank < tensor_size_; ++rank)
    most = std::max(most, rows - std::ranges::count(labels_of(rank), no_label));

  const int64_t targets = round_rows(most);
  const auto labels = add<int32_t>(batch_.labels, DType::int32, targets);
  const auto target_rows = add<int32_t>(batch_.target_rows, DType::int32, targets);
  const auto target_of_row = add<int32_t>(batch_.target_of_row, DType::int32, rows);
  const auto positions = add<int32_t>(batch_.targets.positions, DType::int32, targets);
  const auto numbers = add<int64_t>(batch_.targets.samples, DType::int64, targets);
  std::ranges::fill(labels, no_label);
  std::ranges::fill(target_rows, -1);

  int32_t target = 0;
  for (int32_t row = 0; row < rows; ++row) {
    const int32_t label = labels_of(tensor_rank_)[row];
    target_of_row[row] = label == no_label ? -1 : target;
    if (label == no_label) continue;
    labels[target] = label;
    target_rows[target] = row;
    positions[target] = batch_.tokens.positions.as<int32_t>()[row];
    numbers[target++] = batch_.tokens.samples.as<int64_t>()[row];
  }
}

/// A counting sort.
RowGroups StagedBatch::group_rows(std::span<const int32_t> keys) {
  counts_.assign(keys.empty() ? 0 : std::ranges::max(keys) + 1, 0);
  for (const int32_t key : keys) ++counts_[key];
  const int64_t count = std::ssize(counts_) - std::ranges::count(counts_, 0);

  RowGroups groups;
  const auto group_keys = add<int32_t>(groups.keys, DType::int32, count);
  const auto starts = add<int32_t>(groups.starts, DType::int32, count + 1);
  const auto rows = add<int32_t>(groups.rows, DType::int32, std::ssize(keys));
  starts[0] = 0;
  for (int32_t key = 0, group = 0; group < count; ++key) {
    if (counts_[key] == 0) continue;
    group_keys[group] = key;
    starts[group + 1] = starts[group] + counts_[key];
    counts_[key] = starts[group++];  // from here on, where the key's next row goes
  }
  for (int32_t row = 0; row < std::ssize(keys); ++row) rows[counts_[keys[row]]++] = row;
  return groups;
}

MicroBatch StagedBatch::upload(Stream& stream, Arena& arena) const {
  const Tensor copy = arena.take_like(*memory_);
  stream.copy(memory_->data, copy.data, arena_.used());
  MicroBatch batch = batch_;
  for (Tensor* tensor :
       {&batch.segment_starts, &batch.all_positions, &batch.tokens.samples, &batch.tokens.positions, &batch.ids,
        &batch.scales, &batch.by_id.keys, &batch.by_id.starts, &batch.by_id.rows, &batch.by_position.keys,
        &batch.by_position.starts, &batch.by_position.rows, &batch.targets.samples, &batch.targets.positions,
        &batch.labels, &batch.target_rows, &batch.target_of_row}) {
    if (*tensor) tensor->data = copy.elements({tensor->as<std::byte>() - memory_->as<std::byte>(), 0}).data;
  }
  return batch;
}

}  // namespace megatrain
