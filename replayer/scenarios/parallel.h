// Runs jobs side by side. Each gets a forked process, since a supervisor needs its process's
// signals and children to itself.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/status.h"

namespace ranktape {

struct Task {
  std::function<std::string()> run;  // In the forked process.
  // Gets what `run` returned, or why it did not. An error stops all tasks.
  std::function<absl::Status(absl::StatusOr<std::string>)> finish;
  bool takes_gpus = false;  // Two such never run together.
};

// Starts them in order. After an interrupt, which is a Cancelled error, no process is left.
absl::Status RunSideBySide(const std::vector<Task>& tasks, size_t width);

}  // namespace ranktape
