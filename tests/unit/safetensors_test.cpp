#include "io/hub/safetensors.hpp"

#include <random>

#include "core/error.hpp"
#include "tests/support/catch.hpp"

namespace megatrain::test {
namespace {

std::string file_of(const std::string& header, int64_t data_bytes) {
  std::string file(8, '\0');
  for (size_t i = 0; i < file.size(); ++i) file[i] = static_cast<char>(uint64_t{header.size()} >> (8 * i));
  return file + header + std::string(data_bytes, '\0');
}

std::vector<StoredTensor> parse(const std::string& file) {
  return parse_safetensors_header(std::as_bytes(std::span(file)), std::ssize(file), "file");
}

constexpr const char* sound = R"({"__metadata__": {"format": "pt"},
  "b": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [0, 12]},
  "a": {"dtype": "I64", "shape": [], "data_offsets": [12, 20]}})";

TEST_CASE("A safetensors header gives each tensor's place in the file") {
  const std::string file = file_of(sound, 20);
  const std::vector<StoredTensor> tensors = parse(file);
  REQUIRE(tensors.size() == 2);
  CHECK(tensors[0].name == "b");
  CHECK(tensors[0].dtype() == DType::bf16);
  CHECK(tensors[0].shape == std::vector<int64_t>{2, 3});
  CHECK(tensors[0].bytes == Range{std::ssize(file) - 20, 12});
  CHECK(!tensors[1].dtype());
}

TEST_CASE("A safetensors header that does not describe its file is refused") {
  const std::string header = GENERATE(
      std::string(R"({"a": {"dtype": "F32", "shape": [3], "data_offsets": [0, 8]}})"),
      R"({"a": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8]}})",
      R"({"a": {"dtype": "F32", "shape": [-2, -1], "data_offsets": [0, 8]}})",
      R"({"a": {"dtype": "F32", "shape": [2, 4294967296, 4294967296], "data_offsets": [0, 8]}})",
      R"({"a": {"dtype": "U8", "shape": [8], "data_offsets": [0, 8]}, "b": {"dtype": "U8", "shape": [8], "data_offsets": [0, 8]}})",
      R"({"a": []})", "[]", "{}", R"({"a": )" + std::string(100000, '[') + std::string(100000, ']') + "}");
  CHECK_THROWS_AS(parse(file_of(header, 8)), InputError);
}

TEST_CASE("A safetensors file that is cut anywhere is refused, and no changed byte leads outside it") {
  const std::string whole = file_of(sound, 20);
  for (size_t size = 0; size < whole.size(); ++size) CHECK_THROWS_AS(parse(whole.substr(0, size)), InputError);

  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  int refused = 0;
  for (int draw = 0; draw < 2000; ++draw) {
    std::string file = whole;
    file[random() % file.size()] = whole[random() % whole.size()];
    try {
      for (const StoredTensor& tensor : parse(file))
        REQUIRE(Range{8, std::ssize(file) - 8}.overlap(tensor.bytes) == tensor.bytes);
    } catch (const InputError&) {
      ++refused;
    }
  }
  CHECK(refused > 1000);
}

}  // namespace
}  // namespace megatrain::test
