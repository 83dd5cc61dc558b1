// The result of loading a recorded tape: one attempt of the job, as it happened.
//
// The history still holds all that followed a failure, such as aborts and the launcher's kills. The
// other fields are facts from the tape that have no place in a rank's program. Diagnosis uses them
// to cut that aftermath off (analysis/diagnosis/aftermath/) and to order the uses of files. All
// times are on the clock of the history's actions, and kNever means that it did not happen.
#pragma once

#include <cstdint>
#include <map>
#include <vector>
#include "tape/job/history.h"

namespace ranktape {

struct ProcessLifetime {
  int parent = -1;   // An index into RecordedRun::processes, or -1 if the parent was not recorded.
  int program = -1;  // The first of the job's programs that the process became, or -1.
  uint64_t start = 0;
  uint64_t end = 0;          // The time of its End.
  uint64_t reaped = kNever;  // When another process collected its exit status.
};

// What the supervisors saw of processes that stood still. Each `End` is a `busy` one, with the time
// and the main thread's stack.
struct Standstills {
  std::map<ProcessId, End> reports;  // The last time that each was reported as stalled.
  std::map<ProcessId, std::vector<SideStack>> side_stacks;  // At that report, without their rank.
  std::map<ProcessId, std::vector<End>> samples;            // Taken in silence, oldest first.
};

struct RecordedRun {
  History history;
  std::vector<ProcessLifetime> processes;  // Of all attempts, in the order in which they started.

  bool command_succeeded = false;  // The recorded command exited with 0, in every part.

  // When a supervisor began to end the whole job, and whether that was because it had found a hang.
  uint64_t job_ended_at = kNever;
  bool ended_for_hang = false;
  // By program: when its own supervisor began to end its processes, be they only leftovers.
  std::vector<uint64_t> part_ended_at;
  // By rank: when another process first sent it a signal.
  std::vector<uint64_t> first_signals;
  std::vector<uint64_t> first_kills;  // The same for SIGKILL alone.
  Standstills standstills;
  // Where the ranks created their default group: only a site and a stack.
  End world_made_at;

  // On a tape of several parts: the time of the last record of the first part that stops early.
  uint64_t part_stops_at = kNever;
  // The job had more supervisors than the tape has parts.
  bool lacks_part = false;
};

}  // namespace ranktape
