// This calls zlib and zstd directly, because libarchive 3.6.2 loses what matters here. It does not
// check gzip's checksum, and from a stream that was cut short it drops the last block of up to
// 64 KiB, which is where the log of a killed job shows the failure.

#include "analysis/import/unpack.h"

#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include "analysis/import/json.h"
#include "analysis/import/logs/logs.h"
#include "analysis/import/pickle.h"
#include "base/characters.h"

namespace ranktape {
namespace {

// The same limit as for a file that is not compressed.
constexpr size_t kMaxUnpacked = size_t{2} << 30;
// A small file can unpack to gigabytes. Once the output is larger than both kTrustedBytes and
// kTrustedRatio times the input, it is only counted. If it stays below the limit, a second pass
// keeps it. So a file that is over the limit is refused without filling the memory first.
constexpr size_t kTrustedBytes = 32 << 20;
constexpr size_t kTrustedRatio = 100;
using Block = std::array<char, 1 << 16>;

struct Unpacked {
  size_t trusted = kTrustedBytes;
  size_t size = 0;
  std::string text;  // Shorter than `size` once it only counts.
  bool is_cut = false;

  absl::Status Append(const Block& block, size_t count, size_t consumed) {
    if ((size += count) > kMaxUnpacked) return BadInput("it unpacks to more than 2 GiB");
    if (size <= std::max(trusted, kTrustedRatio * consumed) && text.size() + count == size)
      text.append(block.data(), count);
    return absl::OkStatus();
  }
};

absl::Status Gunzip(std::string& bytes, Unpacked& unpacked) {
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(bytes.data()),
                  .avail_in = static_cast<uInt>(bytes.size())};
  constexpr int kGzipOnly = 16;
  if (inflateInit2(&stream, kGzipOnly + MAX_WBITS) != Z_OK) return CannotRun("zlib did not start");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  for (Block block;;) {
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    const int result = inflate(&stream, Z_NO_FLUSH);
    if ((unpacked.is_cut = result == Z_BUF_ERROR)) return absl::OkStatus();
    if (result != Z_OK && result != Z_STREAM_END) return BadInput("the gzip data is damaged");
    RETURN_IF_ERROR(
        unpacked.Append(block, block.size() - stream.avail_out, bytes.size() - stream.avail_in));
    if (result != Z_STREAM_END) continue;
    // Another member may follow, or padding.
    if (stream.avail_in == 0 || *stream.next_in == 0) return absl::OkStatus();
    inflateReset(&stream);
  }
}

absl::Status Unzstd(const std::string& bytes, Unpacked& unpacked) {
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                   ZSTD_freeDCtx);
  ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
  for (Block block;;) {
    ZSTD_outBuffer out{block.data(), block.size(), 0};
    const size_t wanted = ZSTD_decompressStream(context.get(), &out, &in);
    if (ZSTD_isError(wanted) != 0) return BadInput("the zstd data is damaged");
    RETURN_IF_ERROR(unpacked.Append(block, out.pos, in.pos));
    if (in.pos < in.size || (wanted != 0 && out.pos > 0)) continue;
    unpacked.is_cut = wanted != 0;
    return absl::OkStatus();
  }
}

// Handles compressed data that was cut short, as the log of a killed job is. A log is kept up to
// its last whole line. Any other kind of file is useless without its end.
absl::StatusOr<std::string> WholeLines(std::string text) {
  if (LooksLikePickle(text) || LooksLikeJson(text) ||
      !(IsNcclLog(text) || HasTimeouts(text) || HasFailures(text)))
    return BadInput("the compressed data is cut short");
  text.resize(text.rfind('\n') + 1);
  return text.append(kCutLog);
}

}  // namespace

absl::StatusOr<std::string> Unpack(std::string bytes) {
  const bool is_gzip = bytes.starts_with("\x1f\x8b");
  if (!is_gzip && !bytes.starts_with("\x28\xb5\x2f\xfd")) return AsUtf8(std::move(bytes));
  Unpacked unpacked;
  const auto run = [&] { return is_gzip ? Gunzip(bytes, unpacked) : Unzstd(bytes, unpacked); };
  RETURN_IF_ERROR(run());
  if (const size_t size = unpacked.size; size > unpacked.text.size()) {
    unpacked = {.trusted = size};
    unpacked.text.reserve(size);
    RETURN_IF_ERROR(run());
  }
  return unpacked.is_cut ? WholeLines(std::move(unpacked.text)) : AsUtf8(std::move(unpacked.text));
}

}  // namespace ranktape
