#include "replayer/scenarios/parallel.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "base/files.h"
#include "base/words.h"

namespace ranktape {
namespace {

class Workers {
 public:
  Workers() {
    // An inherited SIG_IGN would have the kernel reap the workers.
    std::signal(SIGCHLD, SIG_DFL);
    sigemptyset(&wanted_);
    for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
      struct sigaction action {};
      sigaction(signal, nullptr, &action);
      if (action.sa_handler != SIG_IGN) sigaddset(&wanted_, signal);
    }
    sigprocmask(SIG_BLOCK, &wanted_, &old_mask_);
  }

  // A supervisor takes SIGTERM as the order to end its job.
  ~Workers() {
    for (const auto& [pid, worker] : running_) kill(pid, SIGTERM);
    for (const auto& [pid, worker] : running_) waitpid(pid, nullptr, 0);
    sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
  }

  size_t size() const { return running_.size(); }
  bool HoldGpus() const {
    return std::ranges::any_of(running_,
                               [](const auto& one) { return one.second.task->takes_gpus; });
  }

  absl::Status Start(const Task& task) {
    Descriptor answer(memfd_create("ranktape-result", MFD_CLOEXEC));
    const pid_t pid = answer ? fork() : -1;
    if (pid < 0) return CannotRun(WithErrno("cannot start a process"));
    if (pid == 0) {
      prctl(PR_SET_PDEATHSIG, SIGTERM);
      sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
      _exit(WriteAll(answer.get(), task.run()) ? 0 : 1);
    }
    running_.emplace(pid, Worker{&task, std::move(answer)});
    return absl::OkStatus();
  }

  // Waits for a signal, and finishes the tasks that have ended.
  absl::Status Wait() {
    if (const int signal = sigwaitinfo(&wanted_, nullptr); signal > 0 && signal != SIGCHLD)
      return absl::CancelledError("interrupted by signal " + SignalName(signal));
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (const auto ended = running_.extract(pid))
        RETURN_IF_ERROR(ended.mapped().task->finish(AnswerOf(ended.mapped(), status)));
    }
    return absl::OkStatus();
  }

 private:
  struct Worker {
    const Task* task;
    Descriptor answer;
  };

  static absl::StatusOr<std::string> AnswerOf(const Worker& worker, int status) {
    if (WIFSIGNALED(status))
      return CannotRun("its supervisor died of signal " + SignalName(WTERMSIG(status)));
    if (status != 0) return CannotRun("its supervisor failed");
    return ReadFile("/proc/self/fd/" + std::to_string(worker.answer.get()));
  }

  sigset_t wanted_;
  sigset_t old_mask_;
  std::map<pid_t, Worker> running_;
};

}  // namespace

absl::Status RunSideBySide(const std::vector<Task>& tasks, size_t width) {
  Workers workers;
  for (const Task& task : tasks) {
    while (workers.size() >= width || (task.takes_gpus && workers.HoldGpus()))
      RETURN_IF_ERROR(workers.Wait());
    RETURN_IF_ERROR(workers.Start(task));
  }
  while (workers.size() > 0) RETURN_IF_ERROR(workers.Wait());
  return absl::OkStatus();
}

}  // namespace ranktape
