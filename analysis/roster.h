// Decides which recorded processes are which ranks, and deals their actions out to programs.
#pragma once

#include <vector>

#include "analysis/history.h"
#include "analysis/process_log.h"

namespace ranktape {

// The processes of a tape in order of their start, with their ends settled.
struct Processes {
  std::vector<ProcessLog> logs;
  std::vector<End> ends;
  std::vector<int> parents;  // -1 for none.
  int command = -1;
};

// Fills `history.job` from the context's texts and the processes. Returns, for each program, the
// index of its process, or -1 for a rank that is not on the tape.
std::vector<int> AssignRanks(Processes& processes, TapeContext& context, History& history);

}  // namespace ranktape
