// Gives a hook the id of the stack to put on its record.
//
// If the program has named a site for the thread, that is the stack. Otherwise it comes from the
// stack source, which normally reads Python frames (interpreter.h). A program with neither gets its
// native frames (unwinding.h).
#pragma once

#include <atomic>
#include <cstdint>

#include "recorder/preload/ring_writer.h"
#include "recorder/preload/stacks/unwinding.h"
#include "recorder/shared/annotate.h"

#define CALLER __builtin_return_address(0)

extern "C" int Py_IsInitialized() __attribute__((weak));

namespace ranktape::preload {

[[gnu::visibility("hidden")]] extern std::atomic<bool> has_stack_source;

// Returns the thread's site or the stack source's stack, or 0 if there is neither.
uint32_t GivenStack();

// False in a Python process, whose native frames say nothing about the user's program.
inline bool WantsNativeFrames() {
  return __builtin_expect(Py_IsInitialized == nullptr && !thread.has_site &&
                              !has_stack_source.load(std::memory_order_relaxed),
                          1) != 0;
}

// Returns the given stack, or else the innermost few native frames. `caller` is the hook's CALLER.
[[gnu::always_inline]] inline uint32_t QuickStack(void* caller) {
  return WantsNativeFrames() ? NativeStack(caller, kFewNativeFrames) : GivenStack();
}

// The same, with more native frames. Use it for calls that are rare, or that are reached through
// layers of libraries.
[[gnu::always_inline]] inline uint32_t WholeStack() {
  return WantsNativeFrames() ? NativeStack(CALLER, kMaxNativeFrames) : GivenStack();
}

// Returns the id of a stack that is given as text, with one frame on each line.
uint32_t StackOfText(const char* frames);

void SetStackSource(const ranktape_stack_source* source);

}  // namespace ranktape::preload
