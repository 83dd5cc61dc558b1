// Turns a job's programs into the scripts (script/script.h) that replay workers follow.
//
// A tape lists each rank's actions apart, and shows what calls did more than how they were made. A
// worker needs to know how to make them, and it sees only its own script. So all that takes a view
// of the whole job is worked out here:
//
// - The ranks of one process are merged back into the order in which that process acted.
// - A split and the init that follows it become one ncclCommSplit.
// - Calls that came from a CUDA graph are put into a graph again.
// - A rank that will die is told how many of its calls must finish first.
#pragma once

#include <map>

#include "model/model.h"
#include "replayer/script/script.h"

namespace ranktape {

// Which of the calls that the job launched from CUDA graphs the workers launch from graphs too. The
// others are made one by one.
//
// A graph's calls appear on a tape only when it is launched. So no fault can come between them, and
// a replay with such faults uses kNone. A first call may also block during the capture, to connect,
// where the tape would not show it. So a replay that may hang uses kOfConnectedCalls, which leaves
// first calls out of graphs.
enum class GraphUse : uint8_t { kNone, kOfConnectedCalls, kAll };

bool HasGraphCalls(const Program& program);

class Scripts {
 public:
  // `model` is the blocking model's run of the job under the replay's faults.
  Scripts(const Job& job, const ModelRun& model, GraphUse graphs);

  // Writes the script of the worker that runs `programs`. The caller fills in only the `settings`
  // and `gpus` of `setup`.
  absl::Status Write(const std::string& path, WorkerSetup setup,
                     const std::vector<size_t>& programs) const;

 private:
  class Writer;

  const Job& job_;
  GraphUse graphs_;
  std::map<size_t, ModelRun::Death> deaths_;  // By program.
  // Maps a program and the index of a split in it to the index of the init that the split performs.
  std::map<std::pair<size_t, size_t>, size_t> splits_;
};

}  // namespace ranktape
