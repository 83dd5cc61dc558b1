// Asks the GPU driver, a library or a Python interpreter about itself, for `ranktape doctor`. Each
// probe runs in a child process with a deadline, because a broken installation may well crash or
// hang.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/status.h"

namespace ranktape {

struct GpuDriver {
  int cuda_version = 0;           // The newest CUDA that it supports: 13000 means 13.0.
  std::vector<std::string> gpus;  // Each one's name and memory.
  std::string error;              // Why it shows no GPU, if it shows none.
};

// Returns a NotFound error if no driver is installed.
absl::StatusOr<GpuDriver> ProbeDriver();

// Returns the version that an NCCL or CUDA runtime library reports, or an empty string.
std::string ProbeVersion(const std::string& library);

// Returns facts about an interpreter. The keys are `executable`, `python` (its version),
// `implementation` and `gil`. If PyTorch is installed there are also `folder`, `torch`, and `cuda`
// or `hip`. PyTorch is not imported.
absl::StatusOr<std::map<std::string, std::string>> ProbePython(const std::string& interpreter);

}  // namespace ranktape
