// Removes temporary folders when a signal such as Ctrl-C's ends the process, which runs no
// destructor. A signal that is blocked, ignored or handled elsewhere is left alone.
#pragma once

#include <string>

namespace ranktape {

// Both are for one thread only. A forked child removes none of its parent's folders.
void RemoveOnSignal(const std::string& folder);
void ForgetOnSignal(const std::string& folder);

// Removes them now, for a process that is about to call _exit.
void RemoveLeftovers();

}  // namespace ranktape
