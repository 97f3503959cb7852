#include "io/corpus/convert/byte_stream.hpp"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "io/corpus/parse/syntax.hpp"

namespace megatrain {

class ByteStream::Decoder : Immovable {
 public:
  explicit Decoder(std::string_view format) : name(format) {}
  virtual ~Decoder() = default;
  /// Takes from the front of both. Gives false if the input is damaged.
  virtual bool step(std::string_view& input, std::span<char>& output) = 0;

  std::string_view name;
  bool may_end = false;  ///< it is between two of the streams that a file may join
};

namespace {

class Gzip final : public ByteStream::Decoder {
 public:
  Gzip() : Decoder("gzip") {
    if (inflateInit2(&stream_, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  }
  ~Gzip() override { inflateEnd(&stream_); }

  bool step(std::string_view& input, std::span<char>& output) override {
    if (may_end) input.remove_prefix(std::min(input.find_first_not_of('\0'), input.size()));  // tapes pad with zeros
    if (may_end && input.empty()) return true;
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = static_cast<uInt>(input.size());
    stream_.next_out = reinterpret_cast<Bytef*>(output.data());
    stream_.avail_out = static_cast<uInt>(output.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    input.remove_prefix(input.size() - stream_.avail_in);
    output = output.last(stream_.avail_out);
    may_end = status == Z_STREAM_END;
    return may_end ? inflateReset(&stream_) == Z_OK : status == Z_OK || status == Z_BUF_ERROR;
  }

 private:
  z_stream stream_{};
};

class Zstd final : public ByteStream::Decoder {
 public:
  Zstd() : Decoder("zstd"), context_(ZSTD_createDCtx()) {
    // Large dumps are made with --long=31.
    if (!context_ || ZSTD_isError(ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, 31)) != 0)
      throw std::bad_alloc();
  }

  bool step(std::string_view& input, std::span<char>& output) override {
    if (may_end && input.empty()) return true;
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output.data(), output.size(), 0};
    const size_t status = ZSTD_decompressStream(context_.get(), &out, &in);
    input.remove_prefix(in.pos);
    output = output.subspan(out.pos);
    may_end = status == 0;
    return ZSTD_isError(status) == 0;
  }

 private:
  Owned<ZSTD_DCtx*, ZSTD_freeDCtx> context_;
};

}  // namespace

ByteStream::ByteStream(const fs::path& path) : file_(path) {
  uint32_t magic = 0;
  file_.read_some(0, std::as_writable_bytes(std::span(&magic, 1)));
  if ((magic & 0xffffff) == 0x088b1f) decoder_ = std::make_unique<Gzip>();
  if (magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START)
    decoder_ = std::make_unique<Zstd>();
  if (decoder_) input_.resize(1 << 17);
}

ByteStream::~ByteStream() = default;

bool ByteStream::append_to(std::string& bytes, size_t count) {
  const size_t before = bytes.size();
  bytes.resize(before + count);
  const std::span<char> output = std::span(bytes).last(count);
  const size_t added = decoder_ ? decode(output) : file_.read_some(position_, std::as_writable_bytes(output));
  position_ += static_cast<int64_t>(added);
  bytes.resize(before + added);
  return added == count;
}

size_t ByteStream::decode(std::span<char> output) {
  std::span<char> room = output;
  while (!room.empty()) {
    if (unused_.empty()) {
      unused_ = {input_.data(), file_.read_some(input_end_, std::as_writable_bytes(std::span(input_)))};
      input_end_ += std::ssize(unused_);
    }
    const bool file_has_ended = unused_.empty();
    const size_t before = room.size();
    sound_ = sound_ && decoder_->step(unused_, room);
    if (room.empty() || (sound_ && (!file_has_ended || room.size() < before))) continue;
    if (sound_ && decoder_->may_end) break;
    throw BadRecord(position_ + std::ssize(output) - std::ssize(room),
                    "the {} stream is {} here. Download or copy the file again.", decoder_->name,
                    sound_ ? "truncated" : "damaged");
  }
  return output.size() - room.size();
}

}  // namespace megatrain
