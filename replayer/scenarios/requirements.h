// Checks whether this machine has what a scenario's `requires` section lists: real GPUs, Python
// modules and programs. `ranktape test` skips a scenario whose requirements are not met.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "replayer/replay.h"
#include "replayer/scenarios/scenario.h"

namespace ranktape {

// The answer for one scenario.
struct Provision {
  std::string lack;  // Why it must be skipped, such as "it needs the program mpirun". Or empty.
  std::string path;  // The PATH to run it with.
};

// Caches its checks, since each one starts a shell or a Python.
class Machine {
 public:
  // If the usual PATH lacks something that a scenario with a command needs, this also tries the
  // nearest `.venv` at or above the scenario's folder.
  Provision Provide(const Scenario& scenario, std::optional<Engine> engine);

 private:
  std::string Lack(const Scenario& scenario, const std::string& path);
  bool Succeeds(const std::string& line);

  std::map<std::string, bool> answers_;
};

}  // namespace ranktape
