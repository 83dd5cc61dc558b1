// Removes temporary folders when SIGINT, SIGTERM or SIGHUP ends the process. No destructor runs in
// that case, so TempFolder (files.h) registers its folder here. The handler is installed only for a
// signal that still has its default action, and it lets the process die of that signal afterwards.
#pragma once

#include <string>

namespace ranktape {

// These add a folder to the list and take it off again. They are not thread-safe. A forked child
// never removes a folder that its parent added.
void RemoveOnSignal(const std::string& folder);
void ForgetOnSignal(const std::string& folder);

// Removes the listed folders at once. Call it before _exit(), which runs no destructor either.
void RemoveLeftovers();

}  // namespace ranktape
