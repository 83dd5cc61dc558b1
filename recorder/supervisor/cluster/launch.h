// Tells from a launcher's variables, or torchrun's arguments, that this process is one of several
// which record one job together.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ranktape {

struct Share {
  static constexpr int kAnyIndex = -1;

  int index = 0;  // kAnyIndex: the first that is free. ShareOfLaunch never gives that.
  int count = 1;
  int local_index = 0;      // Among those on this host.
  std::string job;          // Equal in all tasks of this launch, and safe in a file name.
  bool is_unique = false;   // No other launch has the same `job`.
  bool is_task = false;     // Of a launcher, which may start several on a host.
  bool is_elastic = false;  // More than `count` may come.
  std::string meeting;      // Tells apart launches with the same `job` that run side by side.

  bool IsOneOfMany() const { return count > 1 || is_elastic; }
};

// From the variables of Open MPI, PMI or Slurm. A batch script is no task of a launch.
Share ShareOfLaunch();

// The same, or else from `nodes` (0 if not given) and from a torchrun command. One node is alone,
// whatever a launcher says.
Share ShareOfCommand(const std::vector<std::string>& command, int nodes);

// Slurm has started the same job script again, so the names in it are those of the earlier run.
bool WasRequeued();

// A hash that is the same in every process.
uint64_t DigestOf(std::string_view bytes);

}  // namespace ranktape
