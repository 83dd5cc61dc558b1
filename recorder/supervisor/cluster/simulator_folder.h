// Provides the folder in /dev/shm through which simulated GPUs communicate, for a job that has
// several supervisors. They all use one folder, named after the job, so they must all run on one
// machine. The last supervisor to leave removes the folder.
#pragma once

#include <string>

#include "base/files.h"
#include "recorder/supervisor/cluster/membership.h"

namespace ranktape {

class SimulatorFolder {
 public:
  // Opens the job's folder, or creates it. The first user clears out what a killed run left there.
  static absl::StatusOr<SimulatorFolder> Enter(const LaunchInfo& launch);

  SimulatorFolder(SimulatorFolder&&) = default;
  ~SimulatorFolder();

  const std::string& path() const { return path_; }
  // Fails if another supervisor of the job is on another machine, or sees another /dev/shm.
  absl::Status CheckShared(const Membership& membership) const;

 private:
  SimulatorFolder(std::string path, Descriptor lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::string path_;
  Descriptor lock_;
};

}  // namespace ranktape
