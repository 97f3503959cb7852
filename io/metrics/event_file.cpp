#include "io/metrics/event_file.hpp"

#include <fmt/format.h>

#include <bit>
#include <chrono>
#include <protozero/pbf_writer.hpp>

#include "io/crc32c.hpp"

namespace megatrain {
namespace {

// Field numbers in TensorBoard's event.proto and summary.proto.
enum Field : uint8_t {
  event_wall_time = 1,
  event_step = 2,
  event_file_version = 3,
  event_summary = 5,
  event_session_log = 7,
  session_log_status = 1,
  summary_value = 1,
  value_tag = 1,
  value_simple = 2
};
constexpr int session_start = 1;

template <class T>
std::string_view bytes_of(const T& value) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

template <class Fill>
void EventFile::write_event(int64_t step, const Fill& fill) {
  event_.clear();
  protozero::pbf_writer event(event_);
  event.add_double(event_wall_time, seconds_since_1970());
  event.add_int64(event_step, step);
  fill(event);
  const uint64_t length = event_.size();
  for (const std::string_view part : {bytes_of(length), std::string_view(event_)}) {
    file_.write(part);
    file_.write(bytes_of(masked_crc32c(part)));
  }
}

// TensorBoard reads a folder's files in the order of their names.
EventFile::EventFile(const fs::path& folder, int64_t first_step)
    : file_(folder / fmt::format("events.out.tfevents.{:.6f}.megatrain", seconds_since_1970())) {
  write_event(0, [](protozero::pbf_writer& event) { event.add_string(event_file_version, "brain.Event:2"); });
  write_event(first_step, [](protozero::pbf_writer& event) {
    protozero::pbf_writer(event, event_session_log).add_enum(session_log_status, session_start);
  });
}

void EventFile::add_scalar(int64_t step, std::string_view tag, double value) {
  write_event(step, [&](protozero::pbf_writer& event) {
    protozero::pbf_writer summary(event, event_summary);
    protozero::pbf_writer entry(summary, summary_value);
    entry.add_string(value_tag, tag.data(), tag.size());
    entry.add_float(value_simple, static_cast<float>(value));
  });
}

}  // namespace megatrain
