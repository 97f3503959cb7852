#include "io/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <cerrno>
#include <csignal>
#include <fstream>
#include <random>
#include <sstream>

#include "core/error.hpp"
#include "parallel/host_name.hpp"

namespace megatrain {
namespace {

int open_descriptor(const fs::path& path, Descriptor::Mode mode) {
  if (mode != Descriptor::Mode::scratch)
    return open(path.c_str(), (mode == Descriptor::Mode::read ? O_RDONLY : O_RDWR) | O_CLOEXEC);
  const PendingFile named(path);
  return open(named.path().c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

uint32_t host_hash() {
  const std::string name = host_name();
  return XXH32(name.data(), name.size(), 0);
}

}  // namespace

Descriptor::Descriptor(const fs::path& path, Mode mode) : path_(path), number_(open_descriptor(path, mode)) {
  if (number_ < 0) throw Failure("{}: cannot be opened: {}.", path.string(), system_error_text());
}

Descriptor::~Descriptor() { close(number_); }

bool Descriptor::is_locked_by_another() const { return flock(number_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; }

int64_t Descriptor::size() const {
  struct stat status {};
  if (fstat(number_, &status) != 0) throw Failure("{}: cannot be read: {}.", path_.string(), system_error_text());
  return status.st_size;
}

size_t Descriptor::read_some(int64_t at, std::span<std::byte> bytes) const {
  size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count = pread(number_, bytes.data() + done, bytes.size() - done, at + static_cast<int64_t>(done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw Failure("{}: cannot be read: {}.", path_.string(), system_error_text());
    done += std::max<ssize_t>(count, 0);
  }
  return done;
}

void Descriptor::throw_too_short() const { throw Failure("{}: has become shorter while in use.", path_.string()); }

void Descriptor::write(int64_t at, std::span<const std::byte> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(number_, bytes.data() + done, bytes.size() - done, at + static_cast<int64_t>(done));
    if (count < 0 && errno != EINTR) throw Failure("{}: cannot be written: {}.", path_.string(), system_error_text());
    done += std::max<ssize_t>(count, 0);
  }
}

void Descriptor::reserve(int64_t bytes) const {
  if (fallocate(number_, 0, 0, bytes) != 0 && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
    throw Failure("{}: cannot be written: {}.", path_.string(), system_error_text());
}

void Descriptor::start_sync() const { posix_fadvise(number_, 0, 0, POSIX_FADV_DONTNEED); }  // `sync` sees any error

void Descriptor::sync() const {
  if (fsync(number_) != 0) throw Failure("{}: cannot be written: {}.", path_.string(), system_error_text());
}

void Descriptor::start_sync(Range bytes) const {
  sync_file_range(number_, bytes.first, bytes.count, SYNC_FILE_RANGE_WRITE);
}

void Descriptor::discard(Range bytes) const {
  fallocate(number_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, bytes.first, bytes.count);
}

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
      temporary_(fmt::format("{}.{:08x}{:08x}{:08x}{}", destination_.string(), host_hash(), getpid(),
                             std::random_device()(), suffix)) {}

PendingFile::~PendingFile() {
  std::error_code ignored;
  fs::remove(temporary_, ignored);
}

void PendingFile::commit() {
  Descriptor(temporary_).sync();
  fs::rename(temporary_, destination_);
  fsync(Descriptor(fs::absolute(destination_).parent_path()).number());  // some file systems cannot, and need not
}

void PendingFile::remove_abandoned(const fs::path& folder, std::string_view prefix) {
  std::error_code ignored;  // another job may be tidying too, and a shared cache may be read-only
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const fs::path& path = entry.path();
    const std::string tag = path.stem().extension().string();  // a dot, then the host, the process and a random number
    if (path.extension() != suffix || !path.filename().string().starts_with(prefix) || tag.size() != 25 ||
        tag.find_first_not_of("0123456789abcdef", 1) != std::string::npos) {
      continue;
    }
    const auto field = [&](size_t index) { return std::stoul(tag.substr(1 + 8 * index, 8), nullptr, 16); };
    const bool has_ended = field(0) == host_hash() && kill(static_cast<pid_t>(field(1)), 0) != 0 && errno == ESRCH;
    if (has_ended || entry.last_write_time(ignored) < fs::file_time_type::clock::now() - std::chrono::hours(24))
      fs::remove(path, ignored);
  }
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

void replace_with_twin(const fs::path& path, const fs::path& original) {
  PendingFile pending(path);
  std::error_code no_links;
  fs::create_hard_link(original, pending.path(), no_links);
  if (no_links) fs::copy_file(original, pending.path());
  pending.commit();
}

MappedFile::MappedFile(const fs::path& path, int64_t spare) : spare_(spare) {
  const Descriptor file(path);
  size_ = file.size();
  if (size_ == 0) return;
  if (spare > 0) data_ = mmap(nullptr, size_ + spare, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data_ != MAP_FAILED)
    data_ = mmap(data_, size_, PROT_READ, MAP_SHARED | (spare > 0 ? MAP_FIXED : 0), file.number(), 0);
  if (data_ == MAP_FAILED) throw Failure("{}: cannot be mapped: {}.", path.string(), system_error_text());
}

MappedFile::~MappedFile() {
  if (size_ > 0) munmap(data_, size_ + spare_);
}

}  // namespace megatrain
