#pragma once

#include <bit>
#include <cstring>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "core/ownership.hpp"
#include "core/range.hpp"

namespace megatrain {

namespace fs = std::filesystem;

/// An open file or folder. Threads may share it.
class Descriptor : Immovable {
 public:
  enum class Mode : uint8_t {
    read,
    update,
    scratch  ///< a new file beside `path` that has no name, and so ends with its process
  };

  explicit Descriptor(const fs::path& path, Mode mode = Mode::read);
  ~Descriptor();

  int number() const { return number_; }
  /// Otherwise this one now holds the lock, if the file system has locks, until it closes or its process dies.
  bool is_locked_by_another() const;

  int64_t size() const;
  /// Gives the bytes read, which are fewer only at the end of the file.
  size_t read_some(int64_t at, std::span<std::byte> bytes) const;
  template <class T>
  void read(int64_t at, std::span<T> values) const {
    if (read_some(at, std::as_writable_bytes(values)) != values.size_bytes()) throw_too_short();
  }
  void write(int64_t at, std::span<const std::byte> bytes) const;
  /// Takes the disk space for the file's first `bytes` now, on file systems that can.
  void reserve(int64_t bytes) const;
  /// Starts to put on disk what was written, and frees the cached pages that are there, for the next writes to reuse.
  void start_sync() const;
  /// Waits until what was written is on disk.
  void sync() const;
  /// Advice, which a file system may ignore: start writing these bytes to disk, or free them, as they are not needed.
  void start_sync(Range bytes) const;
  void discard(Range bytes) const;

 private:
  [[noreturn]] void throw_too_short() const;

  fs::path path_;
  int number_;
};

/// The little-endian value at byte `at`, which need not be aligned.
template <class T>
T value_at(std::string_view bytes, int64_t at) {
  static_assert(std::endian::native == std::endian::little);
  T value{};
  std::memcpy(&value, bytes.data() + at, sizeof value);
  return value;
}

/// What errno says.
std::string system_error_text();

/// Throws an InputError unless `path` is a readable regular file that is not empty.
void require_input_file(const fs::path& path);
/// Creates a folder and its parents. Throws an InputError that calls it `role` unless files can be made in it.
void require_writable_folder(const fs::path& folder, std::string_view role);

/// Throws an InputError if the file is longer than `most_bytes`.
std::string read_text_file(const fs::path& path, int64_t most_bytes);

/// A file that appears under its name only when it is whole and on disk. Until then it has a temporary name beside
/// it, and is removed if it is abandoned.
class PendingFile : Immovable {
 public:
  explicit PendingFile(fs::path destination);
  ~PendingFile();

  const fs::path& path() const { return temporary_; }
  void commit();

  /// Removes the temporary files that killed jobs left in `folder`, of names that start with `prefix`: at once if the
  /// job ran on this host, and otherwise after a day.
  static void remove_abandoned(const fs::path& folder, std::string_view prefix);

  static constexpr std::string_view suffix = ".partial";

 private:
  fs::path destination_;
  fs::path temporary_;
};

/// A file that is written from its end, with every write checked.
class OutputFile {
 public:
  explicit OutputFile(const fs::path& path);

  void write(std::string_view bytes);
  void flush();

 private:
  void check(bool succeeded) const;
  static void close(std::FILE* file) { static_cast<void>(std::fclose(file)); }

  fs::path path_;
  Owned<std::FILE*, close> file_;
};

void replace_file(const fs::path& path, std::string_view contents);
/// Makes `path` a hard link to `original`, or a copy on a file system without those.
void replace_with_twin(const fs::path& path, const fs::path& original);

/// A whole file, mapped for reading.
class MappedFile : Immovable {
 public:
  /// At least `spare` zeros follow it.
  explicit MappedFile(const fs::path& path, int64_t spare = 0);
  ~MappedFile();

  const std::byte* data() const { return static_cast<const std::byte*>(data_); }
  int64_t size() const { return size_; }
  std::string_view bytes() const { return {static_cast<const char*>(data_), static_cast<size_t>(size_)}; }

 private:
  void* data_ = nullptr;
  int64_t size_ = 0, spare_;
};

}  // namespace megatrain
