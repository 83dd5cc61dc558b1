// Defines a stub for every function of NVIDIA's libraries that the simulator does not implement. A
// program that uses one still links, and its call never reaches NVIDIA's real library. Stubs.cmake
// generates the list of stubs. They are weak symbols, so a real definition in the simulator
// replaces one.
//
// A stub ignores its parameters, and is declared without any. So this file must not include
// NVIDIA's headers, whose declarations would conflict.
#pragma once

namespace ranktape::sim {

// Each reports `name` as unsupported (device/unsupported.h), and returns an error code of its
// library.
int LackingInRuntime(const char* name);
int LackingInDriver(const char* name);
int LackingInNccl(const char* name);
// cuBLAS calls are treated as kernels: they succeed and do nothing while the thread is muted
// (device/context.h).
int LackingInCublas(const char* name);

}  // namespace ranktape::sim

#define RANKTAPE_SIM_STUB(library, name) \
  extern "C" __attribute__((weak)) int name() { return ::ranktape::sim::LackingIn##library(#name); }
