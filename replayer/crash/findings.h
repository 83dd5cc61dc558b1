// Turns the resumed runs of a crash test into findings. Many crash points show the same flaw, so
// they are grouped by the line that opened the window in which a crash does harm.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "replayer/crash/points.h"

namespace ranktape {

// How the job did when it was started on one state of its files.
struct Resumption {
  std::optional<CrashResult> failure;  // It could not resume, hung or diverged.
  std::string why;                     // The error, or the output that differs.
  std::string output;
  std::optional<Divergence> divergence;
  // How far it had got: its first step, or without steps the calls that it did not make again.
  std::optional<uint64_t> start;
  std::string load_site;
  std::vector<std::string> load_stack;

  bool RanToEnd() const { return !failure || failure == CrashResult::kDiverged; }
};

// A run with crash points. The undisturbed one has no faults.
struct CrashedRun {
  Disturbance disturbance;
  JobRun run;
  std::vector<std::string> kills;         // By point: the fault that kills the job there.
  std::optional<Resumption> own_restart;  // If its launcher restarted it, and it finished.
  // By point, for those before the first checkpoint, where `--resume` has nothing to load.
  std::map<size_t, Resumption> started_anew;

  // Before its fault fires, a run has only the points of the undisturbed one.
  bool IsOwnPoint(size_t index) const {
    const std::optional<FileStop>& stop = run.points[index].stop;
    return disturbance.faults.empty() || !stop || stop->follows_fault;
  }
};

using Resumptions = std::map<DiskState, Resumption>;

// `runs` starts with the undisturbed run, whose points count unless `has_own_plan`.
std::vector<CrashFinding> ListFindings(const std::vector<CrashedRun>& runs,
                                       const Resumptions& resumptions, const DiskStates& states,
                                       bool has_own_plan);

}  // namespace ranktape
