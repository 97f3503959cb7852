#include "core/model/micro_batch.hpp"

#include <cmath>
#include <numeric>

namespace megatrain {
namespace {

const std::vector<int32_t>& ids_of(const Sample& sample, Side side) {
  return side == Side::source ? sample.source : sample.input;
}

int first_position(const Sample& sample, Side side) { return side == Side::input ? sample.first_position : 0; }

/// Calls `body` with the length of each of the sample's segments.
void for_each_part(const Sample& sample, Side side, FunctionRef<void(int32_t)> body) {
  if (side == Side::input && !sample.segments.empty()) {
    std::ranges::for_each(sample.segments, body);
  } else if (!ids_of(sample, side).empty()) {
    body(static_cast<int32_t>(ids_of(sample, side).size()));
  }
}

/// ESM's token dropout keeps a sequence's total embedding at what it is when 15% x 80% of the tokens are masks.
float embedding_scale(const ModelConfig& model, std::span<const int32_t> ids) {
  const float scale = model.scale_embedding ? std::sqrt(static_cast<float>(model.hidden)) : 1.0F;
  if (!model.token_dropout) return scale;
  const auto masks = static_cast<float>(std::ranges::count(ids, model.special.mask));
  return scale * 0.88F / (1.0F - masks / static_cast<float>(ids.size()));
}

int64_t rows_a_rank(int64_t tokens, int tensor_size) { return round_rows(ceil_div(tokens, tensor_size)); }

/// A step of decoding has a row a sequence, and its time grows with each. So few rows get no filler.
bool is_short_decoding_step(std::span<const Sample* const> samples) {
  return !samples.empty() && samples.size() <= 32 && samples.front()->first_position > 0;
}

/// Source and input are each rounded up, so together they can have more rows than either alone.
int64_t most_on_one_side(const ModelConfig& model, int64_t most_tokens, int tensor_size) {
  return model.objective == Objective::seq2seq ? most_tokens + most_tokens / 16 + 32 * int64_t{tensor_size}
                                               : most_tokens;
}

}  // namespace

std::vector<Sample> largest_samples(const ModelConfig& model, int64_t most_tokens, int tensor_size) {
  const std::vector<int32_t> many(most_on_one_side(model, most_tokens, tensor_size));
  if (model.objective != Objective::seq2seq) return {{.input = many, .labels = many}};
  return {{.input = many, .labels = many, .source = {0}}, {.input = {0}, .labels = {0}, .source = many}};
}

StagedBatch::StagedBatch(Backend& backend, const ModelConfig& model, int64_t most_tokens, int tensor_rank,
                         int tensor_size)
    : model_(&model), tensor_rank_(tensor_rank), tensor_size_(tensor_size) {
  constexpr int64_t words = 20;  // in all arrays, for each row
  constexpr int64_t arrays = 32;
  const int64_t rows = (rows_a_rank(most_on_one_side(model, most_tokens, tensor_size), tensor_size) + 16) * tensor_size;
  memory_ = Buffer(backend, DType::byte, 1, words * rows * size_of(DType::int32) + arrays * Arena::alignment,
                   Memory::staging);
  arena_ = Arena(memory_->data, memory_->bytes());
}

template <class T>
std::span<T> StagedBatch::add(Tensor& field, DType dtype, int64_t count) {
  field = arena_.take(dtype, 1, count);
  return {field.as<T>(), static_cast<size_t>(count)};
}

SharedRows StagedBatch::add_rows(int64_t own_count) {
  SharedRows rows;
  add<int64_t>(rows.all.samples, DType::int64, own_count * tensor_size_);
  add<int32_t>(rows.all.positions, DType::int32, own_count * tensor_size_);
  const Range own{tensor_rank_ * own_count, own_count};
  rows.own = {rows.all.samples.elements(own), rows.all.positions.elements(own)};
  return rows;
}

void StagedBatch::pack(std::span<const Sample* const> samples) {
  arena_.rewind();
  pack_tokens(samples, Side::input);
  pack_targets(samples);
  if (model_->objective != Objective::seq2seq) return;
  pack_tokens(samples, Side::source);
  cross_segments_ = input_segments_;
  for (size_t i = 0; i < source_segments_.size(); ++i) cross_segments_[i].keys = source_segments_[i].rows;
  batch_.cross_segments = cross_segments_;
}

void StagedBatch::pack_segments(std::span<const Sample* const> samples, Side side) {
  std::vector<Segment>& list = segments(side);
  list.clear();
  int64_t row = 0;
  for (const Sample* sample : samples) {
    int position = first_position(*sample, side);
    for_each_part(*sample, side, [&](int32_t length) {
      list.push_back({{row, length}, {row, length}, sample->number, position});
      row += length;
      position += length;
    });
  }
  const auto starts = add<int32_t>(tokens(side).segment_starts, DType::int32, std::ssize(list) + 1);
  starts[0] = 0;
  for (size_t i = 0; i < list.size(); ++i) starts[i + 1] = static_cast<int32_t>(list[i].rows.end());
  tokens(side).segments = list;
}

void StagedBatch::pack_tokens(std::span<const Sample* const> samples, Side side) {
  pack_segments(samples, side);
  PackedTokens& packed = tokens(side);
  const int64_t used = packed.segments.empty() ? 0 : packed.segments.back().rows.end();
  packed.rows = add_rows(used > 0 && is_short_decoding_step(samples) ? ceil_div(used, tensor_size_)
                                                                     : rows_a_rank(used, tensor_size_));
  const int64_t count = packed.rows.all.count();
  const auto ids = add<int32_t>(packed.ids, DType::int32, count);
  const auto positions = add<int32_t>(packed.positions, DType::int32, count);
  const auto scales = add<float>(packed.scales, DType::fp32, count);
  std::ranges::fill(ids, -1);
  std::ranges::fill(positions, 0);

  auto next = ids.begin();
  for (const Sample* sample : samples) {
    auto position = positions.begin() + (next - ids.begin());
    next = std::ranges::copy(ids_of(*sample, side), next).out;
    for_each_part(*sample, side, [&](int32_t length) {
      std::iota(position, position + length, first_position(*sample, side));
      position += length;
    });
  }
  for (const Segment& segment : packed.segments) {
    const float scale = embedding_scale(*model_, ids.subspan(segment.rows.first, segment.rows.count));
    for (int32_t i = 0; i < segment.rows.count; ++i) {
      const int64_t row = segment.rows.first + i;
      scales[row] = model_->token_dropout && ids[row] == model_->special.mask ? 0.0F : scale;
      packed.rows.all.positions.as<int32_t>()[row] = i + segment.first_position;
      packed.rows.all.samples.as<int64_t>()[row] = segment.sample;
    }
  }

  const int64_t vocab = side == Side::source && model_->source_vocab > 0 ? model_->source_vocab : model_->vocab;
  packed.by_id = group_rows(ids, Range{0, vocab}.part(tensor_rank_, tensor_size_), model_->padding_row());
  const Range own = Range{0, count}.part(tensor_rank_, tensor_size_).overlap({0, used});
  if (model_->positions == Positions::learned)
    packed.by_position = group_rows(positions.subspan(own.first, own.count), {0, model_->context}, -1);
}

void StagedBatch::pack_targets(std::span<const Sample* const> samples) {
  const RowCoordinates& tokens = batch_.input.rows.all;
  const int64_t rows = batch_.input.rows.own.count();
  labels_.clear();
  for (const Sample* sample : samples) labels_.insert(labels_.end(), sample->labels.begin(), sample->labels.end());
  labels_.resize(tokens.count(), no_label);
  int64_t most = 0;  // tensor ranks exchange equal parts
  for (int rank = 0; rank < tensor_size_; ++rank)
    most = std::max(most, rows - std::ranges::count(std::span(labels_).subspan(rank * rows, rows), no_label));

  const int64_t targets = std::min(round_rows(most), rows);
  batch_.targets = add_rows(targets);
  const auto labels = add<int32_t>(batch_.labels, DType::int32, targets * tensor_size_);
  const auto target_rows = add<int32_t>(batch_.target_rows, DType::int32, targets);
  const auto target_of_row = add<int32_t>(batch_.target_of_row, DType::int32, rows);
  std::ranges::fill(labels, no_label);
  std::ranges::fill(target_rows, -1);
  std::ranges::fill(target_of_row, -1);
  for (int rank = 0; rank < tensor_size_; ++rank) {
    for (int32_t row = 0, target = 0; row < rows; ++row) {
      const int64_t from = rank * rows + row;
      if (labels_[from] == no_label) continue;
      const int64_t to = rank * targets + target;
      labels[to] = labels_[from];
      batch_.targets.all.positions.as<int32_t>()[to] = tokens.positions.as<int32_t>()[from];
      batch_.targets.all.samples.as<int64_t>()[to] = tokens.samples.as<int64_t>()[from];
      if (rank == tensor_rank_) {
        target_rows[target] = row;
        target_of_row[row] = target;
      }
      ++target;
    }
  }
}

/// Of the rows whose key is wanted, with the keys counted from the start of that range.
RowGroups StagedBatch::group_rows(std::span<const int32_t> keys, Range wanted, int64_t unwanted) {
  RowGroups groups;
  sorted_.clear();
  for (int32_t row = 0; row < std::ssize(keys); ++row) {
    if (keys[row] >= wanted.first && keys[row] < wanted.end() && keys[row] != unwanted)
      sorted_.emplace_back(static_cast<int32_t>(keys[row] - wanted.first), row);
  }
  std::ranges::sort(sorted_);
  const auto rows = add<int32_t>(groups.rows, DType::int32, std::ssize(sorted_));
  const auto group_keys = add<int32_t>(groups.keys, DType::int32, std::ssize(sorted_));
  const auto starts = add<int32_t>(groups.starts, DType::int32, std::ssize(sorted_) + 1);
  int64_t count = 0;
  for (int32_t i = 0; i < std::ssize(sorted_); ++i) {
    rows[i] = sorted_[i].second;
    if (i > 0 && sorted_[i].first == sorted_[i - 1].first) continue;
    group_keys[count] = sorted_[i].first;
    starts[count++] = i;
  }
  starts[count] = static_cast<int32_t>(sorted_.size());
  groups.keys = groups.keys.elements({0, count});
  return groups;
}

MicroBatch StagedBatch::upload(Stream& stream, Arena& arena) const {
  const Tensor copy = arena.take_like(*memory_);
  stream.copy(memory_->data, copy.data, arena_.used());
  const auto move = [&](std::initializer_list<Tensor*> tensors) {
    for (Tensor* tensor : tensors) {
      if (*tensor) tensor->data = copy.elements({tensor->as<std::byte>() - memory_->as<std::byte>(), 0}).data;
    }
  };
  MicroBatch batch = batch_;
  move({&batch.labels, &batch.target_rows, &batch.target_of_row});
  for (SharedRows* rows : {&batch.source.rows, &batch.input.rows, &batch.targets})
    move({&rows->all.samples, &rows->all.positions, &rows->own.samples, &rows->own.positions});
  for (PackedTokens* side : {&batch.source, &batch.input}) {
    move({&side->segment_starts, &side->ids, &side->positions, &side->scales});
    for (RowGroups* groups : {&side->by_id, &side->by_position}) move({&groups->keys, &groups->starts, &groups->rows});
  }
  return batch;
}

}  // namespace megatrain
