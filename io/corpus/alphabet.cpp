#include "io/corpus/alphabet.hpp"

#include <fmt/ranges.h>

#include "core/error.hpp"

namespace megatrain {

std::vector<std::string_view> Alphabet::names() { return {"esm", "protbert"}; }

Alphabet::Alphabet(std::string_view name) : name_(name) {
  const auto add = [&](std::string token) {
    tokens_.push_back(std::move(token));
    return size() - 1;
  };
  const auto add_residues = [&](std::string_view letters) {
    ids_.fill(static_cast<uint8_t>(unknown));
    residues = {size(), std::ssize(letters)};
    for (const char letter : letters) ids_[static_cast<uint8_t>(letter)] = static_cast<uint8_t>(add({letter}));
    ids_['J'] = ids_['X'];  // leucine or isoleucine, which neither alphabet has
  };

  if (name == "esm") {
    begin = add("<cls>");
    pad = add("<pad>");
    end = add("<eos>");
    unknown = add("<unk>");
    add_residues("LAGVSERTIDPKQNFYMHWCXBUZO.-");
    add("<null_1>");
    mask = add("<mask>");
  } else if (name == "protbert") {
    pad = add("[PAD]");
    unknown = add("[UNK]");
    begin = add("[CLS]");
    end = add("[SEP]");
    mask = add("[MASK]");
    add_residues("LAGVESIKRDTPNQFYMHCWXUBZO");
  } else {
    throw InputError("There is no alphabet named {}. These exist: {}.", name, fmt::join(names(), ", "));
  }
}

std::string Alphabet::description() const {
  return fmt::format(R"({{"kind": "alphabet", "name": "{}", "tokens": ["{}"]}})", name_, fmt::join(tokens_, R"(", ")"));
}

}  // namespace megatrain
