// Reads a thread's Python stack straight from CPython's data structures, with no call into Python
// and without the GIL. The hooks use it inside a job, and the supervisor uses it from outside on a
// stalled process. It needs only libc.
//
// The caller supplies a `Reader` for the memory. Its method `Read<T>(address)` must return zero for
// an address that cannot be read.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>

namespace ranktape::python {

inline constexpr int kAbsent = -1;

// Where one release of Python keeps the fields that we read. These are byte offsets in 64-bit
// builds with a GIL, taken from each release's headers.
struct Layout {
  int minor;
  int thread_top;    // PyThreadState: frame, cframe or current_frame.
  int cframe_frame;  // _PyCFrame: current_frame.
  int frame_previous;
  int frame_code;
  int frame_instruction;  // An index where `code_bytecode` is absent, else a pointer.
  int frame_owner;
  int code_file;
  int code_function;
  int code_lines;
  int code_first_line;
  int code_first_traceable;
  int code_bytecode;
  int ascii_characters;
  int wide_characters;
};

inline constexpr std::array<Layout, 7> kLayouts = {{
    {8, 24, kAbsent, 24, 32, 104, kAbsent, 104, 112, 120, 40, kAbsent, kAbsent, 48, 72},
    {9, 24, kAbsent, 24, 32, 104, kAbsent, 104, 112, 120, 40, kAbsent, kAbsent, 48, 72},
    {10, 24, kAbsent, 24, 32, 96, kAbsent, 104, 112, 120, 40, kAbsent, kAbsent, 48, 72},
    {11, 56, 8, 48, 32, 56, 69, 112, 120, 136, 72, 168, 184, 48, 72},
    {12, 56, 0, 8, 0, 56, 70, 112, 120, 136, 68, 176, 192, 40, 56},
    {13, 72, kAbsent, 8, 0, 56, 70, 112, 120, 136, 68, 184, 200, 40, 56},
    {14, 72, kAbsent, 8, 0, 56, 74, 112, 120, 136, 68, 192, 208, 40, 56},
}};

// Returns the layout of Python 3.`minor`, or null if that release is not known.
constexpr const Layout* LayoutOf(uint64_t minor) {
  for (const Layout& layout : kLayouts) {
    if (static_cast<uint64_t>(layout.minor) == minor) return &layout;
  }
  return nullptr;
}

// Bounds the cost of a hook under deep recursion.
inline constexpr size_t kMaxFrames = 256;

struct Frame {
  uintptr_t code;
  int64_t offset;  // Of the current instruction, in bytes.
  bool is_generator;
};

// The storage of a Python str.
struct Characters {
  uintptr_t address;
  int64_t length;
  int width;  // In bytes.
};

// "file:line\tfunction", ending in a null.
using FrameText = std::array<char, 1200>;

template <typename Reader>
class Interpreter {
 public:
  constexpr Interpreter(const Layout& layout, Reader& reader) : layout_(layout), reader_(reader) {}

  // Visits a thread's frames, innermost first.
  template <typename Visit>
  [[gnu::always_inline]] void Walk(uintptr_t thread, Visit visit) const {
    uintptr_t frame = Word(thread + layout_.thread_top);
    if (frame != 0 && layout_.cframe_frame != kAbsent) frame = Word(frame + layout_.cframe_frame);
    for (size_t depth = 0; frame != 0 && depth < kMaxFrames;
         frame = Word(frame + layout_.frame_previous), ++depth) {
      const uint8_t owner = layout_.frame_owner == kAbsent ? 0 : Byte(frame + layout_.frame_owner);
      if (owner >= kOwnedByInterpreter) continue;
      const uintptr_t code = Word(frame + layout_.frame_code) & ~kReferenceTagBits;
      if (code == 0) continue;
      const uintptr_t at = frame + layout_.frame_instruction;
      const int64_t offset = layout_.code_bytecode == kAbsent
                                 ? Integer(at) * (layout_.minor < 10 ? 1 : kInstructionBytes)
                                 : static_cast<int64_t>(Word(at) - code - layout_.code_bytecode);
      visit(Frame{code, offset, owner == kOwnedByGenerator});
    }
  }

  uintptr_t File(const Frame& frame) const { return Word(frame.code + layout_.code_file); }
  uintptr_t Function(const Frame& frame) const { return Word(frame.code + layout_.code_function); }
  int64_t FirstLine(const Frame& frame) const {
    return Integer(frame.code + layout_.code_first_line);
  }

  Characters CharactersOf(uintptr_t text) const {
    const uint8_t state = Byte(text + kTextState);
    const uintptr_t wide = text + layout_.wide_characters;
    const bool is_compact = (state & 0x20) != 0;
    const bool is_ascii = (state & 0x40) != 0;
    return {.address = !is_compact ? Word(wide)
                       : is_ascii  ? text + layout_.ascii_characters
                                   : wide,
            .length = Size(text),
            .width = (state >> 2) & 7};
  }

  // Whether sys._getframe would show it: Python hides a frame that is still being set up.
  bool IsShown(const Frame& frame) const {
    return layout_.code_first_traceable == kAbsent || frame.is_generator ||
           frame.offset >= Integer(frame.code + layout_.code_first_traceable) * kInstructionBytes;
  }

