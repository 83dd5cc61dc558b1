// The checks behind `ranktape doctor`, which says before a job runs what is installed and what a
// recording of it would miss. Each Check function adds remarks to a Checkup, and cli/doctor.cc
// prints them. The user's command is examined but never run.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace ranktape {

struct Checkup {
  // kMissed means that a recording would lack something, or could not be made at all.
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
  // The remaining fields describe the command.
  std::vector<std::string> nccl_loaded;
  std::vector<std::string> beyond_simulator;  // The reasons why it cannot run on the simulator.
  bool uses_cuda = false;
};

// Checks ranktape's installation, the GPUs, shared memory, and which engines can run a replay.
void CheckMachine(Checkup& checkup);

// Checks the program that the command would start, following wrappers and launchers as far as its
// words allow, and the environment that it would get. With no command, it describes the python3 on
// the PATH. If the command starts with `env`, this process takes on those settings.
absl::Status CheckCommand(const std::vector<std::string>& command, Checkup& checkup);

// Checks how a native program is linked, since a static one cannot be recorded.
void CheckProgram(const std::string& path, Checkup& checkup);
// Checks which CUDA and NCCL a program or a library is linked to.
void CheckLibraries(const std::string& path, Checkup& checkup);
// Returns a text such as "NCCL 2.28.9 at /usr/lib/libnccl.so.2".
std::string DescribeNvidiaLibrary(const std::string& path);

// Checks a Python interpreter, the arguments that it would get, and its PyTorch.
void CheckPython(const std::string& interpreter, const std::vector<std::string>& arguments,
                 Checkup& checkup);

}  // namespace ranktape
