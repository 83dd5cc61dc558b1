// What `doctor` finds out about a machine and a command. It never runs the command.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace ranktape {

struct Checkup {
  // kMissed: a recording would lack something, or could not be made.
  enum Level : uint8_t { kFine, kWarning, kMissed };
  struct Remark {
    Level level;
    std::string subject;
    std::string text;
    std::string advice;
  };

  void Add(Level level, std::string subject, std::string text, std::string advice = "") {
    remarks.push_back({level, std::move(subject), std::move(text), std::move(advice)});
  }

  std::vector<Remark> remarks;
  int gpus = 0;
  std::vector<std::string> engines;  // Those that a replay can use.
  // Of the command:
  std::vector<std::string> nccl_loaded;
  std::vector<std::string> beyond_simulator;  // Why it cannot stand in.
  bool uses_cuda = false;
};

// The installation, GPUs, shared memory, and the engines for a replay.
void CheckMachine(Checkup& checkup);

// What the command starts, as far as its words tell, and the environment that it gets. With no
// command, the python3 on the PATH is described. It takes on the settings of an `env` command.
absl::Status CheckCommand(const std::vector<std::string>& command, Checkup& checkup);

// How a program is linked.
void CheckProgram(const std::string& path, Checkup& checkup);
// The CUDA and NCCL that a program or a library is linked to.
void CheckLibraries(const std::string& path, Checkup& checkup);
// "NCCL 2.28.9 at /usr/lib/libnccl.so.2"
std::string DescribeNvidiaLibrary(const std::string& path);

// An interpreter that gets these arguments, and its PyTorch.
void CheckPython(const std::string& interpreter, const std::vector<std::string>& arguments,
                 Checkup& checkup);

}  // namespace ranktape
