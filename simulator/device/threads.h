// How the simulator blocks the job's threads, and how it starts threads of its own.
#pragma once

#include <functional>

namespace ranktape::sim {

// Runs `wait`, which may block for ever. Every wait of a job's thread must go through here. The
// work that it waits for may be a queued PyTorch op, which needs Python's interpreter lock. So if
// the caller holds that lock, it is released for the duration.
void BlockThread(const std::function<void()>& wait);

// Turns that release of the lock on or off. It may be on only while a Python interpreter is
// running.
void ShareInterpreterLock(bool share);

// Starts a detached thread with all signals blocked, so that it takes none that are meant for the
// job.
void StartThread(const char* name, std::function<void()> body);

}  // namespace ranktape::sim
