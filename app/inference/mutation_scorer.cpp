#include "app/inference/mutation_scorer.hpp"

#include <map>

#include "app/inference/escapes.hpp"
#include "app/inference/passes.hpp"

namespace megatrain {

MutationScorer::MutationScorer(const InferenceJob& job, const std::optional<std::string>& file)
    : job_(job), file_(file.value_or("")) {
  const SharedTokenizer& tokenizer = job.input.tokenizer;
  const bool by_letter = tokenizer && (tokenizer->is_protein() || tokenizer->kind() == TokenizerKind::bytes);
  if (!by_letter || job.model.objective == Objective::seq2seq) {
    throw InputError("{}: cannot score mutations. That takes a masked or causal protein model, with a token a residue.",
                     job.saved.path().string());
  }
  for (size_t i = 0; i < letter_ids_.size(); ++i) {
    const std::string letter(1, static_cast<char>('A' + i));
    const std::vector<int32_t> ids = tokenizer->encode(letter);
    letter_ids_.at(i) = ids.size() == 1 && tokenizer->decode(ids) == letter && ids[0] < job.input.rows ? ids[0] : -1;
  }
  if (file) job.world.together([&] { listed_ = read_variants(*file); });
}

Reading MutationScorer::reading() const {
  if (listed_.empty()) return {.bytes = 1 << 11, .records = 256};
  return {.records = std::max<int64_t>(1024 / std::ssize(listed_), 1)};
}

void MutationScorer::check(const Input& input, const InputRecord& record) const {
  const std::string& sequence = record.text;
  if (sequence.size() != record.ids.size())
    throw InputError("{}: mutations are scored on the letters of a protein. Give it as FASTA.", input.where(record));
  for (const Variant& variant : listed_) {
    for (const auto& [from, to, place] : variant.mutations) {
      const auto wrong = [&](const std::string& reason) {
        return InputError("{}:{}: {:.60} does not fit {} ({}): {}.", file_, variant.line, variant.label, record.name,
                          input.where(record), reason);
      };
      if (place < 0 || place >= std::ssize(sequence))
        throw wrong(fmt::format("it has no position {}, only 1 to {}", place + 1, sequence.size()));
      if (sequence[place] != from)
        throw wrong(fmt::format("position {} is {}, not {}. Positions count from 1", place + 1, sequence[place], from));
      if (letter_ids_.at(to - 'A') < 0) throw wrong(fmt::format("the model has no residue {}", to));
    }
  }
}

Range MutationScorer::window_around(const InputRecord& record, int64_t first, int64_t last) const {
  const int64_t count = std::min(std::ssize(record.ids), job_.input.room());
  return {std::clamp<int64_t>((first + last + 1) / 2 - count / 2, 0, std::ssize(record.ids) - count), count};
}

/// One pass a position, with it masked, gives log p(letter) - log p(wild type) for every letter.
std::vector<double> MutationScorer::masked_marginals(Predictor& predictor, const Round& round,
                                                     Variants variants) const {
  struct Task {
    const InputRecord* record;
    Range window;
    int64_t place;
  };
  std::vector<Task> passes;
  std::vector<size_t> terms;  // for each mutation in turn, where its value will be
  for (size_t i = 0; i < variants.size(); ++i) {
    std::map<int64_t, size_t> pass_at;
    for (const Variant& variant : variants[i]) {
      for (const Mutation& mutation : variant.mutations) {
        const auto [pass, is_new] = pass_at.try_emplace(mutation.place, passes.size());
        if (is_new)
          passes.push_back(
              {&round.all[i], window_around(round.all[i], mutation.place, mutation.place), mutation.place});
        terms.push_back(pass->second * letter_ids_.size() + (mutation.to - 'A'));
      }
    }
  }
  const std::vector<double> values = run_passes(
      job_, predictor, round, passes,
      [&](const Task& pass) { return masked_sample(job_, pass.record->ids, pass.window, pass.place); },
      [&](std::span<const Sample> samples) {
        const std::span<const float> all = predictor.host_logits(samples);
        std::vector<double> ratios;
        for (size_t i = 0; i < samples.size(); ++i) {
          const auto logits = all.subspan(i * (all.size() / samples.size()));
          const double wild = logits[std::ranges::max(samples[i].labels)];
          for (const int32_t id : letter_ids_) ratios.push_back(id < 0 ? 0 : logits[id] - wild);
        }
        return ratios;
      });

  std::vector<double> scores;
  if (!job_.world.is_root()) return scores;
  auto term = terms.begin();
  for (const auto& of_record : variants) {
    for (const Variant& variant : of_record) {
      double& score = scores.emplace_back();
      for (size_t i = 0; i < variant.mutations.size(); ++i) score += values[*term++];
    }
  }
  return scores;
}

/// The variant's log-likelihood less the wild type's. Mutations too far apart for one window are scored apart.
std::vector<double> MutationScorer::likelihood_ratios(Predictor& predictor, const Round& round,
                                                      Variants variants) const {
  struct Task {
    const InputRecord* record;
    Range window;
    std::span<const Mutation> mutations;
  };
  struct Term {
    size_t variant, mutant_pass, wild_pass;
  };
  std::vector<Task> passes;
  std::vector<Term> terms;
  size_t count = 0;
  for (size_t i = 0; i < variants.size(); ++i) {
    std::map<int64_t, size_t> wild_pass_from;
    for (const Variant& variant : variants[i]) {
      for (std::span left(variant.mutations); !left.empty();) {
        const auto far = std::ranges::lower_bound(left, left.front().place + job_.input.room(), {}, &Mutation::place);
        const auto near = left.first(far - left.begin());
        const Range window = window_around(round.all[i], near.front().place, near.back().place);
        const auto [wild, is_new] = wild_pass_from.try_emplace(window.first, passes.size());
        if (is_new) passes.push_back({&round.all[i], window, {}});
        terms.push_back({count, passes.size(), wild->second});
        passes.push_back({&round.all[i], window, near});
        left = left.subspan(near.size());
      }
      ++count;
    }
  }
  const Frame& frame = job_.input.frame;
  const std::vector<double> values = run_passes(
      job_, predictor, round, passes,
      [&](const Task& pass) {
        std::vector<int32_t> ids = job_.input.framed(pass.record->ids, pass.window);
        for (const Mutation& mutation : pass.mutations)
          ids[frame.before.size() + mutation.place - pass.window.first] = letter_ids_.at(mutation.to - 'A');
        if (pass.window.end() < std::ssize(pass.record->ids)) ids.resize(ids.size() - frame.after.size());
        return next_token_sample(ids);
      },
      [&](std::span<const Sample> samples) { return predictor.log_likelihoods(samples); });

  if (!job_.world.is_root()) return {};
  std::vector<double> scores(count);
  for (const Term& term : terms) scores[term.variant] += values[term.mutant_pass] - values[term.wild_pass];
  return scores;
}

std::string MutationScorer::score(Predictor& predictor, const Round& round) const {
  std::string letters = "ACDEFGHIKLMNPQRSTVWY";
  std::erase_if(letters, [&](char letter) { return letter_ids_.at(letter - 'A') < 0; });
  std::vector<std::vector<Variant>> scans(round.all.size());
  std::vector<std::span<const Variant>> variants(round.all.size(), listed_);
  for (size_t i = 0; listed_.empty() && i < scans.size(); ++i)
    variants[i] = scans[i] = all_substitutions(round.all[i].text, letters);

  const std::vector<double> scores = job_.model.objective == Objective::masked
                                         ? masked_marginals(predictor, round, variants)
                                         : likelihood_ratios(predictor, round, variants);
  std::string lines;
  auto score = scores.begin();
  for (size_t i = 0; job_.world.is_root() && i < variants.size(); ++i) {
    const std::string name = as_one_field(round.all[i].name);
    for (const Variant& variant : variants[i])
      lines += fmt::format("{}\t{}\t{:.6f}\n", name, as_one_field(variant.label), *score++);
  }
  return lines;
}

}  // namespace megatrain
