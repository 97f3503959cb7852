// Lets the end-to-end tests put one tokenizer beside Transformers' without a model. JSON in, JSON out.

#include <iostream>
#include <nlohmann/json.hpp>

#include "io/tokenizer/tokenizer.hpp"

namespace megatrain {
namespace {

using nlohmann::json;

json answer(const json& request) {
  SharedTokenizer tokenizer =
      read_tokenizer({request.at("name"), request.value("merges", ""), request.value("mask", false)});
  if (request.value("carried", false)) tokenizer = tokenizer_from_description(tokenizer->description(), "description");
  const Frame frame =
      request.contains("frame") ? Frame{request["frame"].at(0), request["frame"].at(1)} : tokenizer->frame();
  if (request.contains("save")) tokenizer->save(request["save"].get<std::string>(), frame);

  const SpecialIds& special = tokenizer->special();
  json reply = {{"name", tokenizer->name()},
                {"size", tokenizer->size()},
                {"fingerprint", tokenizer->fingerprint()},
                {"roles", {special.begin, special.end, special.pad, special.mask, tokenizer->unknown_id()}}};
  const auto encoder = tokenizer->encoder();
  for (const json& text : request.at("texts")) {
    std::vector<int32_t> ids = frame.before;
    encoder->encode(text.get<std::string>(), ids);
    ids.insert(ids.end(), frame.after.begin(), frame.after.end());
    reply["ids"].push_back(ids);
    reply["decoded"].push_back(tokenizer->decode(ids));
    reply["every_other_decoded"].push_back([&] {  // which cuts characters apart
      std::vector<int32_t> some;
      for (size_t i = 0; i < ids.size(); i += 2) {
        if (!tokenizer->is_special(ids[i])) some.push_back(ids[i]);
      }
      return tokenizer->decode(some);
    }());
  }
  return reply;
}

}  // namespace
}  // namespace megatrain

int main() {
  try {
    std::cout << megatrain::answer(nlohmann::json::parse(std::cin));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return dynamic_cast<const megatrain::InputError*>(&error) != nullptr ? 2 : 1;
  }
}
