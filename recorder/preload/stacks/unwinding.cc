#include "recorder/preload/stacks/unwinding.h"

#include <link.h>
#include <unwind.h>

#include <bit>

#include "recorder/preload/loader/real.h"
#include "recorder/preload/ring_writer.h"
#include "recorder/preload/stacks/native_frames.h"

namespace ranktape::preload {
namespace {

// With these full, at 2 MiB, new paths are unwound every time.
constexpr size_t kMaxPaths = 4096;
constexpr int kIndexBits = 14;
constexpr size_t kIndexSlots = 1 << kIndexBits;
constexpr size_t kMaxProbes = 8;

struct Return {
  const uintptr_t* place;  // On the stack.
  uintptr_t address;
};

// Filled once, and then only read.
struct Path {
  uint64_t key;
  uint32_t stack;
  uint32_t count;
  // After the last comes one that never matches, which spares each check a test for the end.
  Return returns[kMaxNativeFrames + 1];
};

constexpr uintptr_t kNoAddress = 1;

Path paths[kMaxPaths];
std::atomic<uint32_t> path_count{0};
std::atomic<const Path*> by_key[kIndexSlots];

uint64_t Extend(uint64_t key, uint64_t word) {
  return (std::rotl(key, 32) ^ word) * 0x9e3779b97f4a7c15;
}

std::atomic<const Path*>& SlotOf(uint64_t key, size_t probe) {
  return by_key[((key >> (64 - kIndexBits)) + probe) % kIndexSlots];
}

const Path* Find(uint64_t key, const uintptr_t* top) {
  for (size_t probe = 0; probe < kMaxProbes; ++probe) {
    const Path* path = SlotOf(key, probe).load(std::memory_order_acquire);
    if (path == nullptr || (path->key == key && path->returns[0].place == top - 1)) [[likely]]
      return path;
  }
  return nullptr;
}

void Remember(const Path& path) {
  if (path_count.load() >= kMaxPaths) return;
  const uint32_t number = path_count++;
  if (number >= kMaxPaths) return;
  paths[number] = path;
  for (size_t probe = 0; probe < kMaxProbes; ++probe) {
    const Path* empty = nullptr;
    if (SlotOf(path.key, probe).compare_exchange_strong(empty, &paths[number])) return;
  }
}

struct Unwinding {
  const uintptr_t* top;  // The stack pointer of NativeStack's caller.
  size_t depth;
  Path path;
  // Not so under a signal handler, or on a CPU that keeps return addresses elsewhere.
  bool can_be_checked = true;
};

_Unwind_Reason_Code AddReturn(_Unwind_Context* context, void* argument) {
  Unwinding& unwinding = *static_cast<Unwinding*>(argument);
  // What this gives is the frame's stack pointer at the call, just above its return address.
  const auto* pointer = reinterpret_cast<const uintptr_t*>(_Unwind_GetCFA(context));
  int was_interrupted = 0;
  const uintptr_t address = _Unwind_GetIPInfo(context, &was_interrupted);
  Path& path = unwinding.path;
  if (path.count == 0 && pointer < unwinding.top) return _URC_NO_REASON;
  if (address == 0) return _URC_END_OF_STACK;
  if (was_interrupted != 0 || pointer[-1] != address) unwinding.can_be_checked = false;
  path.returns[path.count++] = {pointer - 1, address + was_interrupted};
  return path.count < unwinding.depth ? _URC_NO_REASON : _URC_END_OF_STACK;
}

uint32_t StackOf(const Path& path) {
  uint64_t words[kMaxNativeFrames + 1] = {stack_epoch.load()};
  for (uint32_t i = 0; i < path.count; ++i) words[i + 1] = path.returns[i].address;
  const uint64_t key = Hash(words, (path.count + 1) * sizeof *words);
  if (const uint32_t stack = KnownStack(key)) return stack;
  uint32_t frames[kMaxNativeFrames];
  size_t count = 0;
  for (uint32_t i = 0; i < path.count; ++i) {
    // One before the return address lies in the calling line.
    char text[kMaxNativeFrameBytes];
    const size_t size = DescribeNativeFrame(path.returns[i].address - 1, text);
    if (size == 0) continue;
    frames[count] = TextId(text, size);
    // The ring is full. Without this frame, an outer one would pass for the site from now on.
    if (frames[count++] == 0) return 0;
  }
  return DefineStack(key, frames, count);
}

[[gnu::noinline, gnu::cold]] uint32_t Unwind(uint64_t key, const uintptr_t* top, size_t depth) {
  const KeepErrno keep;
  Unwinding unwinding{top, depth, {.key = key}};
  Muted(_Unwind_Backtrace, AddReturn, &unwinding);
  unwinding.path.returns[unwinding.path.count] = {&kNoAddress, 0};
  unwinding.path.stack = StackOf(unwinding.path);
  if (unwinding.path.stack != 0 && unwinding.can_be_checked) Remember(unwinding.path);
  return unwinding.path.stack;
}

uint64_t UnloadedLibraries() {
  uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* out) {
        *static_cast<uint64_t*>(out) = info->dlpi_subs;
        return 1;
      },
      &count);
  return count;
}

}  // namespace

[[gnu::noinline]] uint32_t NativeStack(void* caller, size_t depth) {
  // Equal return addresses mean frames of equal size, so each check stays within the live stack.
  const auto* top = static_cast<const uintptr_t*>(__builtin_dwarf_cfa());
  uint64_t key =
      Extend(reinterpret_cast<uintptr_t>(top) + stack_epoch.load(std::memory_order_relaxed),
             reinterpret_cast<uintptr_t>(caller));
  while (const Path* path = Find(key, top)) {
    const Return* at = path->returns;
#pragma GCC unroll 32
    for (size_t i = 0; i < kMaxNativeFrames; ++i, ++at) {
      if (*at->place != at->address) [[unlikely]]
        break;
    }
    if (at->address == 0) [[likely]]
      return path->stack;
    key = Extend(key, *at->place);
  }
  return Unwind(key, top, depth);
}

void AfterClosingLibrary() {
  static std::atomic<uint64_t> seen{0};
  const uint64_t unloaded = UnloadedLibraries();
  if (seen.exchange(unloaded) != unloaded) StartNewStackEpoch();
}

}  // namespace ranktape::preload
