// Writes the scripts of a replay's workers. A tape shows each rank alone, and only what a call did.
// This puts the ranks of a process back into one order, and finds the splits and graphs again.
#pragma once

#include <map>

#include "model/model.h"
#include "replayer/script/script.h"

namespace ranktape {

// A graph's calls are on a tape only once it is launched. So a wait in its capture would go unseen,
// and a fault cannot come between them.
enum class GraphUse : uint8_t { kNone, kOfConnectedCalls, kAll };

bool HasGraphCalls(const Program& program);

class Scripts {
 public:
  // `model` is the job's run under the replay's faults.
  Scripts(const Job& job, const ModelRun& model, GraphUse graphs);

  // `part` needs only its settings and GPUs.
  absl::Status Write(const std::string& path, WorkerSetup setup,
                     const std::vector<size_t>& programs) const;

 private:
  class Writer;

  const Job& job_;
  GraphUse graphs_;
  std::map<size_t, ModelRun::Death> deaths_;  // By program.
  // By a program and the index of its split: that of the init which the split stands for.
  std::map<std::pair<size_t, size_t>, size_t> splits_;
};

}  // namespace ranktape
