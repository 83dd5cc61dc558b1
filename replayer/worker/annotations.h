// The worker's way to the recorder's annotations, which are absent when it runs unrecorded.
#pragma once

#include <utility>

#include "recorder/shared/annotate.h"

namespace ranktape {

// Calls a ranktape_* function if there is one. Otherwise the result is zero.
template <typename Result, typename... Parameters, typename... Arguments>
Result Annotate(Result (*function)(Parameters...), Arguments... arguments) {
  return function != nullptr ? function(arguments...) : Result();
}

// Holds one of the recorder's switches on for a scope. Scopes of one switch must not nest.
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

// Keeps the worker's own work off the tape. These scopes may nest.
class Quiet : Switch {
 public:
  Quiet() : Switch(ranktape_set_quiet, depth_++ == 0) {}
  ~Quiet() { --depth_; }

 private:
  static inline thread_local int depth_ = 0;
};

// The site of what this thread does from now on. `site` must last.
inline void SetSite(const char* site) {
  thread_local const char* current = nullptr;
  if (std::exchange(current, site) != site) Annotate(ranktape_set_site, site);
}

}  // namespace ranktape
