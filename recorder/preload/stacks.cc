#include "recorder/preload/stacks.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "recorder/preload/journal.h"
#include "recorder/preload/real.h"

// An interpreter's native frames say nothing about the user's program.
extern "C" int Py_IsInitialized() __attribute__((weak));

namespace ranktape::preload {
namespace {

constexpr size_t kMaxFrames = 256;
constexpr int kMaxNativeFrames = 32;
constexpr size_t kMaxFrameBytes = 512;

struct Frames {
  uint32_t ids[kMaxFrames];
  size_t count = 0;

  void Add(const char* frame, size_t size = SIZE_MAX) {
    const uint32_t id = count < kMaxFrames ? TextId(frame, size) : 0;
    if (id != 0) ids[count++] = id;
  }
};

std::atomic<const ranktape_stack_source*> source{nullptr};
constinit thread_local Frames* collecting __attribute__((tls_model("initial-exec"))) = nullptr;

// The address is one before the return address, so that it lies in the calling line.
void AddNativeFrame(void* address, Frames& frames) {
  Dl_info info{};
  Dl_info own{};
  link_map* module = nullptr;
  if (dladdr1(address, &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) == 0) return;
  if (dladdr(&source, &own) != 0 && own.dli_fbase == info.dli_fbase) return;
  char frame[kMaxFrameBytes];
  size_t size = std::snprintf(frame, sizeof frame, "%s%s", kNativeFrame, module->l_name);
  if (module->l_name[0] == '\0') {
    size += std::max<ssize_t>(readlink("/proc/self/exe", frame + size, sizeof frame - size), 0);
  }
  if (size >= sizeof frame) return;
  std::snprintf(frame + size, sizeof frame - size, "+0x%lx",
                reinterpret_cast<uintptr_t>(address) - module->l_addr - 1);
  frames.Add(frame);
}

uint32_t NativeStack(void* const* addresses, int count) {
  const uint64_t key = Hash(addresses, count * sizeof *addresses);
  if (const uint32_t id = KnownStack(key)) return id;
  const KeepErrno keep;
  Frames frames;
  for (int i = 0; i < count; ++i) AddNativeFrame(addresses[i], frames);
  return DefineStack(key, frames.ids, frames.count);
}

bool WantsNativeFrames() {
  return !thread.has_site && source.load() == nullptr && Py_IsInitialized == nullptr;
}

uint32_t GivenStack() {
  if (thread.has_site) return thread.site;
  const ranktape_stack_source* given = source.load();
  const uint64_t key = given != nullptr ? given->key() : 0;
  if (key == 0) return 0;
  if (const uint32_t id = KnownStack(key)) return id;
  Frames frames;
  Frames* outer = collecting;
  collecting = &frames;
  given->frames([](const char* frame) { collecting->Add(frame); });
  collecting = outer;
  return DefineStack(key, frames.ids, frames.count);
}

}  // namespace

uint32_t QuickStack(void* caller) {
  return WantsNativeFrames() ? NativeStack(&caller, 1) : GivenStack();
}

uint32_t WholeStack() {
  if (!WantsNativeFrames()) return GivenStack();
  const KeepErrno keep;
  void* addresses[kMaxNativeFrames];
  return NativeStack(addresses, Muted(backtrace, addresses, kMaxNativeFrames));
}

uint32_t StackOfText(const char* text) {
  const uint64_t key = Hash(text, std::strlen(text));
  if (const uint32_t id = KnownStack(key)) return id;
  Frames frames;
  while (*text != '\0') {
    const size_t size = std::strcspn(text, "\n");
    frames.Add(text, size);
    text += size + (text[size] != '\0' ? 1 : 0);
  }
  return DefineStack(key, frames.ids, frames.count);
}

void SetStackSource(const ranktape_stack_source* given) { source = given; }

uint32_t CallerThread() {
  const ranktape_stack_source* given = source.load(std::memory_order_acquire);
  return given != nullptr && given->caller != nullptr ? given->caller() : 0;
}

}  // namespace ranktape::preload
