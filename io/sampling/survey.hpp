#pragma once

#include <vector>

#include "io/corpus/corpus.hpp"

namespace megatrain {

/// What a corpus's facts lack and a quick look can tell. It is plain data, so one rank can look for all.
struct Survey {
  int64_t longest = -1;  ///< or -1
  int64_t max_id = -1;   ///< or -1; a negative id counts as one of 2^31 or more
  int64_t last_id = -1;  ///< the id that ends each of the first documents, or -1
};

/// Calls `visit` with all of the ids, a block at a time. `Stream` is a Corpus or a TokenStream.
template <class Stream, class Visit>
void read_in_blocks(const Stream& stream, const Visit& visit) {
  std::vector<int32_t> block;
  for (int64_t first = 0; first < stream.tokens(); first += std::ssize(block)) {
    block.resize(std::min<int64_t>(stream.tokens() - first, 1 << 16));
    stream.read(first, block);
    visit(block);
  }
}

/// Reads the ids only if there are at most `most_tokens`, and the index only if that is as quick.
Survey survey(const Corpus& corpus, int64_t most_tokens);

}  // namespace megatrain
