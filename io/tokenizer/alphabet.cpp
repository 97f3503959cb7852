#include "io/tokenizer/alphabet.hpp"

#include <fmt/ranges.h>

namespace megatrain {
namespace {

constexpr int32_t blank = -1, no_residue = -2;

class ResidueEncoder final : public TextEncoder {
 public:
  explicit ResidueEncoder(const std::array<int32_t, 256>& ids) : ids_(ids) {}

  void encode(std::string_view text, std::vector<int32_t>& ids) override {
    size_t count = ids.size();
    ids.resize(count + text.size());
    for (size_t at = 0; at < text.size(); ++at) {
      const auto byte = static_cast<uint8_t>(text[at]);
      if (ids_[byte] >= 0) {
        ids[count++] = ids_[byte];
      } else if (ids_[byte] == no_residue) {
        const auto what =
            byte > ' ' && byte <= '~' ? fmt::format("'{}'", text[at]) : fmt::format("byte 0x{:02x}", byte);
        throw InvalidText("{} is not a residue. This tokenizer reads proteins: letters, '-' and '.'.", what);
      }
    }
    ids.resize(count);
  }

 private:
  const std::array<int32_t, 256>& ids_;
};

}  // namespace

std::array<int32_t, 256> residue_ids(std::span<const std::string> tokens, int32_t unknown) {
  std::array<int32_t, 256> ids{};
  ids.fill(no_residue);
  for (const uint8_t byte : std::string_view(" \t\n\v\f\r")) ids[byte] = blank;
  for (const uint8_t byte : std::string_view("ABCDEFGHIJKLMNOPQRSTUVWXYZ-.")) ids[byte] = unknown;
  for (int32_t id = 0; id < std::ssize(tokens); ++id) {
    if (tokens[id].size() == 1) ids[static_cast<uint8_t>(tokens[id][0])] = id;
  }
  if (ids['J'] == unknown) ids['J'] = ids['X'];  // leucine or isoleucine
  for (int letter = 0; letter < 26; ++letter) ids['a' + letter] = ids['A' + letter];
  return ids;
}

std::unique_ptr<TextEncoder> residue_encoder(const std::array<int32_t, 256>& ids) {
  return std::make_unique<ResidueEncoder>(ids);
}

std::vector<std::string_view> Alphabet::names() { return {"esm", "protbert"}; }

Alphabet::Alphabet(std::string_view name) : Tokenizer(TokenizerKind::alphabet, name) {
  const auto add_residues = [&](std::string_view letters) {
    for (const char letter : letters) add({letter}, false);
  };

  if (name == "esm") {
    special_.begin = add("<cls>", true);
    special_.pad = add("<pad>", true);
    special_.end = add("<eos>", true);
    unknown_ = add("<unk>", true);
    add_residues("LAGVSERTIDPKQNFYMHWCXBUZO.-");
    add("<null_1>", true);
    special_.mask = add("<mask>", true);
  } else if (name == "protbert") {
    special_.pad = add("[PAD]", true);
    unknown_ = add("[UNK]", true);
    special_.begin = add("[CLS]", true);
    special_.end = add("[SEP]", true);
    special_.mask = add("[MASK]", true);
    add_residues("LAGVESIKRDTPNQFYMHCWXUBZO");
  } else {
    throw InputError("There is no alphabet named {}. These exist: {}.", name, fmt::join(names(), ", "));
  }
  frame_ = {{static_cast<int32_t>(special_.begin)}, {static_cast<int32_t>(special_.end)}};
  protein_ = true;
  ids_ = residue_ids(tokens_, unknown_);
}

std::unique_ptr<TextEncoder> Alphabet::encoder() const { return residue_encoder(ids_); }

std::string Alphabet::join(std::span<const int32_t> ids) const {
  std::string text;
  for (const int32_t id : ids) text += tokens_[id];
  return text;
}

std::string Alphabet::description() const {
  return fmt::format(R"({{"kind": "alphabet", "name": "{}", "tokens": ["{}"]}})", name(),
                     fmt::join(tokens_, R"(", ")"));
}

void Alphabet::save(const fs::path& folder, const Frame&) const {
  replace_file(folder / "vocab.txt", fmt::format("{}\n", fmt::join(tokens_, "\n")));
  replace_file(folder / "tokenizer_config.json",
               name() == "esm" ? "{\"tokenizer_class\": \"EsmTokenizer\"}\n"
                               : "{\"tokenizer_class\": \"BertTokenizer\", \"do_lower_case\": false}\n");
}

}  // namespace megatrain
