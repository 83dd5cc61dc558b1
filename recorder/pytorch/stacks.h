// The recorder's stack source: a thread's Python frames, followed on an autograd thread by those
// of the thread that called backward().
#pragma once

namespace ranktape::pytorch {

// False if this Python's frames cannot be read.
bool InstallStackSource();

// These bracket a backward pass on the thread that asks for it. Both need the GIL.
void EnterBackward();
void LeaveBackward();

}  // namespace ranktape::pytorch
