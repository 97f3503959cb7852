#include "io/corpus/parse/tfrecord.hpp"

#include <limits>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <vector>

#include "io/crc32c.hpp"
#include "io/files.hpp"

namespace megatrain {
namespace {

using protozero::pbf_reader;
constexpr auto nested = protozero::pbf_wire_type::length_delimited;

// Field numbers in TensorFlow's example.proto and feature.proto.
enum Field : uint8_t {
  example_features = 1,
  features_entry = 1,
  entry_key = 1,
  entry_feature = 2,
  feature_integers = 3,
  list_value = 1
};

std::optional<pbf_reader> find_id_list(std::string_view payload) {
  for (pbf_reader example(payload.data(), payload.size()); example.next(example_features, nested);) {
    for (pbf_reader features = example.get_message(); features.next(features_entry, nested);) {
      pbf_reader key = features.get_message();
      pbf_reader entry = key;
      if (!key.next(entry_key, nested) || key.get_view() != "text" || !entry.next(entry_feature, nested)) continue;
      if (pbf_reader feature = entry.get_message(); feature.next(feature_integers, nested))
        return feature.get_message();
    }
  }
  return std::nullopt;
}

void read_ids(std::string_view payload, int64_t offset, std::vector<int32_t>& ids) {
  const auto add = [&](int64_t id) {
    if (id < 0 || id > std::numeric_limits<int32_t>::max()) throw BadRecord(offset, "{} cannot be a token id.", id);
    ids.push_back(static_cast<int32_t>(id));
  };
  ids.clear();
  std::optional<pbf_reader> list = find_id_list(payload);
  if (!list)
    throw BadRecord(offset, R"(it has no feature "text" that is a list of integers, as GPT-Neo's records do.)");
  while (list->next(list_value)) {
    if (list->wire_type() == nested) {
      for (const int64_t id : list->get_packed_int64()) add(id);
    } else if (list->wire_type() == protozero::pbf_wire_type::varint) {
      add(list->get_int64());
    } else {
      throw protozero::unknown_pbf_wire_type_exception();
    }
  }
}

}  // namespace

bool starts_tfrecord(std::string_view bytes) {
  return std::ssize(bytes) >= tfrecord_header_bytes && value_at<uint32_t>(bytes, 4) == 0 &&
         value_at<uint32_t>(bytes, 8) == masked_crc32c(bytes.substr(0, 8));
}

void parse_tfrecords(std::string_view bytes, FunctionRef<void(int64_t, std::span<const int32_t>)> take) {
  constexpr std::string_view advice = "Download or copy the file again.";
  std::vector<int32_t> ids;
  for (int64_t offset = 0; offset < std::ssize(bytes);) {
    const std::string_view rest = bytes.substr(offset);
    const bool has_header = std::ssize(rest) >= tfrecord_header_bytes;
    if (has_header && !starts_tfrecord(rest)) throw BadRecord(offset, "its length fails its checksum. {}", advice);
    const int64_t end = tfrecord_header_bytes + (has_header ? value_at<int64_t>(rest, 0) : 0);
    if (end + tfrecord_footer_bytes > std::ssize(rest)) throw BadRecord(offset, "it is cut short. {}", advice);
    const std::string_view payload = rest.substr(tfrecord_header_bytes, end - tfrecord_header_bytes);
    if (value_at<uint32_t>(rest, end) != masked_crc32c(payload))
      throw BadRecord(offset, "it fails its checksum. {}", advice);
    try {
      read_ids(payload, offset, ids);
    } catch (const protozero::exception&) {
      throw BadRecord(offset, "it is not a tf.train.Example.");
    }
    take(offset, ids);
    offset += end + tfrecord_footer_bytes;
  }
}

}  // namespace megatrain
