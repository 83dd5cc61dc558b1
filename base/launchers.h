// Lists the programs, such as srun, ssh and docker, that have a daemon or another host start the
// real command. That command is then not a child of `ranktape record` and is not recorded. ranktape
// uses this list to warn of that, and to tell the user where `ranktape record` belongs.
#pragma once

#include <algorithm>
#include <string_view>

namespace ranktape {

struct RemoteLauncher {
  enum Kind {
    kTasks,    // It starts the tasks of a job, on this host or on others.
    kQueue,    // It hands a job to a scheduler.
    kGeneral,  // It runs any command on another host or in a container, and has other uses too.
  };
  std::string_view name;
  Kind kind;
  bool stays_on_host = false;  // The command runs on this machine, as in a container.

  std::string_view Advice() const {
    return kind == kTasks   ? "Put `ranktape record` between it and the program."
           : kind == kQueue ? "Put `ranktape record` inside the script that it submits."
                            : "Put `ranktape record` inside the command that it runs.";
  }
};

inline constexpr RemoteLauncher kRemoteLaunchers[] = {
    {"aprun", RemoteLauncher::kTasks},          {"blaunch", RemoteLauncher::kTasks},
    {"jsrun", RemoteLauncher::kTasks},          {"mpiexec", RemoteLauncher::kTasks},
    {"mpirun", RemoteLauncher::kTasks},         {"orterun", RemoteLauncher::kTasks},
    {"pbsdsh", RemoteLauncher::kTasks},         {"prterun", RemoteLauncher::kTasks},
    {"srun", RemoteLauncher::kTasks},           {"bsub", RemoteLauncher::kQueue},
    {"qsub", RemoteLauncher::kQueue},           {"condor_submit", RemoteLauncher::kQueue},
    {"sbatch", RemoteLauncher::kQueue},         {"clush", RemoteLauncher::kGeneral},
    {"docker", RemoteLauncher::kGeneral, true}, {"docker-compose", RemoteLauncher::kGeneral, true},
    {"kubectl", RemoteLauncher::kGeneral},      {"nerdctl", RemoteLauncher::kGeneral, true},
    {"pdsh", RemoteLauncher::kGeneral},         {"parallel-ssh", RemoteLauncher::kGeneral},
    {"podman", RemoteLauncher::kGeneral, true}, {"pssh", RemoteLauncher::kGeneral},
    {"rsh", RemoteLauncher::kGeneral},          {"systemd-run", RemoteLauncher::kGeneral, true},
    {"ssh", RemoteLauncher::kGeneral}};

// Looks a program up by the last part of its path, and returns null if it is not in the list. MPI's
// launchers also match with a suffix, as in mpiexec.hydra.
inline const RemoteLauncher* FindRemoteLauncher(std::string_view path) {
  std::string_view name = path;
  name.remove_prefix(name.rfind('/') + 1);
  const RemoteLauncher* found =
      std::ranges::find_if(kRemoteLaunchers, [&](const RemoteLauncher& known) {
        return known.name.starts_with("mpi") ? name.starts_with(known.name) : name == known.name;
      });
  return found == std::end(kRemoteLaunchers) ? nullptr : found;
}

}  // namespace ranktape
