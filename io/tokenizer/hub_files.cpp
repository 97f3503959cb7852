#include "io/tokenizer/hub_files.hpp"

#include <nlohmann/json.hpp>

namespace megatrain {
namespace {

using Json = nlohmann::json;

Json template_of(const Tokenizer& tokenizer, const Frame& frame) {
  Json tokens = Json::object(), pieces = Json::array();
  const auto add_sequence = [&](const char* name) {
    const auto add = [&](int32_t id) {
      const std::string& text = tokenizer.token(id);
      tokens[text] = {{"id", text}, {"ids", {id}}, {"tokens", {text}}};
      pieces.push_back({{"SpecialToken", {{"id", text}, {"type_id", 0}}}});
    };
    std::ranges::for_each(frame.before, add);
    pieces.push_back({{"Sequence", {{"id", name}, {"type_id", 0}}}});
    std::ranges::for_each(frame.after, add);
    return pieces;
  };
  const Json single = add_sequence("A"), pair = add_sequence("B");
  return {{"type", "TemplateProcessing"}, {"single", single}, {"pair", pair}, {"special_tokens", tokens}};
}

}  // namespace

void write_hub_files(const fs::path& folder, const Tokenizer& tokenizer, const Frame& frame, const HubFiles& files) {
  Json config = Json::parse(files.config), whole = Json::parse(files.steps);
  config["tokenizer_class"] = "PreTrainedTokenizerFast";
  const SpecialIds& special = tokenizer.special();
  for (const auto& [role, id] : {std::pair{"bos_token", special.begin},
                                 {"eos_token", special.end},
                                 {"pad_token", special.pad},
                                 {"mask_token", special.mask},
                                 {"unk_token", tokenizer.unknown_id()}}) {
    if (id >= 0) config[role] = tokenizer.token(static_cast<int32_t>(id));
  }
  whole["version"] = "1.0";
  whole["post_processor"] = template_of(tokenizer, frame);
  for (int32_t id = 0; id < files.model_tokens; ++id) whole["model"]["vocab"][tokenizer.token(id)] = id;
  whole["added_tokens"] = Json::array();
  for (const AddedToken& token : files.added) {
    whole["added_tokens"].push_back({{"id", token.id},
                                     {"content", tokenizer.token(token.id)},
                                     {"special", token.special},
                                     {"single_word", token.single_word},
                                     {"lstrip", token.lstrip},
                                     {"rstrip", token.rstrip},
                                     {"normalized", token.normalized}});
  }
  replace_file(folder / "tokenizer.json", whole.dump() + "\n");
  replace_file(folder / "tokenizer_config.json", config.dump(2) + "\n");
}

}  // namespace megatrain
