#include "app/inference/mutations.hpp"

#include <cctype>
#include <charconv>
#include <optional>
#include <span>

#include "core/error.hpp"
#include "io/corpus/parse/lines.hpp"

namespace megatrain {
namespace {

constexpr int64_t most_file_bytes = 1 << 30;
constexpr std::string_view form =
    "Write a mutation as A24G: the wild-type letter, its position from 1, and the new letter. Join several with : or ,";

bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; }
char upper(char c) { return static_cast<char>(std::toupper(static_cast<unsigned char>(c))); }

std::string_view trimmed(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\u00a0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> upper_case_words) {
  return std::ranges::any_of(upper_case_words, [&](auto word) { return std::ranges::equal(text, word, {}, upper); });
}

/// Splits at any of `separators` outside quotes, and leaves out the quotes and the empty cells at the end.
std::vector<std::string> cells_of(std::string_view row, std::string_view separators) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (const char c : row) {
    if (c == '"') {
      quoted = !quoted;
    } else if (!quoted && separators.find(c) != std::string_view::npos) {
      cells.emplace_back();
    } else {
      cells.back() += c;
    }
  }
  for (std::string& cell : cells) cell = std::string(trimmed(cell));
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

std::optional<std::vector<Mutation>> parse(std::string_view text) {
  std::vector<Mutation> mutations;
  if (is_one_of(text, {"WT"})) return mutations;
  for (const std::string& word : cells_of(text, ":,")) {
    if (word.size() < 3 || !is_letter(word.front()) || !is_letter(word.back())) return std::nullopt;
    uint32_t position = 0;
    const auto [end, error] = std::from_chars(&word[1], &word.back(), position);
    if (error != std::errc() || end != &word.back()) return std::nullopt;
    mutations.push_back({upper(word.front()), upper(word.back()), int64_t{position} - 1});
  }
  if (mutations.empty()) return std::nullopt;
  std::ranges::sort(mutations, {}, &Mutation::place);
  return mutations;
}

/// Whether a cell that is no variant may be a failed one, such as "A24", "24G" or "Ala24Gly", and so is no heading.
bool resembles_mutation(std::string_view cell) {
  return cell.find_first_of("0123456789") <= 5 && cell.find(' ') == std::string_view::npos;
}

struct Row {
  int64_t line;
  std::string text;
};

/// The rows of a table, in which a quoted cell may hold line breaks.
std::vector<Row> read_rows(const fs::path& path) {
  const std::string text = read_text_file(path, most_file_bytes);
  if (text.find('\0') != std::string::npos)
    throw InputError("{}: is not plain text. Save it as CSV or text, in UTF-8.", path.string());
  Lines lines(text);
  std::vector<Row> rows;
  bool quoted = false;
  for (int64_t number = 1; const auto line = lines.next(); ++number) {
    if (quoted) {
      (rows.back().text += ' ') += *line;
    } else if (trimmed(*line).starts_with('#') || cells_of(*line, ",;\t").empty()) {
      continue;
    } else {
      rows.push_back({number, std::string(*line)});
    }
    quoted ^= std::ranges::count(*line, '"') % 2 == 1;
  }
  if (quoted) throw InputError("{}:{}: a quotation mark is never closed.", path.string(), rows.back().line);
  return rows;
}

struct Table {
  std::string_view separator;  ///< none in a list
  size_t column = 0;
  size_t first_row = 0;
  size_t width = 0;  ///< if it has a header
};

std::string_view separator_in(std::string_view row) {
  for (const std::string_view separator : {"\t", ";", ","}) {
    if (cells_of(std::string(row) + '.', separator).size() > 1) return separator;
  }
  return "";
}

/// The column is the one under a known heading, or else the only one with a variant in the first row that has any.
Table find_column(const fs::path& path, std::span<const Row> rows) {
  for (size_t index = 0; index < rows.size(); ++index) {
    const std::string& text = rows[index].text;
    Table table{.separator = separator_in(text), .first_row = index};
    const std::vector<std::string> cells = cells_of(text, table.separator);
    const auto heading = std::ranges::find_if(cells, [](const std::string& cell) {
      return is_one_of(cell, {"MUTANT", "MUTANTS", "MUTATION", "MUTATIONS", "VARIANT", "VARIANTS"});
    });
    if (heading != cells.end()) {
      table.column = heading - cells.begin();
      const bool is_right_column = index + 1 == rows.size() || [&] {
        const auto below = cells_of(rows[index + 1].text, table.separator);
        return table.column < below.size() && parse(below[table.column]);
      }();
      if (is_right_column) return {table.separator, table.column, index + 1, cells.size()};
    }

    const auto is_variant = [](const std::string& cell) { return parse(cell).has_value(); };
    const auto found = std::ranges::count_if(cells, is_variant);
    if (found == 0) continue;
    if (found == std::ssize(cells) && (found == 1 || table.separator == ",")) {
      if (table.separator == ",") table.separator = "";
    } else if (found == 1) {
      table.column = std::ranges::find_if(cells, is_variant) - cells.begin();
      table.width = cells.size();
      if (index > 0) table.width = std::max(table.width, cells_of(rows[index - 1].text, table.separator).size());
    } else {
      throw InputError(
          "{}:{}: has mutations in several columns. Head one column \"mutant\", and join those of one "
          "variant with a colon.",
          path.string(), rows[index].line);
    }
    for (; table.first_row > 0; --table.first_row) {
      const auto above = cells_of(rows[table.first_row - 1].text, table.separator);
      if (table.column >= above.size() || !resembles_mutation(above[table.column])) break;
    }
    return table;
  }
  throw InputError("{}: holds no mutation{}. {}", path.string(),
                   rows.empty() ? "" : fmt::format(", and its last line is \"{:.40}\"", rows.back().text), form);
}

}  // namespace

std::vector<Variant> read_variants(const fs::path& path) {
  const std::vector<Row> rows = read_rows(path);
  const Table table = find_column(path, rows);
  std::vector<Variant> variants;
  for (const Row& row : std::span(rows).subspan(table.first_row)) {
    const std::string where = fmt::format("{}:{}", path.string(), row.line);
    std::vector<std::string> cells = cells_of(row.text, table.separator);
    if (table.separator == "," && cells.size() > table.width && table.column + 1 < cells.size() &&
        parse(cells[table.column + 1]))
      throw InputError("{}: commas part the columns here, so join the mutations of one variant with a colon.", where);
    cells.resize(table.column + 1);
    std::string& label = cells.back();
    while (label.ends_with(',')) label.pop_back();
    auto mutations = parse(label);
    if (!mutations) throw InputError("{}: \"{:.40}\" is not a mutation. {}", where, label, form);
    const auto twice = std::ranges::adjacent_find(*mutations, {}, &Mutation::place);
    if (twice != mutations->end())
      throw InputError("{}: {:.40} changes position {} twice.", where, label, twice->place + 1);
    variants.push_back({std::move(label), std::move(*mutations), row.line});
  }
  if (variants.empty()) throw InputError("{}: has a header and no mutations. {}", path.string(), form);
  return variants;
}

std::vector<Variant> all_substitutions(std::string_view sequence, std::string_view letters) {
  std::vector<Variant> variants;
  for (int64_t place = 0; place < std::ssize(sequence); ++place) {
    const char from = sequence[place];
    for (const char to : letters) {
      if (is_letter(from) && to != from)
        variants.push_back({fmt::format("{}{}{}", from, place + 1, to), {{from, to, place}}});
    }
  }
  return variants;
}

}  // namespace megatrain
