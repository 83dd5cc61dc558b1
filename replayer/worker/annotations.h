// Helpers for calling the recorder's annotation API (recorder/shared/annotate.h) from a replay
// worker. Through it, the worker passes on what CUDA and NCCL calls do not show, such as the
// original sites, steps and group names.
//
// The API's functions are weak symbols. They are null when the worker runs without the recorder.
#pragma once

#include <utility>

#include "recorder/shared/annotate.h"

namespace ranktape {

// Calls a ranktape_* function if it is there. Otherwise it returns zero.
template <typename Result, typename... Parameters, typename... Arguments>
Result Annotate(Result (*function)(Parameters...), Arguments... arguments) {
  return function != nullptr ? function(arguments...) : Result();
}

// Calls `set(1)` now and `set(0)` at the end of the scope, unless `wanted` is false. Two scopes
// with the same function must not nest.
class Switch {
 public:
  explicit Switch(void (*set)(int), bool wanted = true) : set_(wanted ? set : nullptr) {
    Annotate(set_, 1);
  }
  Switch(const Switch&) = delete;
  Switch& operator=(const Switch&) = delete;
  ~Switch() { Annotate(set_, 0); }

 private:
  void (*set_)(int);
};

// While one of these exists, this thread's calls are not recorded. It hides the work that the
// worker does for itself, such as filling buffers. These scopes may nest.
class Quiet : Switch {
 public:
  Quiet() : Switch(ranktape_set_quiet, depth_++ == 0) {}
  ~Quiet() { --depth_; }

 private:
  static inline thread_local int depth_ = 0;
};

// Sets the site that is recorded for this thread's next actions. `site` must stay valid.
inline void SetSite(const char* site) {
  thread_local const char* current = nullptr;
  if (std::exchange(current, site) != site) Annotate(ranktape_set_site, site);
}

}  // namespace ranktape
