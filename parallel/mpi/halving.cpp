#include "parallel/mpi/halving.hpp"

#include <bit>

namespace megatrain {
namespace {

constexpr int64_t most_term_bytes = 1 << 19;  // still in the cache when they are added
constexpr int tag = 1;                        // an exchange has 0

int rounds_among(int ranks) { return static_cast<int>(std::bit_width(static_cast<unsigned>(ranks - 1))); }

/// How many parts, from its own on, a rank still has a hand in when a reduce-scatter begins `round`.
int held_in(int round, int ranks) { return static_cast<int>(ceil_div(ranks, int64_t{1} << round)); }

/// Takes the next stretch of `whole` off `left`, which may run past the end and on from the start.
Tensor take(const Tensor& whole, Range& left, int64_t most) {
  if (left.count == 0) return {};
  const int64_t first = left.first % whole.size();
  const int64_t count = std::min({left.count, most, whole.size() - first});
  left = {first + count, left.count - count};
  return whole.elements({first, count});
}

}  // namespace

// In each round a rank hands the further half of its parts to the rank that owns the first of them.
void Halving::reduce_scatter(const Tensor& whole, MPI_Datatype type, MPI_Op sum) {
  terms_.resize(std::max<size_t>(terms_.size(), std::min(whole.bytes(), most_term_bytes)));
  const int64_t most = std::min(most_elements_, most_term_bytes / size_of(whole.dtype));
  for (int round = 0; round < rounds_among(group_.size()); ++round) {
    const int kept = held_in(round + 1, group_.size()), moved = held_in(round, group_.size()) - kept;
    for (Range out = elements_of(whole, {kept, moved}), in = elements_of(whole, {0, moved});
         out.count + in.count > 0;) {
      const Tensor sums = take(whole, in, most);
      shift(take(whole, out, most), {terms_.data(), whole.dtype, 1, sums.size()}, type, kept);
      if (sums)
        check_mpi(MPI_Reduce_local(terms_.data(), sums.data, static_cast<int>(sums.size()), type, sum),
                  "MPI_Reduce_local");
    }
  }
}

// The same messages, backwards.
void Halving::all_gather(const Tensor& whole, MPI_Datatype type) const {
  for (int round = rounds_among(group_.size()) - 1; round >= 0; --round) {
    const int kept = held_in(round + 1, group_.size()), moved = held_in(round, group_.size()) - kept;
    for (Range out = elements_of(whole, {0, moved}), in = elements_of(whole, {kept, moved}); out.count + in.count > 0;)
      shift(take(whole, out, most_elements_), take(whole, in, most_elements_), type, -kept);
  }
}

Range Halving::elements_of(const Tensor& whole, Parts parts) const {
  const auto start_of = [&, ranks = group_.size()](int hops) {
    const int part = group_.rank() + hops;
    return part / ranks * whole.size() + Range{0, whole.size()}.part(part % ranks, ranks).first;
  };
  return {start_of(parts.first), start_of(parts.first + parts.count) - start_of(parts.first)};
}

void Halving::shift(const Tensor& sent, const Tensor& received, MPI_Datatype type, int hops) const {
  check_mpi(MPI_Sendrecv(sent.data, static_cast<int>(sent.size()), type, sent ? after(hops) : MPI_PROC_NULL, tag,
                         received.data, static_cast<int>(received.size()), type,
                         received ? after(-hops) : MPI_PROC_NULL, tag, group_.handle(), MPI_STATUS_IGNORE),
            "MPI_Sendrecv");
}

}  // namespace megatrain
