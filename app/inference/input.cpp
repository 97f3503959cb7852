#include "app/inference/input.hpp"

#include <deque>

#include "app/inference/share.hpp"
#include "app/output/progress.hpp"
#include "io/corpus/convert/block_reader.hpp"
#include "io/corpus/open_corpus.hpp"
#include "io/corpus/parse/text.hpp"
#include "io/corpus/text_records.hpp"

namespace megatrain {
namespace {

/// Beyond this many ranks a round stops growing, and so does what each rank holds.
constexpr int most_shares = 128;

/// The texts of a file, one at each call, to go beside those of another.
class AlignedTexts {
 public:
  AlignedTexts(const fs::path& path, const TextOptions& options, bool proteins)
      : path_(path), syntax_(Syntax::of(recognise(path), options, proteins)), reader_(path, syntax_) {}

  std::optional<std::string> next() {
    try {
      for (FileBlock block; ahead_.empty() && reader_.next(block);) {
        Skipped skipped;
        block.parse([&] {
          parse_text(block.bytes, block.offset == 0, syntax_, skipped,
                     [&](const Record& record) { ahead_.emplace_back(record.text); });
        });
      }
    } catch (const BadRecord& bad) {
      throw_with_place(path_, syntax_.format, bad);
    }
    if (ahead_.empty()) return std::nullopt;
    std::string text = std::move(ahead_.front());
    ahead_.pop_front();
    return text;
  }

