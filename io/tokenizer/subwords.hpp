#pragma once

#include "io/tokenizer/hub_files.hpp"
#include "io/tokenizer/hub_settings.hpp"
#include "io/tokenizer/normalizer.hpp"
#include "io/tokenizer/token_table.hpp"

namespace megatrain {

/// What BPE and WordPiece share: all of a tokenizer.json but its pre-tokenizer, model and decoder.
class Subwords : public Tokenizer {
 public:
  std::string description() const final;
  uint64_t fingerprint() const final;
  void save(const fs::path& folder, const Frame& frame) const final;

 protected:
  Subwords(TokenizerKind kind, std::string_view name, const nlohmann::json& file, const HubSettings& settings);

  /// Finds the added tokens and normalizes the rest.
  class Encoder : public TextEncoder {
   public:
    explicit Encoder(const Subwords& subwords) : subwords_(subwords) {}
    void encode(std::string_view text, std::vector<int32_t>& ids) final;

   private:
    /// `text` is normalized, valid UTF-8 and not empty.
    virtual void encode_plain(std::string_view text, std::vector<int32_t>& ids) = 0;

    const Subwords& subwords_;
    std::string normalized_;
  };

  /// All that the pre-tokenizer and model add to the fingerprint, in one spelling.
  virtual std::string rules() const = 0;
  /// Adds what the model has besides its vocabulary and options.
  virtual void complete(nlohmann::json& /*model*/) const {}

  TokenTable vocabulary_;  ///< the model's own, without the tokens added after it

 private:
  void read_normalizer(const nlohmann::json& step);
  void read_added_tokens(const nlohmann::json& list, const HubSettings& settings);
  /// Gives its id. A token that was added before keeps its flags.
  int32_t add_token(AddedToken token);
  HubFiles files() const;

  int32_t model_tokens_ = 0;
  std::map<std::string, AddedToken> added_;
  bool split_special_;
  Normalizer normalizer_;
  AddedTokenFinder before_normalizer_, after_normalizer_;
  nlohmann::json steps_;   ///< tokenizer.json without its long lists
  nlohmann::json config_;  ///< what tokenizer_config.json passes on
};

/// Each takes the contents of a tokenizer.json.
SharedTokenizer make_bpe(const nlohmann::json& file, const HubSettings& settings);
SharedTokenizer make_wordpiece(const nlohmann::json& file, const HubSettings& settings);

}  // namespace megatrain
