// The recorder's stack source: a thread's Python frames, followed on an autograd thread by those
// of the thread that called backward().
#pragma once

#include <cstdint>

namespace ranktape::pytorch {

// False if this Python's frames cannot be read.
bool InstallStackSource();

// A hash of this thread's own frames, or 0.
uint64_t PythonStackKey();

// These bracket a backward pass on the thread that asks for it. Both need the GIL.
void EnterBackward();
void LeaveBackward();

}  // namespace ranktape::pytorch
