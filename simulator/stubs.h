// Stand-ins for every entry point that the simulator lacks, so that a program still links and no
// call reaches NVIDIA's library. Stubs.cmake lists them. They are weak: a real definition wins.
//
// This file includes none of NVIDIA's headers, since a stub ignores its parameters.
#pragma once

namespace ranktape::sim {

// Each reports `name` and returns its library's error.
int LackingInRuntime(const char* name);
int LackingInDriver(const char* name);
int LackingInNccl(const char* name);
// Matrix arithmetic is a kernel like any other: it passes while the thread is muted.
int LackingInCublas(const char* name);

}  // namespace ranktape::sim

#define RANKTAPE_SIM_STUB(library, name) \
  extern "C" __attribute__((weak)) int name() { return ::ranktape::sim::LackingIn##library(#name); }
