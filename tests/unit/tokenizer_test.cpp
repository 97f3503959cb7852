#include "io/tokenizer/tokenizer.hpp"

#include <random>

#include "io/tokenizer/unicode.hpp"
#include "io/tokenizer/word_pattern.hpp"
#include "tests/support/catch.hpp"

namespace megatrain::test {
namespace {

TEST_CASE("tokenizer: the direct scanner cuts words where GPT-2's pattern does") {
  const std::vector<std::string_view> pieces{" ", " ",  "\n", "\t", "'", "s",      "re",     "ll",     "T",      "7",
                                             ".", "\r", "é",  "中", "½", "\u00a0", "\u3000", "\u180e", "\u0301", "😀"};
  WordPattern pattern(gpt2_pattern);
  std::seed_seq seed{1};
  std::mt19937 draw(seed);
  for (int trial = 0; trial < 3000; ++trial) {
    std::string text;
    for (size_t count = draw() % 12; count > 0; --count) text += pieces[draw() % pieces.size()];
    std::vector<std::string_view> matched, scanned;
    pattern.split(text, true, [&](std::string_view word) { matched.push_back(word); });
    for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(scanned.back().size())) {
      scanned.push_back(rest.substr(0, gpt2_word_length(rest)));
    }
    REQUIRE(scanned == matched);
  }
}

TEST_CASE("tokenizer: text that is not UTF-8 is refused at its first bad byte") {
  const auto words = tokenizer_from_description(
      R"({"kind": "dictionary", "tokens": ["<s>", "<pad>", "</s>", "<unk>", "the"]})", "test");
  // Latin-1, a lone continuation, overlong forms, a surrogate, past U+10FFFF, and a cut character.
  const std::string bad =
      GENERATE("\xe9 ", "\x80", "\xc0\xaf", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xf0\x9f\x98");
  const std::string text = "the café \U0010ffff " + bad;
  CHECK(valid_utf8_bytes(text) == 15);
  CHECK_THROWS_AS(words->encode(text), InvalidText);
}

TEST_CASE("tokenizer: an alphabet reads either case, skips spaces, takes J for X and refuses what is no residue") {
  const SharedTokenizer esm = read_tokenizer({"esm"});
  CHECK(esm->encode("La\tJ x\n") == std::vector{4, 5, 24, 24});
  CHECK(read_tokenizer({"protbert"})->encode("L-") == std::vector{5, 1});
  CHECK_THROWS_AS(esm->encode("LA1"), InvalidText);
  CHECK(esm->decode(std::vector{0, 4, 5, 33, -1, 2}) == "<cls>LA<eos>");
}

TEST_CASE("tokenizer: a pair's description gives back each side, and one side alone is described as itself") {
  const SharedTokenizer esm = read_tokenizer({"esm"}), bytes = read_tokenizer({"bytes"});
  const auto carried = [](const TokenizerPair& pair) {
    return TokenizerPair::from_description(pair.description(), "test");
  };
  CHECK(carried({esm, bytes}).target->name() == "esm");
  CHECK(carried({esm, bytes}).source->name() == "bytes");
  CHECK(carried({esm}).for_source()->name() == "esm");
  CHECK(carried({}).target == nullptr);
  CHECK(TokenizerPair{esm}.description() == esm->description());
}

}  // namespace
}  // namespace megatrain::test
