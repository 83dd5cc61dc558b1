#include "recorder/supervisor/cluster/noticeboard.h"

#include <fcntl.h>

#include "base/files.h"
#include "recorder/supervisor/cluster/launch.h"

namespace ranktape {
namespace {

// An older, longer notice may have left its end behind.
struct Envelope {
  uint64_t bytes;
  uint64_t digest;
};

}  // namespace

bool Noticeboard::Has(const std::string& name) const {
  return access(PathOf(name).c_str(), F_OK) == 0;
}

bool Noticeboard::Claim(const std::string& name) const {
  return static_cast<bool>(
      Descriptor(open(PathOf(name).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)));
}

bool Noticeboard::Put(const std::string& name, std::string_view bytes) const {
  const int fd = open(PathOf(name).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0) return false;
  const bool is_written = WriteAll(fd, Pack(Envelope{bytes.size(), DigestOf(bytes)}).append(bytes));
  return close(fd) == 0 && is_written;
}

std::optional<std::string> Noticeboard::Get(const std::string& name) const {
  const std::string content = ReadFile(PathOf(name)).value_or("");
  std::string_view bytes = content;
  Envelope envelope{};
  if (!Unpack(bytes, envelope)) return std::nullopt;
  bytes = bytes.substr(0, envelope.bytes);
  return DigestOf(bytes) == envelope.digest ? std::optional<std::string>(bytes) : std::nullopt;
}

}  // namespace ranktape
