// The recorder's profiler plugin for NCCL, which `record --device-events` turns on.
//
// NCCL loads at most one plugin. It reads NCCL_PROFILER_PLUGIN, opens a library, and looks up a
// table of functions there. The hooks on getenv and dlsym step in at the first and the last of
// these. If the job has a plugin of its own, NCCL opens that as usual, and gets our table in front
// of the plugin's, in the same version. That plugin sees what it would have seen alone. If the job
// has none, NCCL is sent to the preload library.
#pragma once

#include "recorder/preload/loader/modules.h"

namespace ranktape::preload {

inline constexpr char kProfilerVariable[] = "NCCL_PROFILER_PLUGIN";

// Returns what NCCL should read from that variable, whose real value is `value` or null.
char* ProfilerToLoad(char* value);

inline bool IsProfilerTable(const char* name) { return After(name, "ncclProfiler_v") != nullptr; }

// The code at `caller` looks up the table `name` in `library`, which itself has `found` or null.
// Returns the table that it should get.
void* ProfilerTable(void* library, const char* name, void* found, void* caller);

}  // namespace ranktape::preload
