// Finds CPython in this process, and makes its Python frames the stacks that go on records. It also
// records where the interpreter's state lies, so that the supervisor can read the stack of a
// stalled process from outside.
//
// Hooks run with a framework's locks held, where taking the GIL could deadlock. It is not needed: a
// thread's frames change only when that thread runs Python, and they keep their code objects alive.
#pragma once

namespace ranktape::preload {

// Called before a file is opened. Python opens its first modules with frames on its stack, which is
// an early chance to check our idea of their layout.
void LookForInterpreter();
// Whether ranktape's Python code runs in this process.
bool HasPythonAdapter();

}  // namespace ranktape::preload
