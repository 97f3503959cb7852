#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/ownership.hpp"
#include "core/range.hpp"

namespace megatrain {

namespace fs = std::filesystem;

/// An open file or folder, for reading.
class Descriptor : Immovable {
 public:
  explicit Descriptor(const fs::path& path);
  ~Descriptor();

  int number() const { return number_; }
  /// Otherwise this one now holds the lock, if the file system has locks, until it closes or its process dies.
  bool is_locked_by_another() const;

 private:
  int number_;
};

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

/// A whole file, mapped for reading.
class MappedFile : Immovable {
 public:
  explicit MappedFile(const fs::path& path);
  ~MappedFile();

  const std::byte* data() const { return static_cast<const std::byte*>(data_); }
  int64_t size() const { return size_; }

 private:
  void* data_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace megatrain
