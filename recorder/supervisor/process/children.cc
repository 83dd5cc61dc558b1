#include "recorder/supervisor/process/children.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <map>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/words.h"
#include "recorder/shared/job_environment.h"

namespace ranktape {
namespace {

constexpr uint64_t kKillDeadline = 30 * kSecond;

bool OpenAs(int fd, const char* path, int flags) {
  const int opened = open(path, flags, 0600);
  return opened == fd || (opened >= 0 && dup2(opened, fd) == fd && close(opened) == 0);
}

}  // namespace

bool WasStartedInSession(int pid, const std::string& session_folder) {
  const std::string null(1, '\0');
  const std::string entries = null + ReadFile(absl::StrCat("/proc/", pid, "/environ")).value_or("");
  return entries.find(null + kSessionVariable + "=" + session_folder + null) != std::string::npos;
}

Children::Children(const SignalInbox& inbox, std::string session_folder)
    : inbox_(inbox), session_folder_(std::move(session_folder)) {
  for (const JobProcess& process : Survey()) foreign_children_.insert(process.pid);
  members_.clear();
}

// Not posix_spawnp, which leaves two signals ignored, cannot give back an ignored SIGCHLD, and
// refuses a script with no #! line. The job must start as it would from a shell.
absl::StatusOr<int> Children::Start(const Command& command, char* const* environment,
                                    const std::string& folder, const std::string& log,
                                    bool quiet_input) {
  std::vector<char*> words;
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  const std::string failure = "cannot run " + Printable(command[0]);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return CannotRun(WithErrno(failure));
  const Descriptor errors(ends[0]);
  Descriptor child_end(ends[1]);

  const int pid = fork();
  if (pid < 0) return CannotRun(WithErrno(failure));
  if (pid == 0) {
    // Standard output is for the results of whoever gives no input either.
    const bool is_ready =
        (log.empty() || OpenAs(STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_APPEND)) &&
        (!quiet_input || (OpenAs(STDIN_FILENO, "/dev/null", O_RDONLY) &&
                          dup2(STDERR_FILENO, STDOUT_FILENO) == STDOUT_FILENO)) &&
        (folder.empty() || chdir(folder.c_str()) == 0);
    inbox_.Restore();
    if (is_ready) execvpe(words[0], words.data(), environment);
    const int error = errno;
    _exit(write(child_end.get(), &error, sizeof error) == sizeof error ? 127 : 126);
  }
  child_end = Descriptor();
  int error = 0;
  if (read(errors.get(), &error, sizeof error) != sizeof error) return pid;
  waitpid(pid, nullptr, 0);
  return BadInput(failure + ": " + std::strerror(error));
}

void Children::Reap(const OnReaped& on_reaped) {
  int status = 0;
  for (int pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (foreign_children_.erase(pid) == 0) on_reaped(pid, status);
  }
}

std::vector<JobProcess> Children::Find(bool is_thorough) {
  std::multimap<int, JobProcess> by_parent;
  std::set<int> others;
  std::set<int> known;
  for (const ProcessId member : members_) unrelated_.erase(PidOf(member));
  for (const std::string& name : ListFolder("/proc")) {
    JobProcess process;
    if (!absl::SimpleAtoi(name, &process.pid) || foreign_children_.contains(process.pid)) continue;
    others.insert(process.pid);
    if (!is_thorough && unrelated_.contains(process.pid)) continue;
    process.stat = ReadProcStat(process.pid);
    if (!process.stat.exists || process.pid == getpid()) continue;
    by_parent.emplace(process.stat.parent, process);
    if (members_.contains(process.id()) ||
        (is_thorough && process.stat.start_ticks >= start_ticks_ &&
         WasStartedInSession(process.pid, session_folder_)))
      known.insert(process.pid);
  }

  std::vector<JobProcess> found;
  const auto add_descendants = [&](int root) {
    size_t next = found.size();
    for (int parent = root;; parent = found[next++].pid) {
      const auto [first, last] = by_parent.equal_range(parent);
      for (auto child = first; child != last; ++child) {
        if (others.erase(child->second.pid) > 0) found.push_back(child->second);
      }
      if (next == found.size()) return;
    }
  };
  add_descendants(getpid());
  for (const auto& [parent, orphan] : by_parent) {
    if (!known.contains(orphan.pid) || known.contains(parent) || others.erase(orphan.pid) == 0)
      continue;
    found.push_back(orphan);
    add_descendants(orphan.pid);
  }
  // A zombie of ours counts until it is reaped. Another's is not ours to wait for.
  std::erase_if(found, [](const JobProcess& process) {
    return process.stat.is_dead && process.stat.parent != getpid();
  });
  unrelated_ = std::move(others);
  members_.clear();
  for (const JobProcess& process : found) members_.insert(process.id());
  return found;
}

bool Children::KillAll(const OnReaped& on_reaped) {
  // From here on the job's orphans come to us, so that none is lost or left a zombie.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const absl::Cleanup stop_adopting = [] { prctl(PR_SET_CHILD_SUBREAPER, 0); };
  // Parents go first, so that no launcher gets to react or restart. One may still fork in between.
  for (const uint64_t deadline = Now() + kKillDeadline; Now() < deadline;) {
    const std::vector<JobProcess> processes = Find(true);
    if (processes.empty()) return true;
    for (const JobProcess& process : processes) kill(process.pid, SIGKILL);
    usleep(2000);
    Reap(on_reaped);
  }
  return false;
}

}  // namespace ranktape
