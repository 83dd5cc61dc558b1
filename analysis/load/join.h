// Joins the parts that PartReader has read into one run of one job. This file runs the steps of
// loading in order, and each step has a file of its own:
//
//   1. hosts/: check that the parts belong together, put them on one clock, and match their files.
//   2. supervisor_log.h and processes.h: list the processes, and how each ended.
//   3. attempts.h: decide which processes are which ranks, in each attempt.
//   4. job_builder.h: build the programs and groups of the chosen attempt.
//   5. alignment.h and tape_gaps.h: line up ranks whose first calls are gone, and list the gaps.
#pragma once

#include <optional>
#include <string>
#include <vector>
#include "analysis/load/hosts/part_log.h"
#include "analysis/load/recorded_run.h"
#include "base/status.h"

namespace ranktape {

struct JoinOptions {
  std::optional<size_t> attempt;  // Without one, the newest is taken.
  // The job is running, and every part has just given its newest records. A part that has no end is
  // then no sign of a lost host.
  bool is_live = false;
  std::vector<std::string> unreadable_parts;  // The error for each part that could not be read.
};

// Needs at least one part. Fails if the parts are of different runs, or the attempt does not exist.
absl::StatusOr<RecordedRun> JoinParts(std::vector<PartLog> parts, TapeContext context,
                                      const JoinOptions& options);

}  // namespace ranktape
