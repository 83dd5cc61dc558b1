// What happened in one run, whichever engine ran it.
#pragma once

#include <string>
#include <vector>

#include "tape/job.h"

namespace ranktape {

struct FaultStatus {
  std::string text;
  bool fired = false;
};

struct History {
  Job job;
  std::string engine;
  std::vector<FaultStatus> faults;
  // A replay or the model ran it. The times of unrelated events then mean nothing.
  bool reenacted = false;
  // A rank failed, and the job's own launcher ended the others, or they shared its process.
  bool ended_by_launcher = false;
  // The history stops where a timeout, or somebody's patience, ran out on waiting ranks.
  bool gave_up = false;
  // When ranks were first started again after a failure, or 0. The history ends before that.
  uint64_t restarted_at = 0;
  // Records were dropped, so that calls cannot be paired.
  bool has_holes = false;
  // Why the tape may not show the whole run. With any, the outcome is never `ok`.
  std::vector<std::string> gaps;
  // Calls that the simulator lacks. With any, the outcome is `unknown`.
  std::vector<std::string> unsupported;
  // What else the reader of a verdict should know.
  std::vector<std::string> notices;
};

}  // namespace ranktape
