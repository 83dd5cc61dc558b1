// Questions that only the driver, a library or an interpreter can answer. Each is asked in a
// process of its own and has a deadline, since what is being examined may well crash or hang.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/status.h"

namespace ranktape {

struct GpuDriver {
  int cuda_version = 0;           // The newest that it supports, as 13000 for 13.0.
  std::vector<std::string> gpus;  // Each one's name and memory.
  std::string error;              // Why it shows none.
};

// NotFound if there is no driver.
absl::StatusOr<GpuDriver> ProbeDriver();

// Of an NCCL or a CUDA runtime. Empty if it does not say.
std::string ProbeVersion(const std::string& library);

// The keys are `executable`, `python` (its version), `implementation` and `gil`. With PyTorch,
// which is not imported, there are also `folder`, `torch`, and `cuda` or `hip`.
absl::StatusOr<std::map<std::string, std::string>> ProbePython(const std::string& interpreter);

}  // namespace ranktape
