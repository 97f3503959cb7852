#include "io/corpus/convert/conversion.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "core/cpu/threads.hpp"
#include "io/corpus/convert/block_encoder.hpp"
#include "io/corpus/parse/text.hpp"

namespace megatrain {
namespace {

/// The blocks of one rank's share of the inputs' bytes, in order.
class ShareReader {
 public:
  ShareReader(const Group& group, std::span<const fs::path> inputs, const Syntax& syntax)
      : inputs_(inputs), syntax_(syntax), starts_(inputs.size() + 1) {
    group.on_root([&] {
      for (size_t i = 0; i < inputs.size(); ++i)
        starts_[i + 1] = starts_[i] + static_cast<int64_t>(fs::file_size(inputs[i]));
    });
    group.broadcast_bytes(std::as_writable_bytes(std::span(starts_)));
    share_ = Range{0, starts_.back()}.part(group.rank(), group.size());
  }

  bool next(FileBlock& block) {
    for (; input_ < inputs_.size(); ++input_, reader_.reset()) {
      const Range part = share_.overlap({starts_[input_], starts_[input_ + 1] - starts_[input_]});
      if (part.count == 0) continue;
      if (!reader_) reader_.emplace(inputs_[input_], syntax_, Range{part.first - starts_[input_], part.count});
      if (!reader_->next(block)) continue;
      done_ = part.first - share_.first + std::min(reader_->done(), part.count);
      return true;
    }
    done_ = share_.count;
    return false;
  }

  /// Of the last block, or of the error.
  size_t input() const { return input_; }
  /// Any thread may ask.
  double fraction_done() const {
    return share_.count == 0 ? 1 : static_cast<double>(done_) / static_cast<double>(share_.count);
  }

 private:
  std::span<const fs::path> inputs_;
  const Syntax& syntax_;
  std::vector<int64_t> starts_;  ///< [inputs + 1], in bytes
  Range share_;
  size_t input_ = 0;
  std::optional<BlockReader> reader_;
  std::atomic<int64_t> done_ = 0;
};

/// Tells the ranks how far the slowest is and which is the first to have failed, without making any wait.
class Bulletin : Immovable {
 public:
  static constexpr int64_t whole = 1 << 20;
  struct News {
    int64_t first_failed, done, finished;  ///< each is the least over the ranks; `done` is a part of `whole`
  };

  explicit Bulletin(const Group& group) : group_(group) {}

  /// Gives what has been agreed since the last call, if anything. A rank that has finished waits for it.
  std::optional<News> exchange(const News& mine) {
    if (request_ == MPI_REQUEST_NULL) {
      news_ = mine;
      check_mpi(MPI_Iallreduce(MPI_IN_PLACE, &news_, 3, MPI_INT64_T, MPI_MIN, group_.handle(), &request_),
                "MPI_Iallreduce");
    }
    int arrived = 1;
    check_mpi(
        mine.finished != 0 ? MPI_Wait(&request_, MPI_STATUS_IGNORE) : MPI_Test(&request_, &arrived, MPI_STATUS_IGNORE),
        "MPI_Iallreduce");
    return arrived != 0 ? std::optional(news_) : std::nullopt;
  }

 private:
  const Group& group_;
  News news_{};
  MPI_Request request_ = MPI_REQUEST_NULL;
};

/// Threads take turns to read a block, encode theirs side by side, and write them in the order of reading.
class Conversion {
 public:
  Conversion(const Group& group, std::span<const fs::path> inputs, const Syntax& syntax, const Tokenizer* tokenizer,
             const fs::path& output)
      : group_(group),
        inputs_(inputs),
        syntax_(syntax),
        tokenizer_(tokenizer),
        type_{tokenizer == nullptr || tokenizer->size() > 65536 ? 4
              : tokenizer->size() > 256                         ? 2
                                                                : 1},
        reader_(group, inputs, syntax),
        writer_(group, output, type_),
        documents_per_input_(inputs.size()),
        bulletin_(group) {}

