// Gives the recorder the Python stack of each thread in a PyTorch job.
//
// Autograd runs a GPU backward pass on threads of its own, which have no Python frames from the
// user's script. Such a thread's stack therefore continues with the frames of the thread that
// called backward(), so that an all-reduce which DDP makes there has `loss.backward()` as its site.
#pragma once

#include <cstdint>

namespace ranktape::pytorch {

// Returns false if this Python's frames cannot be read.
bool InstallStackSource();

// Returns a hash of this thread's own Python frames, or 0.
uint64_t PythonStackKey();

// Call these before and after a backward pass, on the thread that starts it, with the GIL held.
void EnterBackward();
void LeaveBackward();

}  // namespace ranktape::pytorch
