// Runs a job's programs with faults, deterministically and with no processes.
#pragma once

#include <string>
#include <vector>

#include "faults/plan.h"
#include "tape/job/history.h"

namespace ranktape {

struct ModelRun {
  // Where a fault first fired.
  struct Firing {
    Rank rank = kNoRank;
    std::string reader_path;  // For read-during-write: the file that the acted reader opens.
    Program writer;           // For write-during-read: the helper that acts the writer.
  };

  // Which of a failing rank's calls still finish is a race. This is how it went.
  struct Death {
    Rank rank;
    size_t unwaited_from;     // From this action on it never waited, and its calls were lost.
    uint64_t finished_calls;  // NCCL's, in whole batches.
  };

  History history;
  std::vector<Death> deaths;
  std::vector<Firing> firings;  // By fault.
  // The file actions that ran, in order, as a program and an index into its actions. No other
  // order is known to be free of deadlock under these faults, so a replay follows this one.
  std::vector<std::pair<size_t, size_t>> file_order;
  // What the run depended on that a replay's workers cannot act out. Empty if nothing.
  std::string beyond_workers;
};

ModelRun RunModel(const Job& job, const Plan& plan);

}  // namespace ranktape
