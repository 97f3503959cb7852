#pragma once

#include "app/inference/inference_job.hpp"
#include "io/corpus/corpus.hpp"
#include "io/corpus/text_options.hpp"

namespace megatrain {

/// A sequence of the input. Its ids have no frame, and are there once it has been encoded.
struct InputRecord {
  int64_t number = 0;  ///< among those that are not blank
  int64_t line = 0;    ///< or document, from 1
  int64_t size = 0;    ///< in bytes of text, or in ids
  std::string name{};
  std::string text{}, target_text{};
  std::vector<int32_t> ids{}, target_ids{};
};

/// Consecutive records, few enough to hold at once. Every rank has the text of them all.
struct Round {
  std::span<InputRecord> all;
  std::span<InputRecord> own;          ///< this rank's share, encoded
  FunctionRef<void(double)> progress;  ///< takes the part of the round that is done
};

struct Reading {
  int64_t bytes = 1 << 20, records = 4096;  ///< the most that a rank gets in a round
  bool keeps_blanks = false;                ///< blank lines are records of size 0
  int64_t repeats = 1;                      ///< how often each record comes

  bool pairs = false;  ///< each record has a target: in `targets`, or else after a tab
  std::optional<std::string> targets{};
  std::optional<std::string> prompt{};  ///< the one record, in place of a file
};

/// A file of FASTA, text, JSON lines or ids. Every rank reads it as a stream, twice, and makes each call here together.
class Input {
 public:
  Input(const InferenceJob& job, const InputOptions& options, Reading reading);

  /// Goes through all of it, so that what is wrong with it shows before any result does. `check` gets each record on
  /// one rank, and may throw.
  void survey(FunctionRef<void(const InputRecord&)> check);
  int64_t records() const { return records_; }
  /// Of this rank's shares, without their frames.
  int64_t own_tokens() const { return own_tokens_; }
  /// `verb` is for the progress, as in "Scored".
  void for_each_round(std::string_view verb, FunctionRef<void(const Round&)> visit);

  void encode(InputRecord& record) const;
  /// "file:line", for messages.
  std::string where(const InputRecord& record) const { return where(input_, record); }

 private:
  struct File {
    const Vocabulary* table = nullptr;
    fs::path path{};
    std::unique_ptr<Corpus> corpus{};  ///< if it holds ids
    std::unique_ptr<TextEncoder> encoder{};
  };

  File open(const Vocabulary& table, const std::optional<std::string>& name) const;
  std::string where(const File& file, const InputRecord& record) const;
  void encode(const File& file, const InputRecord& record, std::string_view text, std::vector<int32_t>& ids) const;
  void read_inputs(FunctionRef<void(InputRecord&)> take);
  void read_pairs(FunctionRef<void(InputRecord&)> take);
  void read_rounds(FunctionRef<void(std::span<InputRecord> all, std::span<InputRecord> own)> visit);

  const InferenceJob& job_;
  Reading reading_;
  TextOptions text_options_;
  File input_, target_;
  int64_t records_ = 0, own_tokens_ = 0;
  std::string skipped_;
};

}  // namespace megatrain
