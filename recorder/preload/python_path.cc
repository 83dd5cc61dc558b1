#include "recorder/preload/python_path.h"

#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "recorder/preload/journal.h"
#include "recorder/preload/real.h"
#include "recorder/preload/stacks.h"

namespace ranktape::preload {
namespace {

std::atomic<bool> was_asked{false};

}  // namespace

char* PythonPath(char* given) {
  was_asked = true;
  if (session == nullptr || Py_IsInitialized == nullptr || Py_IsInitialized() != 0) return given;
  const KeepErrno keep;
  const char* own = OwnModule().path();
  const char* slash = std::strrchr(own, '/');
  if (slash == nullptr) return given;
  char folder[PATH_MAX];
  std::snprintf(folder, sizeof folder, "%.*s/python", static_cast<int>(slash - own), own);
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
