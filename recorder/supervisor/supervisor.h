// Starts a job under the recorder, drains its rings into a tape, watches it and ends it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "faults/plan.h"
#include "recorder/supervisor/cluster/launch.h"
#include "tape/format/record.h"

namespace ranktape {

using Command = std::vector<std::string>;

struct Simulation {
  int gpus = 0;  // 0: no simulator.
  uint64_t memory = uint64_t{16} << 30;
  bool rendezvous = false;
};

struct Recording {
  std::string tape;  // A new or empty folder.
  // A job is one command. A replay has one for each worker.
  std::vector<Command> commands;
  std::vector<std::string> environment;  // NAME=value, added to ranktape's own.
  std::string folder;                    // Where the commands start. Empty: here.
  std::string log;  // If set, the job's output goes to this file, and it gets no input.
  Simulation simulation;
  Plan plan;
  std::vector<std::string> files;  // Globs. With any, only files that match are recorded.
  uint64_t max_size = 0;           // Of the tape, for each rank. 0: the default.
  // If the tape's folder cannot be written, a temporary one is taken.
  bool may_move_tape = false;
  bool end_on_hang = false;
  uint64_t stall_after_ns = 0;  // 0: stalls are not looked for.
  bool end_on_stall = false;
  bool replay = false;
  uint64_t deadline_ns = 0;  // After this long the job is ended. 0: never.
  // Called once the tape says that the job is being ended, and before its processes are killed.
  std::function<void()> before_kill;
  // With one of many, this writes a part of the tape, and the job is watched and ended as a whole.
  // In a replay, the first returns only once the others have finished or are lost.
  Share share;
  size_t workers = 0;  // Of a replay, on all hosts. 0: as many as `commands`.
  // `tape` is only a suggestion: if another run has that name, a number is added.
  bool may_number_tape = false;

  // Nobody sits in front of the job itself: it is a replay, or a scenario's.
  bool IsUnattended() const { return replay || !log.empty(); }
};

struct Recorded {
  int exit_code = 0;             // Of the first command, as a shell reports it.
  std::optional<Ending> ending;  // Why ranktape ended the job, if it did.
  std::string tape;              // Where it is. Empty if its end could not be written.
  std::string report;            // Of the hang or stall that it was ended for.
  int signal = 0;                // One that told ranktape to stop.
  // Of many that share a tape, one gives the verdict. The others wait until it calls `has_spoken`,
  // since a launcher may kill all its tasks once one has failed.
  bool speaks = true;
  std::function<void()> has_spoken = [] {};
  bool any_failed = false;  // Or was lost, among the parts.
  int absent_parts = 0;     // Those that never came to this tape's folder.
};

// One job at a time: while it runs, this owns the process's signals and children. After an error,
// nothing has run.
absl::StatusOr<Recorded> Supervise(const Recording& recording);

}  // namespace ranktape
