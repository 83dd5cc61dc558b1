// Works out whether this ranktape process is one of several that record the same job, and which
// one.
//
// For example, `srun -n 4 ranktape record -- ./train` starts four supervisors, and each learns its
// index from Slurm's variables. With `ranktape record -- torchrun --nnodes 2 train.py` on two
// hosts, the count comes from torchrun's arguments. Each supervisor writes one part of the tape.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ranktape {

struct LaunchInfo {
  static constexpr int kAnyIndex = -1;

  int index = 0;            // This supervisor's part. kAnyIndex means the first that is free.
  int count = 1;            // How many supervisors are expected.
  int local_index = 0;      // Among the supervisors on this host.
  std::string job;          // An id that all of them share. It is safe in a file name.
  bool is_unique = false;   // No other launch has the same `job`.
  bool is_task = false;     // srun or mpirun started this, maybe several times on one host.
  bool is_elastic = false;  // More than `count` supervisors may join.
  // A hash of the master's address. It tells apart launches that have the same `job` and run side
  // by side.
  std::string rendezvous_hash;

  bool IsOneOfMany() const { return count > 1 || is_elastic; }
};

// Reads the variables of Open MPI, PMI or Slurm. It never returns kAnyIndex. A Slurm batch script
// is not a task, so there it returns a single supervisor.
LaunchInfo LaunchFromEnvironment();

// Tries the environment first, then the arguments of a torchrun command, and then `nodes`, which is
// the value of --nodes or 0. With `nodes` 1 the supervisor is alone, whatever a launcher says.
LaunchInfo LaunchFromCommand(const std::vector<std::string>& command, int nodes);

// Whether Slurm has started the same job script again. Any tape that the script names then belongs
// to the earlier run.
bool WasRequeued();

// Returns a hash that is the same in every process and on every host.
uint64_t DigestOf(std::string_view bytes);

}  // namespace ranktape
