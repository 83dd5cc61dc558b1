// Finds CPython in this process, tells the supervisor where, and makes its frames the stacks.
//
// Hooks run with a framework's locks held, where taking the GIL could deadlock. None is needed: a
// thread's frames change only when that thread runs Python, and they keep their code objects alive.
#pragma once

namespace ranktape::preload {

// Called before a file is opened, since Python opens its first modules with frames on its stack.
void LookForInterpreter();
// Whether ranktape's Python code runs in this process.
bool HasPythonAdapter();

}  // namespace ranktape::preload
