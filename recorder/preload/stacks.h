// The stack to put on a record.
#pragma once

#include <cstdint>

#include "recorder/annotate.h"

#define CALLER __builtin_return_address(0)

namespace ranktape::preload {

// From the thread's site or the stack source, or else just this return address: unwinding costs
// microseconds.
uint32_t QuickStack(void* caller);
// The same, with every native frame. For what is rare, or reached through libraries.
uint32_t WholeStack();
// Frames, one on each line.
uint32_t StackOfText(const char* frames);

void SetStackSource(const ranktape_stack_source* source);
// The thread that this one works for, or 0.
uint32_t CallerThread();

}  // namespace ranktape::preload
