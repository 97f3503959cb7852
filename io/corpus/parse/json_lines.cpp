#include "io/corpus/parse/json_lines.hpp"

#include <nlohmann/json.hpp>

#include "io/corpus/parse/lines.hpp"
#include "io/tokenizer/unicode.hpp"

namespace megatrain {
namespace {

/// Picks the text and the name out of one line, without building the rest.
class FieldPicker {
 public:
  explicit FieldPicker(std::string_view field) : field_(field) {}

  Record pick(std::string_view line, int64_t offset) {
    offset_ = offset;
    found_ = false;
    name_.clear();
    keys_.clear();
    nlohmann::json::sax_parse(line.begin(), line.end(), this);
    if (!found_) {
      throw BadRecord(offset, R"(the line has no field "{}". Set data.field, or --field, to one that it has:{}.)",
                      field_, keys_.empty() ? " none" : keys_);
    }
    return {offset, name_, text_};
  }

  // The parser's events.
  bool key(std::string& name) {
    if (depth_ != 1) return true;
    next_ = name == field_ ? Next::text : name == "name" || (name == "id" && name_.empty()) ? Next::name : Next::other;
    if (!found_ && keys_.size() < 200 && name.size() < 100) ((keys_ += " \"") += name) += '"';
    if (next_ == Next::text && found_) throw BadRecord(offset_, R"(the line has the field "{}" twice.)", field_);
    return true;
  }
  bool string(std::string& value) {
    if (next_ == Next::other) return other_value();
    found_ = found_ || next_ == Next::text;
    (std::exchange(next_, Next::other) == Next::text ? text_ : name_) = value;
    return true;
  }
  bool number_integer(int64_t value) { return number(value); }
  bool number_unsigned(uint64_t value) { return number(value); }
  bool number_float(double, const std::string&) { return other_value(); }
  bool boolean(bool) { return other_value(); }
  bool null() { return other_value(); }
  bool binary(nlohmann::json::binary_t&) { return other_value(); }
  bool start_object(size_t) { return (depth_ == 0 || other_value()) && descend(); }
  bool start_array(size_t) { return other_value() && descend(); }
  bool end_object() { return depth_-- > 0; }
  bool end_array() { return depth_-- > 0; }
  bool parse_error(size_t column, const std::string&, const nlohmann::json::exception& error) const {
    std::string_view reason = error.what();  // the cause lies between a place and a copy of what was read
    reason = reason.substr(0, reason.find("; last read"));
    if (const size_t dash = reason.find(" - "); dash != std::string_view::npos) reason.remove_prefix(dash + 3);
    throw BadRecord(offset_, "this is not valid JSON, at column {}: {}. Each line must be one whole object.", column,
                    with_replacement_characters(reason.substr(0, 200)));
  }

 private:
  enum class Next : uint8_t { other, text, name };

  template <class T>
  bool number(T value) {
    if (next_ == Next::name) name_ = std::to_string(value);
    return other_value();
  }
  bool other_value() {
    if (depth_ == 0) throw BadRecord(offset_, R"(each line must be a JSON object, such as {{"{}": "..."}}.)", field_);
    if (std::exchange(next_, Next::other) == Next::text)
      throw BadRecord(offset_, R"(the field "{}" is not a string.)", field_);
    return true;
  }
  bool descend() {
    if (++depth_ > most_json_depth)
      throw BadRecord(offset_, "the JSON is nested deeper than the limit of {}.", most_json_depth);
    return true;
  }

  std::string_view field_;
  int64_t offset_ = 0;
  int depth_ = 0;
  Next next_ = Next::other;
  bool found_ = false;
  std::string text_, name_, keys_;
};

}  // namespace

bool looks_like_json_lines(std::string_view start) {
  const auto trimmed = [](std::string_view text) {
    return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  };
  start = trimmed(without_byte_order_mark(start));
  if (start.starts_with('[')) start = trimmed(start.substr(1));  // an array of them is then refused, not read as text
  return start.starts_with('{') && trimmed(start.substr(1)).starts_with('"');
}

void parse_json_lines(std::string_view bytes, std::string_view field, TakeRecord take) {
  FieldPicker picker(field);
  for (Lines lines(bytes); const auto line = lines.next();) {
    // The JSON parser would take it for the end of the line.
    if (line->find('\0') != std::string_view::npos)
      throw BadRecord(lines.start(), "this is not JSON: it has a zero byte.");
    if (!without_indent(*line).empty()) take(picker.pick(*line, lines.start()));
  }
}

}  // namespace megatrain
