// Finds the CUDA runtime and NCCL that are installed on this machine. ranktape ships neither, but a
// replay on GPUs needs both, and `doctor` reports them.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace ranktape {

inline constexpr char kNcclLibrary[] = "libnccl.so.2";

// Returns the major CUDA version that ranktape-worker is built for, and that the simulator
// imitates.
int CudaMajor();
// Returns that version's file name, such as "libcudart.so.13".
std::string CudaRuntimeLibrary();

// The copies of a library, best first: on LD_LIBRARY_PATH, in the Python environment that ranktape
// is installed in, in the active one, under CUDA_HOME and /usr/local/cuda, and where the loader
// looks by itself. One file may be there under several paths.
std::vector<std::string> FindNvidiaLibrary(const std::string& name);

// The folders to put first on LD_LIBRARY_PATH, in this order, so that ranktape-worker gets the best
// CUDA runtime and NCCL. Empty if the loader finds both by itself. The error says what to install.
absl::StatusOr<std::vector<std::string>> NvidiaFolders();

}  // namespace ranktape