  // Returns false if the layout is wrong, or if the frame changed while it was being read.
  // `code_type` is the address of PyCode_Type.
  bool IsSound(const Frame& frame, uintptr_t code_type) const {
    const auto has_flag = [&](uintptr_t object, uintptr_t flag) {
      return (Word(Word(object + kObjectType) + kTypeFlags) & flag) != 0;
    };
    return Word(frame.code + kObjectType) == code_type && has_flag(File(frame), kIsText) &&
           has_flag(Function(frame), kIsText) &&
           has_flag(Word(frame.code + layout_.code_lines), kIsBytes) &&
           frame.offset >= -kInstructionBytes &&
           (layout_.code_bytecode == kAbsent ||
            frame.offset <= Size(frame.code) * kInstructionBytes);
  }

  void Describe(const Frame& frame, FrameText& text) const {
    constexpr size_t kRoomAfterFile = 176;
    char* const end = text.data() + text.size() - 1;
    char* out = CopyText(File(frame), text.data(), end - kRoomAfterFile);
    out += std::snprintf(out, end - out, ":%ld\t", Line(frame));
    *CopyText(Function(frame), out, end) = '\0';
  }

 private:
  static constexpr int64_t kInstructionBytes = 2;
  static constexpr uintptr_t kReferenceTagBits = 3;
  static constexpr uint8_t kOwnedByGenerator = 1;
  // From this owner on, a frame only marks where C entered the interpreter.
  static constexpr uint8_t kOwnedByInterpreter = 3;
  // The same in every release.
  static constexpr int kObjectType = 8;
  static constexpr int kObjectSize = 16;
  static constexpr int kBytesData = 32;
  static constexpr int kTextState = 32;
  static constexpr int kTypeFlags = 168;
  static constexpr uintptr_t kIsBytes = 1 << 27;
  static constexpr uintptr_t kIsText = 1 << 28;
  // Far above any real one. It bounds the work on memory that changed under an outside reader.
  static constexpr int64_t kMaxLineTable = 1 << 22;

  uintptr_t Word(uintptr_t at) const { return reader_.template Read<uintptr_t>(at); }
  int64_t Integer(uintptr_t at) const { return reader_.template Read<int32_t>(at); }
  uint8_t Byte(uintptr_t at) const { return reader_.template Read<uint8_t>(at); }
  int64_t Size(uintptr_t object) const { return static_cast<int64_t>(Word(object + kObjectSize)); }

  // Copies a str as UTF-8, as far as it fits.
  char* CopyText(uintptr_t text, char* out, const char* end) const {
    auto [at, length, width] = CharactersOf(text);
    for (; length > 0 && end - out >= 4; --length, at += width) {
      uint32_t c = width == 4   ? reader_.template Read<uint32_t>(at)
                   : width == 2 ? reader_.template Read<uint16_t>(at)
                                : Byte(at);
      if (c < ' ' || (c >= 0xd800 && c <= 0xdfff) || c > 0x10ffff) c = '?';
      const int trailing = c < 0x80 ? 0 : c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
      *out++ = static_cast<char>(trailing == 0 ? c : (0xff80 >> trailing) | (c >> (6 * trailing)));
      for (int n = trailing - 1; n >= 0; --n) {
        *out++ = static_cast<char>(0x80 | ((c >> (6 * n)) & 0x3f));
      }
    }
    return out;
  }

  // Returns the frame's current line. A code object's line table lists ranges of instructions, each
  // with its change of line number. A range that has no line gets that of the range before it.
  int64_t Line(const Frame& frame) const {
    const uintptr_t table = Word(frame.code + layout_.code_lines);
    uintptr_t at = table + kBytesData;
    const uintptr_t end = at + std::clamp<int64_t>(Size(table), 0, kMaxLineTable);
    int64_t line = FirstLine(frame);
    for (int64_t covered = 0; at < end && covered <= frame.offset;) {
      if (layout_.minor > 10) {
        covered += ((Byte(at) & 7) + 1) * kInstructionBytes;
        line += LineChange(at, end);
        continue;
      }
      covered += Byte(at);
      const auto change = static_cast<int8_t>(Byte(at + 1));
      at += 2;
      if (layout_.minor == 10 ? change != INT8_MIN : covered <= frame.offset) line += change;
    }
    return line;
  }

  // Consumes one entry of 3.11's table. Only an entry's first byte has its top bit set.
  int64_t LineChange(uintptr_t& at, uintptr_t end) const {
    const int form = (Byte(at++) >> 3) & 15;
    int64_t change = form >= 10 && form <= 12 ? form - 10 : 0;
    if (form == 13 || form == 14) {
      int64_t value = 0;
      for (int shift = 0, more = 1; more != 0 && at < end && shift < 36; shift += 6, ++at) {
        value |= int64_t{Byte(at) & 63} << shift;
        more = Byte(at) & 64;
      }
      change = (value & 1) != 0 ? -(value >> 1) : value >> 1;
    }
    while (at < end && (Byte(at) & 0x80) == 0) ++at;
    return change;
  }

  const Layout& layout_;
  Reader& reader_;
};

}  // namespace ranktape::python
