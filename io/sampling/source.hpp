#pragma once

#include <memory>
#include <optional>

#include "io/sampling/document_set.hpp"
#include "io/sampling/labeller.hpp"
#include "io/sampling/sampler.hpp"
#include "io/sampling/token_stream.hpp"

namespace megatrain {

/// One corpus's part in a split, or one pair's.
class Source {
 public:
  enum class Kind : uint8_t {
    documents,
    records,  ///< documents that were cut from a stream, and may hold the ends of texts
    windows,
    pairs
  };

  struct Count {
    int64_t value = 0;
    bool is_estimate = false;
  };

  /// All of the corpus. Only pairs have an `encoder` side.
  Source(Kind kind, TokenStream stream, std::optional<TokenStream> encoder = {});

  Kind kind() const { return kind_; }
  const TokenStream& stream() const { return stream_; }
  const std::optional<TokenStream>& encoder() const { return encoder_; }
  /// Its tokens, for windows, and otherwise its documents.
  int64_t units() const { return range_.count; }

  /// Removes about `count` units from its end, and gives those.
  Source hold_out(int64_t count);
  /// Its documents with more than `tokens`, on either side. Beyond `most_looks` documents, it is estimated from a few.
  Count count_longer_than(int64_t tokens, int64_t most_looks) const;
  std::string fingerprint() const;

  /// Without a seed it is for evaluation, which also takes the short window at a stream's end. The sampler keeps a
  /// reference to `labeller`.
  std::unique_ptr<Sampler> sampler(const Labeller& labeller, SamplerConfig config, std::optional<RandomKey> seed) const;

 private:
  /// Pairs go by their source, so that all translations of a sentence land on one side.
  DocumentSet documents() const { return {&(encoder_ ? *encoder_ : stream_).corpus(), range_}; }

  Kind kind_;
  TokenStream stream_;
  std::optional<TokenStream> encoder_;
  Range range_;
};

}  // namespace megatrain