  CorpusTally run(FunctionRef<void(double)> progress) {
    // Thread 0 is the one that may call MPI.
    parallel_for("convert_corpus", thread_count(), [&](Range threads) {
      work([&] {
        if (threads.first == 0) share_news(false, progress);
      });
    });
    while (!share_news(true, progress)) {
    }
    group_.together([&] {
      if (first_failed_ == group_.rank()) throw_error();
    });

    CorpusTally tally = writer_.tally();
    tally.add_up(group_);
    if (tally.tokens == 0) throw InputError("{}", describe_emptiness(inputs_.front().string(), syntax_.format));
    group_.all_reduce(documents_per_input_);
    writer_.finish({.layout = {.facts = {.origin = syntax_.format,
                                         .documents = tally.documents,
                                         .tokens = tally.tokens,
                                         .longest = tally.longest,
                                         .max_id = tally.max_id}},
                    .tokenizer = group_.is_root() && tokenizer_ != nullptr ? tokenizer_->description() : "",
                    .skipped = describe(tally.skipped, syntax_.format),
                    .documents_per_input = std::move(documents_per_input_)});
    return tally;
  }

 private:
  static std::exception_ptr attempt(FunctionRef<void()> step) {
    try {
      step();
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  void work(FunctionRef<void()> after_block) {
    std::optional<BlockEncoder> encoder;
    FileBlock block;
    DocumentBatch batch;
    while (true) {
      std::unique_lock reading(reading_);
      bool has_block = false;
      std::exception_ptr error = stop_ ? nullptr : attempt([&] { has_block = reader_.next(block); });
      if (error) stop_ = true;
      if (!has_block && !error) return;
      const int64_t turn = blocks_read_++;
      const size_t input = reader_.input();
      reading.unlock();

      batch.clear();
      const auto encode = [&] {
        if (!encoder) encoder.emplace(syntax_, tokenizer_);
        encoder->encode(block, batch.tally.skipped, [&](std::span<const int32_t> ids) { batch.add(ids, type_); });
      };
      if (!error) error = attempt([&] { block.parse(encode); });
      write_in_turn(turn, input, batch, error);
      after_block();
    }
  }

  void write_in_turn(int64_t turn, size_t input, const DocumentBatch& batch, const std::exception_ptr& error) {
    std::unique_lock writing(writing_);
    written_.wait(writing, [&] { return blocks_written_ == turn; });
    if (!error_) {
      error_ = error ? error : attempt([&] { writer_.append(batch); });
      last_input_ = input;
      documents_per_input_[input] += batch.tally.documents;
    }
    if (error_) stop_ = failed_ = true;
    ++blocks_written_;
    written_.notify_all();
  }

  /// Gives whether all ranks have finished. Those before a failure go on, since the input's first error may be theirs.
  bool share_news(bool finished, FunctionRef<void(double)> progress) {
    const auto news =
        bulletin_.exchange({failed_ ? group_.rank() : group_.size(),
                            static_cast<int64_t>(reader_.fraction_done() * Bulletin::whole), finished ? 1 : 0});
    if (!news) return false;
    first_failed_ = news->first_failed;
    if (first_failed_ < group_.rank()) stop_ = true;
    if (group_.is_root()) progress(static_cast<double>(news->done) / Bulletin::whole);
    return news->finished != 0;
  }

  [[noreturn]] void throw_error() const {
    try {
      std::rethrow_exception(error_);
    } catch (const BadRecord& bad) {
      throw_with_place(inputs_[last_input_], syntax_.format, bad);
    }
  }

  const Group& group_;
  std::span<const fs::path> inputs_;
  const Syntax& syntax_;
  const Tokenizer* tokenizer_;
  IdType type_;
  std::atomic<bool> stop_ = false, failed_ = false;

  std::mutex reading_;
  ShareReader reader_;
  int64_t blocks_read_ = 0;

  std::mutex writing_;
  std::condition_variable written_;
  CorpusWriter writer_;
  int64_t blocks_written_ = 0;
  std::vector<int64_t> documents_per_input_;
  std::exception_ptr error_;  ///< this rank's first, in `last_input_`
  size_t last_input_ = 0;

  Bulletin bulletin_;
  int64_t first_failed_ = -1;
};

}  // namespace

Syntax syntax_for(const CorpusFiles& files, const Tokenizer* tokenizer, const TextOptions& text) {
  if (tokenizer == nullptr && is_text(files.format)) {
    throw InputError("{}: is {}, which needs --tokenizer: bytes, or a tokenizer's file or folder.",
                     files.paths.front().string(), name_of(files.format));
  }
  return Syntax::of(files.format, text, tokenizer != nullptr && tokenizer->is_protein());
}

CorpusTally convert_corpus(const Group& group, std::span<const fs::path> inputs, const Syntax& syntax,
                           const Tokenizer* tokenizer, const fs::path& output, FunctionRef<void(double)> progress) {
  return Conversion(group, inputs, syntax, tokenizer, output).run(progress);
}

}  // namespace megatrain
