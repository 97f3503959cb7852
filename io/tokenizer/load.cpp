#include "io/tokenizer/alphabet.hpp"
#include "io/tokenizer/bytes.hpp"
#include "parallel/mpi/group.hpp"

namespace megatrain {

SharedTokenizer read_tokenizer(const TokenizerSource& source) {
  if (source.name == "bytes") return std::make_shared<Bytes>();
  return std::make_shared<Alphabet>(source.name);
}

SharedTokenizer load_tokenizer(const Group& group, const TokenizerSource& source) {
  SharedTokenizer tokenizer;
  std::string description;
  group.on_root([&] {
    tokenizer = read_tokenizer(source);
    if (group.size() > 1) description = tokenizer->description();
  });
  group.broadcast(description);
  return group.is_root() ? tokenizer : tokenizer_from_description(description, source.name);
}

bool has_tokenizer(const fs::path& folder) {
  return std::ranges::any_of(std::array{"tokenizer.json", "vocab.json", "vocab.txt", "dict.txt"},
                             [&](const char* name) { return fs::exists(folder / name); });
}

SharedTokenizer tokenizer_from_description(std::string_view description, std::string_view origin) {
  for (const char* name : {"esm", "protbert", "bytes"}) {
    if (auto tokenizer = read_tokenizer({name}); tokenizer->description() == description) return tokenizer;
  }
  throw InputError("{}: its tokenizer is of an unknown kind.", origin);
}

std::string TokenizerPair::description() const { return target ? target->description() : ""; }

TokenizerPair TokenizerPair::from_description(std::string_view description, std::string_view origin) {
  return {description.empty() ? nullptr : tokenizer_from_description(description, origin)};
}

}  // namespace megatrain
