#include "io/tokenizer/hub_files.hpp"

namespace megatrain {

using nlohmann::json;

HubFiles::HubFiles(const Tokenizer& tokenizer, int32_t model_tokens, json steps) : file(std::move(steps)) {
  file["version"] = "1.0";
  file.emplace("added_tokens", json::array());
  json& vocabulary = file["model"]["vocab"];
  for (int32_t id = 0; id < model_tokens; ++id) {
    // Gaps are left out. An empty token in the last place stays, as it sets the vocabulary's size.
    if (!tokenizer.token(id).empty() || id + 1 == model_tokens) vocabulary[tokenizer.token(id)] = id;
  }
  config["tokenizer_class"] = "PreTrainedTokenizerFast";  // a model's own class would rebuild the steps its own way
  const SpecialIds& special = tokenizer.special();
  for (const auto& [role, id] : {std::pair{"bos_token", special.begin},
                                 {"eos_token", special.end},
                                 {"pad_token", special.pad},
                                 {"mask_token", special.mask},
                                 {"unk_token", tokenizer.unknown_id()}}) {
    if (id >= 0) config[role] = tokenizer.token(static_cast<int32_t>(id));
  }
}

json template_of(const Frame& frame, std::span<const std::string> tokens) {
  json used = json::object(), pieces = json::array();
  const auto add = [&](int32_t id) {
    const std::string& text = tokens[id];
    used[text] = {{"id", text}, {"ids", json::array({id})}, {"tokens", json::array({text})}};
    pieces.push_back({{"SpecialToken", {{"id", text}, {"type_id", 0}}}});
  };
  json step = {{"type", "TemplateProcessing"}};
  for (const auto& [key, sequence] : {std::pair{"single", "A"}, {"pair", "B"}}) {
    std::ranges::for_each(frame.before, add);
    pieces.push_back({{"Sequence", {{"id", sequence}, {"type_id", 0}}}});
    std::ranges::for_each(frame.after, add);
    step[key] = pieces;
  }
  step["special_tokens"] = used;
  return step;
}

void HubFiles::write(const fs::path& folder) const {
  replace_file(folder / "tokenizer.json", file.dump() + "\n");
  replace_file(folder / "tokenizer_config.json", config.dump(2) + "\n");
}

Frame frame_of(const json& post_processor) {
  Frame frame;
  for (const json& step : steps_of(post_processor, "processors")) {
    const std::string type = type_of(step);
    if (type == "ByteLevel") continue;  // it changes only offsets
    if (frame != Frame{}) refuse_feature("a second post-processor that adds tokens");
    if (type == "RobertaProcessing" || type == "BertProcessing") {
      frame = {{token_id_from(step.at("cls").at(1))}, {token_id_from(step.at("sep").at(1))}};
    } else if (type == "TemplateProcessing") {
      int sequences = 0;
      for (const json& piece : step.at("single")) {
        if (piece.contains("Sequence")) {
          ++sequences;
          continue;
        }
        for (const json& id :
             step.at("special_tokens").at(piece.at("SpecialToken").at("id").get<std::string>()).at("ids")) {
          (sequences == 0 ? frame.before : frame.after).push_back(token_id_from(id));
        }
        if (frame.before.size() + frame.after.size() > 64) refuse_feature("a template of more than 64 tokens");
      }
      if (sequences != 1) refuse_feature("a template that does not hold the text once");
    } else {
      refuse_feature(fmt::format("the post-processor {}", excerpt_of(type)));
    }
  }
  return frame;
}

std::vector<std::string> tokens_of(const json& vocabulary) {
  std::vector<std::string> tokens(vocabulary.size());
  for (const auto& [token, value] : vocabulary.get_ref<const json::object_t&>()) {
    const size_t id = token_id_from(value);
    if (id >= tokens.size()) tokens.resize(id + 1);
    if (!tokens[id].empty()) {
      throw InputError(R"("{}" and "{}" both have id {}.)", excerpt_of(tokens[id]), excerpt_of(token), id);
    }
    tokens[id] = token;
  }
  if (tokens.empty()) throw InputError("the vocabulary is empty.");
  return tokens;
}

}  // namespace megatrain
