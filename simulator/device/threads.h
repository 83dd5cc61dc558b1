// The simulator's dealings with host threads: how the job's threads block, and how ours start.
#pragma once

#include <functional>

namespace ranktape::sim {

// Runs `wait`, which may block for ever. Queued PyTorch ops need Python's interpreter lock, so a
// caller that holds the lock gives it up meanwhile.
void BlockThread(const std::function<void()>& wait);

// Turns that hand-over on or off. It may be on only while an interpreter is running.
void ShareInterpreterLock(bool share);

// Starts a detached thread that takes none of the job's signals.
void StartThread(const char* name, std::function<void()> body);

}  // namespace ranktape::sim
