#include "base/characters.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

namespace ranktape {
namespace {

struct Character {
  utf8proc_int32_t code = 0;
  size_t length = 0;  // 0 if the bytes are not UTF-8.
};

Character FirstCharacter(std::string_view text) {
  Character first;
  const utf8proc_ssize_t length =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                       static_cast<utf8proc_ssize_t>(text.size()), &first.code);
  first.length = std::max<utf8proc_ssize_t>(length, 0);
  return first;
}

bool IsSafeToShow(utf8proc_int32_t code) {
  const auto within = [&](int first, int last) { return code >= first && code <= last; };
  // Unicode's Bidi_Control property, which utf8proc does not have.
  const bool changes_direction =
      code == 0x61C || within(0x200E, 0x200F) || within(0x202A, 0x202E) || within(0x2066, 0x2069);
  const bool is_forbidden_in_xml = within(0xFFFE, 0xFFFF);
  const utf8proc_category_t category = utf8proc_category(code);
  return category != UTF8PROC_CATEGORY_CC && category != UTF8PROC_CATEGORY_ZL &&
         category != UTF8PROC_CATEGORY_ZP && !changes_direction && !is_forbidden_in_xml;
}

std::string EscapeUnsafe(std::string_view text, std::string_view kept_controls, size_t limit) {
  std::string out;
  while (!text.empty()) {
    if (out.size() >= limit) return out + "…";
    const size_t length = kept_controls.find(text[0]) != text.npos ? 1 : LegibleLength(text);
    if (length == 0) absl::StrAppendFormat(&out, "\\x%02x", static_cast<uint8_t>(text[0]));
    out += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

}  // namespace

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

std::string WithValidUtf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    // A trace can have a gigabyte of ASCII around its one bad byte, so valid runs are copied whole.
    size_t valid = 0;
    for (size_t length = 1; length > 0 && valid < bytes.size(); valid += length)
      length = absl::ascii_isascii(bytes[valid]) ? 1 : FirstCharacter(bytes.substr(valid)).length;
    text += bytes.substr(0, valid);
    if (valid == bytes.size()) break;
    text += "\uFFFD";
    bytes.remove_prefix(valid + 1);
  }
  return text;
}

size_t LegibleLength(std::string_view text) {
  // Nearly all that ranktape prints is ASCII, which needs no call into the library.
  if (absl::ascii_isprint(text[0])) return 1;
  const Character first = FirstCharacter(text);
  return first.length > 0 && IsSafeToShow(first.code) ? first.length : 0;
}

std::string Printable(std::string_view text) { return EscapeUnsafe(text, "", SIZE_MAX); }

std::string PrintableLines(std::string_view text) { return EscapeUnsafe(text, "\n\t", SIZE_MAX); }

std::string PrintableUpTo(std::string_view text, size_t limit) {
  return EscapeUnsafe(text, "", limit);
}

}  // namespace ranktape
