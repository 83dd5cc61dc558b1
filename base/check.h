// Checks the program's own invariants, in every build.
//
// A failed check is a bug in ranktape. Never use one for a condition that bad input can cause,
// which needs an error, or in code that runs inside the recorded job, which must not be aborted.
#pragma once

#include <cstdio>
#include <cstdlib>

namespace ranktape {

[[noreturn, gnu::cold, gnu::noinline]] inline void FailCheck(const char* file, int line,
                                                             const char* condition) {
  std::fprintf(stderr, "ranktape: internal error at %s:%d: expected %s\n", file, line, condition);
  std::abort();
}

}  // namespace ranktape

#define RANKTAPE_CHECK(condition) \
  ((condition) ? void() : ::ranktape::FailCheck(__FILE__, __LINE__, #condition))
