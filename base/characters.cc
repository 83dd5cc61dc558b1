#include "base/characters.h"

#include <iconv.h>

#include <cstdint>

namespace ranktape {

absl::StatusOr<std::string> AsUtf8(std::string bytes) {
  if (!bytes.starts_with("\xFF\xFE") && !bytes.starts_with("\xFE\xFF")) return bytes;
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1)
    return BadInput("it is UTF-16, which this system cannot convert; save it as UTF-8");
  std::string text(bytes.size() / 2 * 3, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  if (unread > 0) {
    return BadInput("it starts as UTF-16, but is not at byte " +
                    std::to_string(bytes.size() - unread) + "; save it as UTF-8");
  }
  text.resize(text.size() - room);
  return text;
}

size_t LegibleLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= ' ' && lead != 0x7F ? 1 : 0;
  const size_t size = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC0 || lead > 0xF4 || text.size() < size) return 0;
  uint32_t code = lead & (0x7FU >> size);
  for (size_t i = 1; i < size; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3F);
  }
  const auto within = [&](uint32_t first, uint32_t last) { return code >= first && code <= last; };
  // Of two bytes, those below U+00A0 are the C1 controls.
  constexpr uint32_t kSmallest[] = {0, 0, 0xA0, 0x800, 0x10000};
  const bool is_valid =
      within(kSmallest[size], 0x10FFFF) && !within(0xD800, 0xDFFF) && !within(0xFFFE, 0xFFFF);
  const bool moves_text =
      code == 0x61C || within(0x200E, 0x200F) || within(0x2028, 0x202E) || within(0x2066, 0x2069);
  return is_valid && !moves_text ? size : 0;
}

}  // namespace ranktape
