// What the scenes of cuda_job share. A scene marks its parts on the tape, where a test finds them.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "recorder/shared/annotate.h"

#define EXPECT(call, result) ::Expect(static_cast<long>(call), result, __FILE__, __LINE__)
#define OK(call) EXPECT(call, 0)

inline void Expect(long got, long wanted, const char* file, int line) {
  if (got == wanted) return;
  std::fprintf(stderr, "%s:%d: got %ld, wanted %ld\n", file, line, got, wanted);
  std::_Exit(EXIT_FAILURE);
}

inline void Part(const std::string& name) { ranktape_notice(("part " + name).c_str()); }

inline constexpr size_t kMiB = 1 << 20;

// Each allocates 2 MiB in every family, and with `refused` expects the device's to fail.
void AllocateInEveryFamily(bool refused);
void MapAndRelease();
void ReachTheDriver();
void CopyAndSet();
void OrderStreams();
void FailRepeatedly();
void LaunchGraphs();
void SkipALaunch();
