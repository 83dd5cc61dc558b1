// The stack to put on a record.
#pragma once

#include <atomic>
#include <cstdint>

#include "recorder/preload/journal.h"
#include "recorder/preload/stacks/unwinding.h"
#include "recorder/shared/annotate.h"

#define CALLER __builtin_return_address(0)

extern "C" int Py_IsInitialized() __attribute__((weak));

namespace ranktape::preload {

[[gnu::visibility("hidden")]] extern std::atomic<bool> has_stack_source;

// From the thread's site or the stack source, or 0.
uint32_t GivenStack();

// An interpreter's native frames say nothing about the user's program.
inline bool WantsNativeFrames() {
  return __builtin_expect(Py_IsInitialized == nullptr && !thread.has_site &&
                              !has_stack_source.load(std::memory_order_relaxed),
                          1) != 0;
}

// The given stack, or else the innermost native frames.
[[gnu::always_inline]] inline uint32_t QuickStack(void* caller) {
  return WantsNativeFrames() ? NativeStack(caller, kFewNativeFrames) : GivenStack();
}

// The same, with more native frames. For what is rare, or reached through libraries.
[[gnu::always_inline]] inline uint32_t WholeStack() {
  return WantsNativeFrames() ? NativeStack(CALLER, kMaxNativeFrames) : GivenStack();
}

// Frames, one on each line.
uint32_t StackOfText(const char* frames);

void SetStackSource(const ranktape_stack_source* source);

}  // namespace ranktape::preload