 private:
  fs::path path_;
  Syntax syntax_;
  BlockReader reader_;
  std::deque<std::string> ahead_;
};

/// Documents of ids may come with the tokens that the model puts around a text.
void remove_frame(const Frame& frame, std::vector<int32_t>& ids) {
  if (ids.size() >= frame.after.size() && std::ranges::equal(std::span(ids).last(frame.after.size()), frame.after))
    ids.resize(ids.size() - frame.after.size());
  if (ids.size() >= frame.before.size() && std::ranges::equal(std::span(ids).first(frame.before.size()), frame.before))
    ids.erase(ids.begin(), ids.begin() + std::ssize(frame.before));
}

}  // namespace

Input::Input(const InferenceJob& job, const InputOptions& options, Reading reading)
    : job_(job),
      reading_(std::move(reading)),
      text_options_(options.reading.text(reading_.keeps_blanks || reading_.pairs)),
      input_(open(job.input, reading_.prompt ? std::nullopt : std::optional(options.path))) {
  if (!reading_.pairs) return;
  if (input_.corpus && !reading_.targets)
    throw InputError("{}: holds only the sources. Give their targets with --targets.", options.path);
  target_ = open(job.target, reading_.targets);
  if (!reading_.targets) target_.path = input_.path;
}

Input::File Input::open(const Vocabulary& table, const std::optional<std::string>& name) const {
  File file{&table, name.value_or("--prompt")};
  if (name) {
    const std::span names(&file.path, 1);
    CorpusFiles files;
    job_.world.together([&] { files = find_corpus(names); });
    if (!is_converted(files.format)) {
      file.corpus = open_corpus(job_.world, names, {.tokenizer = table.tokenizer}, [](double) {});
      return file;
    }
    if (!is_text(files.format) || files.paths.size() > 1)
      throw InputError("{}: must first be made into one corpus file, with megatrain prepare.", *name);
    file.path = files.paths.front();
  }
  if (!table.tokenizer) throw InputError("{}", job_.without_tokenizer);
  file.encoder = table.tokenizer->encoder();
  return file;
}

std::string Input::where(const File& file, const InputRecord& record) const {
  if (file.corpus) return file.corpus->where(record.line - 1);
  return reading_.prompt ? file.path.string() : fmt::format("{}:{}", file.path.string(), record.line);
}

void Input::encode(const File& file, const InputRecord& record, std::string_view text,
                   std::vector<int32_t>& ids) const {
  ids.clear();
  if (file.corpus) {
    const Range document = file.corpus->document(record.line - 1);
    ids.resize(document.count);
    file.corpus->read(document.first, ids);
    if (!file.corpus->facts().is_bare()) remove_frame(file.table->frame, ids);
  } else {
    try {
      file.encoder->encode(text, ids);
    } catch (const InvalidText& error) {
      throw InputError("{}: {}", where(file, record), error.what());
    }
  }
  for (const int32_t id : ids) {
    if (id >= 0 && id < file.table->rows) continue;
    throw InputError("{}: has token id {}, and the model has ids 0 to {}. Use the tokenizer that it was trained with.",
                     where(file, record), id, file.table->rows - 1);
  }
}

void Input::encode(InputRecord& record) const {
  encode(input_, record, record.text, record.ids);
  if (reading_.pairs) encode(target_, record, record.target_text, record.target_ids);
}

void Input::read_inputs(FunctionRef<void(InputRecord&)> take) {
  const auto give = [&](InputRecord record) { take(record); };
  if (reading_.prompt) {
    give({.line = 1, .size = std::ssize(*reading_.prompt) + 1, .text = *reading_.prompt});
  } else if (input_.corpus) {
    for (int64_t i = 0; i < input_.corpus->size(); ++i)
      give({.line = i + 1, .size = input_.corpus->document(i).count, .name = std::to_string(i + 1)});
  } else {
    const bool proteins = job_.input.tokenizer->is_protein() && !(reading_.pairs && !reading_.targets);
    skipped_ = read_text_records(input_.path, text_options_, proteins, [&](const TextRecord& record) {
      give({.line = record.line,
            .size = std::ssize(record.text),
            .name = std::string(record.name),
            .text = std::string(record.text)});
    });
  }
}

void Input::read_pairs(FunctionRef<void(InputRecord&)> take) {
  std::optional<AlignedTexts> lines;
  if (reading_.targets && !target_.corpus)
    lines.emplace(target_.path, text_options_, job_.target.tokenizer->is_protein());
  int64_t count = 0;
  const auto unequal = [&](std::string_view which) {
    return InputError("{}: has {} targets than {} has sources. Each source needs one, in the same place.",
                      target_.path.string(), which, input_.path.string());
  };
  read_inputs([&](InputRecord& record) {
    ++count;
    if (target_.corpus) {
      if (count > target_.corpus->size() && record.size > 0) throw unequal("fewer");
      if (count <= target_.corpus->size()) record.size += target_.corpus->document(count - 1).count;
    } else if (lines) {
      const auto line = lines->next();
      if (!line && record.size > 0) throw unequal("fewer");
      record.target_text = line.value_or("");
      record.size += std::ssize(record.target_text);
    } else if (record.size > 0) {
      if (std::ranges::count(record.text, '\t') != 1) {
        throw InputError(
            "{}: a seq2seq model scores pairs. Write a source, one tab and a target on each line, or give "
            "the targets with --targets.",
            where(record));
      }
      record.target_text = record.text.substr(record.text.find('\t') + 1);
      record.text.resize(record.text.find('\t'));
    }
    if (record.size > 0) take(record);
  });
  if (target_.corpus && count < target_.corpus->size()) throw unequal("more");
  while (const auto line = lines ? lines->next() : std::nullopt) {
    if (!line->empty()) throw unequal("more");
  }
}

void Input::read_rounds(FunctionRef<void(std::span<InputRecord>, std::span<InputRecord>)> visit) {
  const int64_t shares = std::min(job_.world.size(), most_shares);
  std::vector<InputRecord> records;
  int64_t bytes = 0, number = 0;
  const auto finish_round = [&] {
    const int64_t least_cost = ceil_div(reading_.bytes, 16 * reading_.records);
    const auto own =
        own_share(job_.world, std::span(records), [&](const InputRecord& record) { return record.size + least_cost; });
    job_.world.together([&] {
      for (InputRecord& record : own) encode(record);
    });
    visit(records, own);
    records.clear();
    bytes = 0;
  };
  const auto take = [&](InputRecord& record) {
    for (int64_t repeat = 0; repeat < reading_.repeats; ++repeat) {
      record.number = record.size > 0 ? number++ : number;
      records.push_back(record);
      bytes += record.size + std::ssize(record.name);
      if (bytes >= shares * reading_.bytes || std::ssize(records) >= shares * reading_.records) finish_round();
    }
  };
  reading_.pairs ? read_pairs(take) : read_inputs(take);
  if (!records.empty()) finish_round();
  if (number == 0) throw InputError("{}: holds no sequences.", input_.path.string());
}

void Input::survey(FunctionRef<void(const InputRecord&)> check) {
  const Stopwatch watch;
  int64_t reports = 0;
  read_rounds([&](std::span<InputRecord> all, std::span<InputRecord> own) {
    job_.world.together([&] {
      for (const InputRecord& record : own) check(record);
    });
    records_ += std::ssize(all);
    for (const InputRecord& record : own) own_tokens_ += std::ssize(record.ids) + std::ssize(record.target_ids);
    if (watch.seconds() > 10.0 * static_cast<double>(reports + 1)) {
      job_.log.say("Checked {} so far.", counted(records_, "sequence"));
      ++reports;
    }
  });
  if (!skipped_.empty()) job_.log.say("Note: {}: skipped {}.", input_.path.string(), skipped_);
}

void Input::for_each_round(std::string_view verb, FunctionRef<void(const Round&)> visit) {
  const Stopwatch watch;
  ProgressBar bar(job_.log);
  const std::string total = counted(records_, "sequence");
  const auto changed = [&] { return InputError("{}: changed while it was being read.", input_.path.string()); };
  int64_t done = 0;
  read_rounds([&](std::span<InputRecord> all, std::span<InputRecord> own) {
    if (done + std::ssize(all) > records_) throw changed();
    const auto progress = [&](double part) {
      if (!bar.is_due()) return;
      const double share =
          (static_cast<double>(done) + part * static_cast<double>(all.size())) / static_cast<double>(records_);
      bar.show(share, share, fmt::format("{} {:.0f}% of {}", verb, 100 * share, total));
    };
    visit({all, own, progress});
    done += std::ssize(all);
  });
  if (done < records_) throw changed();
  job_.log.say("{} {} in {}.", verb, total, format_duration(watch.seconds()));
}

}  // namespace megatrain
