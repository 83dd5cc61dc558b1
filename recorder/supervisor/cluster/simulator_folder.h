// The simulator's shared memory for a job with several supervisors. They must all be on one
// machine. The last to leave removes it.
#pragma once

#include <string>

#include "base/files.h"
#include "recorder/supervisor/cluster/joining.h"

namespace ranktape {

class SimulatorFolder {
 public:
  static absl::StatusOr<SimulatorFolder> Enter(const Share& share);

  SimulatorFolder(SimulatorFolder&&) = default;
  ~SimulatorFolder();

  const std::string& path() const { return path_; }
  // Fails if another part has its folder elsewhere.
  absl::Status CheckShared(const Seat& seat) const;

 private:
  SimulatorFolder(std::string path, Descriptor lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::string path_;
  Descriptor lock_;
};

}  // namespace ranktape
