// Starts the job's processes, and finds and ends exactly those that descend from them.
//
// The supervisor does not adopt the job's orphans, since a worker may wait for its parent to become
// pid 1. It knows an orphan from having seen it earlier, or from the session in its environment.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "recorder/shared/proc_stat.h"
#include "recorder/supervisor/process/signal_inbox.h"
#include "recorder/supervisor/supervisor.h"

namespace ranktape {

struct JobProcess {
  int pid = 0;
  ProcStat stat;

  ProcessId id() const { return MakeProcessId(stat.start_ticks, pid); }
};

// Whether the process was started with the recorder's variables for that session.
bool WasStartedInSession(int pid, const std::string& session_folder);

class Children {
 public:
  using OnReaped = std::function<void(int pid, int status)>;

  Children(const SignalInbox& inbox, std::string session_folder);

  // With a `log`, output is appended to that file. With `quiet_input`, there is no input.
  absl::StatusOr<int> Start(const Command& command, char* const* environment,
                            const std::string& folder, const std::string& log, bool quiet_input);
  void Reap(const OnReaped& on_reaped);
  // A process that has shown by its records that it is part of the job.
  void Include(ProcessId process) { members_.insert(process); }
  // A child of ours that is no part of the job.
  void Exclude(int pid) { strangers_.insert(pid); }

  // The job's live processes, parents first. It is cheap enough to call several times a second, and
  // may miss an orphan that has not been included.
  std::vector<JobProcess> Survey() { return Find(false); }
  bool AnyAlive() { return !Find(true).empty(); }
  // Returns whether all were gone by the deadline. One that is stuck in a driver may not be.
  bool KillAll(const OnReaped& on_reaped);

 private:
  std::vector<JobProcess> Find(bool is_thorough);

  const SignalInbox& inbox_;
  const std::string session_folder_;
  const uint64_t start_ticks_ = ReadProcStat(getpid()).start_ticks;
  std::set<ProcessId> members_;
  // Children that are not the job's, such as those of a shell that exec'd us.
  std::set<int> strangers_;
  // The machine's other processes, which a survey need not read again.
  std::set<int> outsiders_;
};

}  // namespace ranktape
