// Chooses the crashes of a crash test, and writes each as a fault that brings it about.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "replayer/crash/runs.h"

namespace ranktape {

// Writes the crash points of a run as faults.
class PointNames {
 public:
  // `other` is another run of the job. A name that it does not have too is taken to be random.
  PointNames(const JobRun& run, const JobRun& other);

  // The fault that kills the whole job at the run's point of this index. Empty for the run's end.
  std::string KillAt(size_t index) const;
  // The `path=` and `nth=` of the file operation that the point belongs to.
  std::string FileKeys(size_t index) const;

 private:
  const std::vector<CrashPoint>& points_;
  std::set<std::string> lasting_names_;
};

// For each point, how soon it is worth trying: smaller first. A line's second save goes first,
// since only then is there a checkpoint to lose. Its first save is next, and then the later ones.
std::vector<size_t> UrgencyOf(const std::vector<CrashPoint>& points);

// A crash that needs a run of its own, since the job or its launcher reacts to it.
struct Disturbance {
  std::vector<std::string> faults;
  std::string what;  // Such as "SIGTERM to the launcher".
  uint64_t step = 0;
  std::optional<FileStop> stop;  // The write that it strikes, if it strikes one.
};

// Preemptions, kills of one rank, and full disks.
std::vector<Disturbance> ListDisturbances(const JobRun& undisturbed, const PointNames& names);

}  // namespace ranktape
