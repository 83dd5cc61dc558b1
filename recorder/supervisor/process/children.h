// Starts the job's processes, and finds and kills exactly those that descend from them.
//
// The supervisor does not adopt the job's orphans while the job runs, because a worker may be
// waiting for its parent to become pid 1. It recognises an orphan by having seen it earlier, or by
// the session's folder in the orphan's environment.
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

  // Starts a command and returns its pid. With a `log`, its output is appended to that file. With
  // `quiet_input`, it gets no input.
  absl::StatusOr<int> Start(const Command& command, char* const* environment,
                            const std::string& folder, const std::string& log, bool quiet_input);
  // Collects the children that have exited, without waiting, and calls `on_reaped` for each.
  void Reap(const OnReaped& on_reaped);
  // Counts a process as the job's, because it has written records to this session.
  void Include(ProcessId process) { members_.insert(process); }
  // Marks a child of the supervisor that does not belong to the job.
  void Exclude(int pid) { foreign_children_.insert(pid); }

  // Returns the job's live processes, parents first. It is cheap enough to call several times a
  // second, but may miss an orphan that has not been included.
  std::vector<JobProcess> Survey() { return Find(false); }
  bool AnyAlive() { return !Find(true).empty(); }
  // Kills all of the job's processes. Returns whether they were gone by a deadline, which one that
  // is stuck in a driver may not be.
  bool KillAll(const OnReaped& on_reaped);

 private:
  std::vector<JobProcess> Find(bool is_thorough);

  const SignalInbox& inbox_;
  const std::string session_folder_;
  const uint64_t start_ticks_ = ReadProcStat(getpid()).start_ticks;
  std::set<ProcessId> members_;
  // Children that are not the job's, such as those of a shell that exec'd us.
  std::set<int> foreign_children_;
  // The machine's other processes, which a survey need not read again.
  std::set<int> unrelated_;
};

}  // namespace ranktape
