#include "io/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <sstream>

#include "core/error.hpp"

namespace megatrain {

Descriptor::Descriptor(const fs::path& path) : number_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (number_ < 0) throw Failure("{}: cannot be opened: {}.", path.string(), system_error_text());
}

Descriptor::~Descriptor() { close(number_); }

bool Descriptor::is_locked_by_another() const { return flock(number_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; }

std::string system_error_text() { return std::generic_category().message(errno); }

void require_input_file(const fs::path& path) {
  if (access(path.c_str(), R_OK) != 0) throw InputError("{}: cannot be read: {}.", path.string(), system_error_text());
  if (fs::is_directory(path)) throw InputError("{}: is a folder, and a file is needed.", path.string());
  if (!fs::is_regular_file(path))
    throw InputError("{}: is not a regular file. Save its contents to one.", path.string());
  if (fs::file_size(path) == 0) throw InputError("{}: the file is empty.", path.string());
}

void require_writable_folder(const fs::path& folder, std::string_view role) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error) {
    const PendingFile probe(folder / "probe");
    if (std::ofstream(probe.path())) return;
    error.assign(errno, std::generic_category());
  }
  throw InputError("{}: cannot be written, and is {}: {}.", folder.string(), role, error.message());
}

std::string read_text_file(const fs::path& path, int64_t most_bytes) {
  require_input_file(path);
  if (static_cast<int64_t>(fs::file_size(path)) > most_bytes) {
    throw InputError("{}: is longer than the {} bytes that such a file may have.", path.string(),
                     fmt::group_digits(most_bytes));
  }
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

PendingFile::PendingFile(fs::path destination)
    : destination_(std::move(destination)),
      temporary_(fmt::format("{}.{:08x}{}", destination_.string(), std::random_device()(), suffix)) {}

PendingFile::~PendingFile() {
  std::error_code ignored;
  fs::remove(temporary_, ignored);
}

void PendingFile::commit() {
  if (fsync(Descriptor(temporary_).number()) != 0) {
    throw Failure("{}: cannot be written: {}.", destination_.string(), system_error_text());
  }
  fs::rename(temporary_, destination_);
  fsync(Descriptor(fs::absolute(destination_).parent_path()).number());  // some file systems cannot, and need not
}

OutputFile::OutputFile(const fs::path& path) : path_(path), file_(std::fopen(path.c_str(), "ab")) {
  check(file_ != nullptr);
}

void OutputFile::write(std::string_view bytes) {
  check(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
}

void OutputFile::flush() { check(std::fflush(file_.get()) == 0); }

void OutputFile::check(bool succeeded) const {
  if (!succeeded) throw Failure("{}: cannot be written: {}.", path_.string(), system_error_text());
}

void replace_file(const fs::path& path, std::string_view contents) {
  PendingFile pending(path);
  OutputFile file(pending.path());
  file.write(contents);
  file.flush();
  pending.commit();
}

MappedFile::MappedFile(const fs::path& path) {
  const Descriptor file(path);
  size_ = lseek(file.number(), 0, SEEK_END);
  data_ = mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.number(), 0);
  if (data_ == MAP_FAILED) throw Failure("{}: cannot be mapped: {}.", path.string(), system_error_text());
}

MappedFile::~MappedFile() { munmap(data_, size_); }

}  // namespace megatrain
