#include "recorder/supervisor/cluster/mailbox.h"

#include <fcntl.h>

#include "base/files.h"
#include "recorder/supervisor/cluster/launch.h"
#include "recorder/supervisor/cluster/messages.capnp.h"
#include "recorder/supervisor/cluster/serialize.h"

namespace ranktape {

bool Mailbox::Has(const std::string& name) const { return access(PathOf(name).c_str(), F_OK) == 0; }

bool Mailbox::Claim(const std::string& name) const {
  return static_cast<bool>(
      Descriptor(open(PathOf(name).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)));
}

bool Mailbox::Put(const std::string& name, std::string_view bytes) const {
  const std::string content = SerializeMessage<cluster_schema::Envelope>([&](auto envelope) {
    envelope.setPayload(kj::arrayPtr(bytes.data(), bytes.size()).asBytes());
    envelope.setDigest(DigestOf(bytes));
  });
  const int fd = open(PathOf(name).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0) return false;
  const bool is_written = WriteAll(fd, content);
  return close(fd) == 0 && is_written;
}

std::optional<std::string> Mailbox::Get(const std::string& name) const {
  return ParseMessage<cluster_schema::Envelope>(
      ReadFile(PathOf(name)).value_or(""), [](auto envelope) -> std::optional<std::string> {
        const kj::ArrayPtr<const char> payload = envelope.getPayload().asChars();
        std::string bytes(payload.begin(), payload.end());
        if (DigestOf(bytes) != envelope.getDigest()) return std::nullopt;
        return bytes;
      });
}

}  // namespace ranktape
