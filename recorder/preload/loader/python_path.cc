#include "recorder/preload/loader/python_path.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "recorder/preload/loader/exec_hooks.h"
#include "recorder/preload/loader/real.h"
#include "recorder/preload/ring_writer.h"
#include "recorder/preload/stacks/stacks.h"

namespace ranktape::preload {
namespace {

std::atomic<bool> was_asked{false};

}  // namespace

char* PythonPath(char* given) {
  was_asked = true;
  if (*additions.python_path == '\0') return given;
  const KeepErrno keep;
  // An interpreter that a program loads for itself came too late for the weak symbol.
  auto* is_initialized = Py_IsInitialized;
  if (is_initialized == nullptr)
    is_initialized = reinterpret_cast<int (*)()>(FindReal("Py_IsInitialized"));
  if (is_initialized == nullptr || is_initialized() != 0) return given;
  const char* folder = additions.python_path;
  const char* rest = given != nullptr ? given : "";
  if (std::strstr(rest, folder) != nullptr) return given;
  // It is never freed, like the rest of the environment.
  char* joined = nullptr;
  return asprintf(&joined, "%s%s%s", folder, *rest != '\0' ? ":" : "", rest) > 0 ? joined : given;
}

void NoteUnadaptedTorch(const Module& module) {
  if (was_asked || session == nullptr || !Same(module.Name(), "libtorch_python.so")) return;
  Emit({.text = TextId("shapes, steps and calls on Gloo groups are not recorded: this Python "
                       "ignores PYTHONPATH, as under -I or -E"),
        .kind = Kind::kNotice});
}

}  // namespace ranktape::preload
