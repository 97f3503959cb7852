#include "parallel/sharded_parameters.hpp"

#include "core/kernels/layer_kernels.hpp"

namespace megatrain {
namespace {

using Sharing = ShardedParameters::Sharing;

Sharing lay_out(ParameterTable& table, std::optional<Sharing> sharing, Communicator& alone) {
  table.lay_out(sharing ? sharing->links.shards.size() : 1);
  if (sharing) return std::move(*sharing);
  return {{alone, alone, alone, alone, alone}, std::vector(table.buckets().size(), true)};
}

Kept kept_if(bool wanted, Kept kept) { return wanted ? kept : Kept::nothing; }

/// How a kind of value is kept, if ZeRO shares it out from stage `first`.
Kept kept_from(int first, int zero, const Links& links) {
  return zero >= first && links.shards.size() > 1 ? Kept::passing : Kept::whole;
}

}  // namespace

ShardedParameters::ShardedParameters(Backend& backend, ParameterTable& table, const Options& options,
                                     std::optional<Sharing> sharing)
    : backend_(backend),
      sharing_(lay_out(table, std::move(sharing), alone_)),
      weights_(make_store(table, options.precision, kept_from(3, options.zero, sharing_.links))),
      gradients_(make_store(table, DType::fp32, kept_if(options.training, kept_from(2, options.zero, sharing_.links)))),
      masters_(
          make_store(table, DType::fp32, kept_if(options.training && options.precision != DType::fp32, Kept::part))),
      gathers_(backend, weights_, sharing_.links.shards, static_cast<int>(table.buckets().size())),
      sums_(backend, table.buckets(), gradients_, sharing_.links) {
  table.bind([&](int bucket) { return std::pair{weights_.whole(bucket), gradients_.whole(bucket)}; });
  for (const Slice& slice : table.slices()) add_shard(slice, table.buckets()[slice.bucket]);
}

BucketStore ShardedParameters::make_store(const ParameterTable& table, DType dtype, Kept usual) const {
  std::vector<Kept> kept(table.buckets().size());
  for (size_t i = 0; i < kept.size(); ++i)
    kept[i] = kept_if(sharing_.held[i], usual == Kept::passing && table.buckets()[i].tied ? Kept::whole : usual);
  return {backend_, dtype, table.buckets(), kept, {sharing_.links.shards.rank(), sharing_.links.shards.size()}};
}

void ShardedParameters::add_shard(const Slice& slice, const Bucket& bucket) {
  const Links& links = sharing_.links;
  const Range all{slice.offset, slice.region.size()};
  const Range own =
      Range{0, sharing_.held[slice.bucket] ? bucket.size : 0}.part(links.shards.rank(), links.shards.size());
  const Range elements = all.overlap(own);
  const auto within = [](const Tensor& memory, Range range) {
    return memory.elements(Range{0, memory.size()}.overlap(range));
  };
  const auto part_of = [&](const BucketStore& store) {
    return within(store.own(slice.bucket), {elements.first - own.first, elements.count});
  };

  Shard shard{.slice = &slice,
              .elements = {elements.first - all.first, elements.count},
              .master = part_of(masters_.kept(slice.bucket) == Kept::nothing ? weights_ : masters_),
              .weight = part_of(weights_),
              .gradient = part_of(gradients_)};
  const auto copied_over = [&](int rank, int ranks) {
    shard.copy = shard.copy * ranks + rank;
    shard.copies *= ranks;
  };
  copied_over(links.replicas.rank(), links.replicas.size());
  if (slice.parameter.split == Split::none) copied_over(links.tensor.rank(), links.tensor.size());
  if (bucket.tied) copied_over(links.tied.rank(), sharing_.tied_copies);
  shards_.push_back(shard);
  slice_gradients_.push_back(gradients_.kept(slice.bucket) == Kept::whole ? gradients_.whole(slice.bucket).elements(all)
                                                                          : Tensor{});
}

std::vector<StateTensor> ShardedParameters::state() const {
  std::vector<StateTensor> tensors;
  for (const Shard& shard : shards_) tensors.push_back({"model/" + shard.slice->parameter.name, &shard, shard.master});
  return tensors;
}

void ShardedParameters::initialize(RandomKey key) {
  for (const Shard& shard : shards_) {
    const Parameter& parameter = shard.slice->parameter;
    int64_t done = 0;
    for (const Rectangle& box : shard.slice->region.cover(shard.elements)) {
      launch(backend_,
             Initialize{.output = shard.master.elements({done, box.size()}).reshaped(box.rows.count, box.cols.count),
                        .first_row = box.rows.first,
                        .first_column = box.cols.first,
                        .distribution = parameter.initial,
                        .key = key.derive(parameter.name)});
      done += box.size();
    }
  }
}

void ShardedParameters::adopt_masters() {
  for (const Shard& shard : shards_) {
    if (shard.master && shard.master.data != shard.weight.data) launch(backend_, Convert{shard.master, shard.weight});
  }
  publish();
  settle();
}

void ShardedParameters::finish_reduction() {
  sums_.finish_step();
  settle();  // a fetch in vain still reads the shard
}

void ShardedParameters::acquire(int bucket) {
  gathers_.acquire(bucket);
  sharing_.links.poll();
}

void ShardedParameters::open_gradients(int bucket) {
  sums_.open(bucket);
  sharing_.links.poll();
}

// Only as many copies write as have a worthwhile piece, and the name decides which.
Range saved_elements(const Shard& shard) {
  constexpr int64_t least_piece = 1 << 14;
  const int64_t writers = std::clamp<int64_t>(shard.elements.count / least_piece, 1, shard.copies);
  const auto shift = static_cast<int64_t>(RandomKey{}.derive(shard.slice->parameter.name).bits % shard.copies);
  const int64_t writer = (shard.copy + shift) % shard.copies;
  return writer < writers ? shard.elements.part(writer, writers) : Range{shard.elements.first, 0};
}

}  // namespace megatrain
