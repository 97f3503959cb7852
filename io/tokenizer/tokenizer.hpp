#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/model/model_config.hpp"
#include "io/files.hpp"

namespace megatrain {

class Group;

enum class TokenizerKind : uint8_t { alphabet, bytes, bpe, wordpiece, dictionary };

/// Text that cannot be encoded. The message has no place in it: the caller puts the file and line before it.
class InvalidText : public InputError {
 public:
  using InputError::InputError;
};

/// The ids around one sequence.
struct Frame {
  std::vector<int32_t> before, after;
  bool operator==(const Frame&) const = default;
};

/// Encodes for one thread, and may remember words. Its tokenizer must outlive it.
class TextEncoder {
 public:
  virtual ~TextEncoder() = default;
  /// Appends to `ids`, without a frame. Throws InvalidText.
  virtual void encode(std::string_view text, std::vector<int32_t>& ids) = 0;
};

/// Text to ids and back. It never changes, so threads share it.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  TokenizerKind kind() const { return kind_; }
  /// "esm", "protbert", "bytes", "bpe", "wordpiece" or "dictionary".
  const std::string& name() const { return name_; }
  /// For messages: "the esm alphabet", "a byte-level BPE of 50,257 tokens".
  std::string title() const;
  /// An alphabet, or a dictionary of single residues. Either encodes a protein with or without spaces.
  bool is_protein() const { return protein_; }

  int32_t size() const { return static_cast<int32_t>(tokens_.size()); }
  /// As the vocabulary spells it.
  const std::string& token(int32_t id) const { return tokens_.at(id); }
  /// `decoder_start` is the model's business, and is -1.
  const SpecialIds& special() const { return special_; }
  int32_t unknown_id() const { return unknown_; }  ///< or -1
  /// Those with a role, the unknown id, and fillers such as `<null_1>`. False outside the vocabulary.
  bool is_special(int32_t id) const { return id >= 0 && id < std::ssize(is_special_) && is_special_[id] != 0; }
  /// What Transformers adds. Bytes have none. A dictionary has `</s>`, and `<s>` too if it has `<mask>`.
  const Frame& frame() const { return frame_; }

  virtual std::unique_ptr<TextEncoder> encoder() const = 0;
  /// With an encoder of its own, which is slow for many texts.
  std::vector<int32_t> encode(std::string_view text) const;
  /// Valid UTF-8. Ids outside the vocabulary are left out.
  std::string decode(std::span<const int32_t> ids) const;

  /// Self-contained JSON, which corpora and checkpoints carry.
  virtual std::string description() const = 0;
  /// Equal for tokenizers that give the same ids, whatever their files, roles and frames, and whether or not a
  /// dictionary has `<mask>`. It reads the whole vocabulary.
  virtual uint64_t fingerprint() const;
  /// Writes the files from which AutoTokenizer gives the same ids, within `frame`. An alphabet keeps its own frame.
  virtual void save(const fs::path& folder, const Frame& frame) const = 0;

 protected:
  Tokenizer(TokenizerKind kind, std::string_view name) : kind_(kind), name_(name) {}
  /// Appends a token, and gives its id.
  int32_t add(std::string token, bool special);
  /// All of `ids` are in the vocabulary.
  virtual std::string join(std::span<const int32_t> ids) const = 0;

  std::vector<std::string> tokens_;
  std::vector<uint8_t> is_special_;
  SpecialIds special_;
  int32_t unknown_ = -1;
  Frame frame_;
  bool protein_ = false;

 private:
  TokenizerKind kind_;
  std::string name_;
};

using SharedTokenizer = std::shared_ptr<const Tokenizer>;

/// What `data.tokenizer` says.
struct TokenizerSource {
  std::string name{};        ///< esm, protbert or bytes; a file or folder; or the vocabulary that goes with `merges`
  std::string merges{};      ///< a file, or empty
  bool append_mask = false;  ///< to a fairseq dictionary, as RoBERTa does. Other kinds stay as they are.

  bool empty() const { return name.empty(); }
  /// Otherwise `name` is a path.
  bool is_built_in() const { return merges.empty() && (name == "esm" || name == "protbert" || name == "bytes"); }
  bool operator==(const TokenizerSource&) const = default;
};

/// On this rank alone. What is damaged or not supported is an InputError that names the file.
SharedTokenizer read_tokenizer(const TokenizerSource& source);
/// Rank 0 reads, and all get the result or the error.
SharedTokenizer load_tokenizer(const Group& group, const TokenizerSource& source);
/// Whether it holds a tokenizer's files, supported or not.
bool has_tokenizer(const fs::path& folder);
/// The inverse of `description`. Errors name `origin`, the file that carried it.
SharedTokenizer tokenizer_from_description(std::string_view description, std::string_view origin);

/// A model's tokenizers. A corpus of ids may come with none.
struct TokenizerPair {
  SharedTokenizer target{};
  SharedTokenizer source{};  ///< seq2seq with separate dictionaries only

  const SharedTokenizer& for_source() const { return source ? source : target; }
  /// Without a source it is the target's own, and without either it is empty.
  std::string description() const;
  static TokenizerPair from_description(std::string_view description, std::string_view origin);
};

}  // namespace megatrain
