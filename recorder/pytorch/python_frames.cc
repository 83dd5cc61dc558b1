#include "recorder/pytorch/python_frames.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/types.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <thread>

#include "recorder/pytorch/safe_reader.h"

namespace ranktape::pytorch {
namespace {

// Bounds the cost of a hook under deep recursion.
constexpr size_t kMaxFrames = 256;
// A reader needs microseconds, so this only keeps a stopped one from blocking the job's exit.
constexpr std::chrono::seconds kReaderPatience(1);
constexpr int kAbsent = -1;

// Byte offsets in 64-bit builds with a GIL, taken from each release's headers.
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
  int code_first_line;
  int code_first_traceable;
  int code_bytecode;
};

constexpr std::array<Layout, 5> kLayouts = {{
    {10, 24, kAbsent, 24, 32, 96, kAbsent, 104, 112, 40, kAbsent, kAbsent},
    {11, 56, 8, 48, 32, 56, 69, 112, 120, 72, 168, 184},
    {12, 56, 0, 8, 0, 56, 70, 112, 120, 68, 176, 192},
    {13, 72, kAbsent, 8, 0, 56, 70, 112, 120, 68, 184, 200},
    {14, 72, kAbsent, 8, 0, 56, 74, 112, 120, 68, 192, 208},
}};

constexpr int kInstructionBytes = 2;
constexpr uintptr_t kReferenceTagBits = 3;
constexpr uint8_t kOwnedByGenerator = 1;
// From this owner on, a frame only marks where C entered the interpreter.
constexpr uint8_t kOwnedByInterpreter = 3;

// These only read, so they work without the GIL.
struct PythonApi {
  uintptr_t (*this_thread)();
  int (*line_at)(uintptr_t code, int offset);
  ssize_t (*length)(uintptr_t text);
  uint32_t (*character)(uintptr_t text, ssize_t index);
};

PythonApi api;
std::atomic<const Layout*> enabled_layout;
std::atomic<int> readers;

template <typename Function>
bool Find(const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
  return function != nullptr;
}

struct DirectReader {
  template <typename T>
  T Read(uintptr_t address) const {
    return *reinterpret_cast<const T*>(address);
  }
};

// Visits the frames that sys._getframe would show.
template <typename Reader, typename Visit>
void Walk(const Layout& layout, const Reader& reader, Visit visit) {
  const auto word = [&](uintptr_t at) { return reader.template Read<uintptr_t>(at); };
  const auto integer = [&](uintptr_t at) { return int64_t{reader.template Read<int32_t>(at)}; };
  const uintptr_t thread = api.this_thread();
  uintptr_t frame = thread == 0 ? 0 : word(thread + layout.thread_top);
  if (frame != 0 && layout.cframe_frame != kAbsent) frame = word(frame + layout.cframe_frame);
  for (size_t depth = 0; frame != 0 && depth < kMaxFrames;
       frame = word(frame + layout.frame_previous), ++depth) {
    const uint8_t owner = layout.frame_owner == kAbsent
                              ? 0
                              : reader.template Read<uint8_t>(frame + layout.frame_owner);
    if (owner >= kOwnedByInterpreter) continue;
    const uintptr_t code = word(frame + layout.frame_code) & ~kReferenceTagBits;
    if (code == 0) continue;
    int64_t offset = 0;
    if (layout.code_bytecode == kAbsent) {
      offset = integer(frame + layout.frame_instruction) * kInstructionBytes;
    } else {
      offset = word(frame + layout.frame_instruction) - (code + layout.code_bytecode);
      const bool started =
          offset >= integer(code + layout.code_first_traceable) * kInstructionBytes;
      if (!started && owner != kOwnedByGenerator) continue;
    }
    visit(KnownFrame{.code = code,
                     .file = word(code + layout.code_file),
                     .function = word(code + layout.code_function),
                     .first_line = integer(code + layout.code_first_line),
                     .offset = offset});
  }
}

template <typename Visit>
void WalkIfEnabled(Visit visit) {
  struct Reading {
    Reading() { ++readers; }
    ~Reading() { --readers; }
  } reading;
  if (const Layout* layout = enabled_layout) Walk(*layout, DirectReader(), visit);
}

bool Agree(const KnownFrame& known, const KnownFrame& read) {
  return known.code == read.code && known.file == read.file && known.function == read.function &&
         known.first_line == read.first_line && (known.offset < 0 || known.offset == read.offset);
}

// Python's own conversion to UTF-8 allocates objects, which needs the GIL.
void AppendText(uintptr_t text, std::string& out) {
  for (ssize_t i = 0, length = api.length(text); i < length; ++i) {
    uint32_t c = api.character(text, i);
    const bool surrogate = c >= 0xd800 && c <= 0xdfff;
    if (c < ' ' || surrogate) c = '?';
    if (c < 0x80) {
      out += static_cast<char>(c);
      continue;
    }
    const int trailing = c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
    out += static_cast<char>((0xff80 >> trailing) | (c >> (6 * trailing)));
    for (int n = trailing - 1; n >= 0; --n) {
      out += static_cast<char>(0x80 | ((c >> (6 * n)) & 0x3f));
    }
  }
}

}  // namespace

bool EnablePythonFrames(int minor, std::span<const KnownFrame> known) {
  const auto layout = std::ranges::find(kLayouts, minor, &Layout::minor);
  if (layout == kLayouts.end() || known.empty() ||
      !Find("PyGILState_GetThisThreadState", api.this_thread) ||
      !Find("PyCode_Addr2Line", api.line_at) || !Find("PyUnicode_GetLength", api.length) ||
      !Find("PyUnicode_ReadChar", api.character)) {
    return false;
  }
  std::vector<KnownFrame> read;
  Walk(*layout, SafeReader(), [&](const KnownFrame& frame) { read.push_back(frame); });
  if (read.size() < known.size() || !std::equal(known.begin(), known.end(), read.begin(), Agree)) {
    return false;
  }
  pthread_atfork(nullptr, nullptr, [] { readers = 0; });
  enabled_layout = &*layout;
  return true;
}

void DisablePythonFrames() {
  enabled_layout = nullptr;
  const auto deadline = std::chrono::steady_clock::now() + kReaderPatience;
  while (readers > 0 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

uint64_t PythonStackKey() {
  uint64_t key = 0;
  WalkIfEnabled([&](const KnownFrame& frame) {
    // The address of a code object is reused once it is freed, so it is not enough by itself.
    key = MixKey(key, frame.code ^ std::rotl(frame.file, 21) ^ std::rotl(frame.function, 42));
    key = MixKey(key, (frame.first_line << 32) + frame.offset) | 1;
  });
  return key;
}

std::vector<std::string> PythonStack() {
  std::vector<std::string> stack;
  WalkIfEnabled([&](const KnownFrame& frame) {
    const int line = api.line_at(frame.code, static_cast<int>(frame.offset));
    std::string& text = stack.emplace_back();
    AppendText(frame.file, text);
    text += ':';
    text += std::to_string(line < 0 ? frame.first_line : line);
    text += '\t';
    AppendText(frame.function, text);
  });
  return stack;
}

}  // namespace ranktape::pytorch
