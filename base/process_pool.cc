#include "base/process_pool.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>
#include <map>

#include "base/clock.h"
#include "base/files.h"
#include "base/words.h"

namespace ranktape {
namespace {

// Owns the forked processes. While it exists, the signals that ask ranktape to stop are blocked and
// taken by Wait(), so that ranktape outlives its children and the prompt returns to a clean state.
class ProcessPool {
 public:
  ProcessPool() {
    // With an inherited SIG_IGN, the kernel would reap the children and drop their exit status.
    std::signal(SIGCHLD, SIG_DFL);
    sigemptyset(&awaited_);
    for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
      struct sigaction action {};
      sigaction(signal, nullptr, &action);
      if (action.sa_handler != SIG_IGN) sigaddset(&awaited_, signal);
    }
    sigprocmask(SIG_BLOCK, &awaited_, &old_mask_);
  }

  // A child that supervises a job takes SIGTERM as the order to end that job.
  ~ProcessPool() {
    for (const auto& [pid, child] : running_) kill(pid, SIGTERM);
    for (const auto& [pid, child] : running_) waitpid(pid, nullptr, 0);
    sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
  }

  size_t size() const { return running_.size(); }
  bool RunsExclusiveTask() const {
    return std::ranges::any_of(running_,
                               [](const auto& one) { return one.second.task->is_exclusive; });
  }

  // The task must outlive the pool.
  absl::Status Start(const Task& task) {
    Descriptor result(memfd_create("ranktape-result", MFD_CLOEXEC));
    const pid_t pid = result ? fork() : -1;
    if (pid < 0) return CannotRun(WithErrno("cannot start a process"));
    if (pid == 0) {
      prctl(PR_SET_PDEATHSIG, SIGTERM);
      sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
      _exit(WriteAll(result.get(), task.run()) ? 0 : 1);
    }
    running_.emplace(pid, Child{&task, std::move(result)});
    return absl::OkStatus();
  }

  // Waits for a signal, then finishes the tasks that have ended. It also returns after a short time
  // without a signal, so that the caller can report progress.
  absl::Status Wait() {
    constexpr timespec kLongestWait{.tv_nsec = 200 * kMillisecond};
    const int signal = sigtimedwait(&awaited_, nullptr, &kLongestWait);
    if (signal > 0 && signal != SIGCHLD)
      return absl::CancelledError("interrupted by signal " + SignalName(signal));
    for (auto next = running_.begin(); next != running_.end();) {
      const pid_t pid = (next++)->first;
      int status = 0;
      if (waitpid(pid, &status, WNOHANG) != pid) continue;
      const Child ended = std::move(running_.extract(pid).mapped());
      RETURN_IF_ERROR(ended.task->finish(ResultOf(ended, status)));
    }
    return absl::OkStatus();
  }

 private:
  struct Child {
    const Task* task;
    Descriptor result;
  };

  static absl::StatusOr<std::string> ResultOf(const Child& child, int status) {
    if (WIFSIGNALED(status)) return CannotRun("died of signal " + SignalName(WTERMSIG(status)));
    if (status != 0) return CannotRun("failed");
    return ReadFile("/proc/self/fd/" + std::to_string(child.result.get()));
  }

  sigset_t awaited_;
  sigset_t old_mask_;
  std::map<pid_t, Child> running_;
};

// The start of the memory that ParallelFill shares with its children. The results follow it.
struct alignas(std::max_align_t) WorkQueue {
  std::atomic<size_t> next;
  std::atomic<size_t> done;

  std::byte* results() { return reinterpret_cast<std::byte*>(this + 1); }
};

}  // namespace

absl::Status RunTasks(const std::vector<Task>& tasks, size_t max_processes) {
  ProcessPool pool;
  for (const Task& task : tasks) {
    while (pool.size() >= max_processes || (task.is_exclusive && pool.RunsExclusiveTask()))
      RETURN_IF_ERROR(pool.Wait());
    RETURN_IF_ERROR(pool.Start(task));
  }
  while (pool.size() > 0) RETURN_IF_ERROR(pool.Wait());
  return absl::OkStatus();
}

int CountCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

absl::Status ParallelFill(size_t count, int max_processes, std::span<std::byte> results,
                          const std::function<void(size_t, void*)>& compute,
                          const OnProgress& progress) {
  if (count == 0) return absl::OkStatus();
  const size_t slot_bytes = results.size() / count;
  if (max_processes <= 1) {
    for (size_t i = 0; i < count; progress(++i)) compute(i, &results[i * slot_bytes]);
    return absl::OkStatus();
  }
  const size_t bytes = sizeof(WorkQueue) + results.size();
  void* shared = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return CannotRun(WithErrno("cannot map shared memory"));
  const Mapping<WorkQueue> queue(static_cast<WorkQueue*>(shared), Unmap{bytes});
  const auto drain_queue = [&] {
    for (size_t index = 0; (index = queue->next++) < count; ++queue->done)
      compute(index, queue->results() + index * slot_bytes);
    return std::string();
  };
  // A child that dies shows below, as a result that is missing.
  const Task task{.run = drain_queue, .finish = [](const auto&) { return absl::OkStatus(); }};

  ProcessPool pool;
  RETURN_IF_ERROR(pool.Start(task));
  // One child is enough to empty the queue, so a limit on processes only slows the work.
  while (pool.size() < std::min<size_t>(max_processes, count) && pool.Start(task).ok()) continue;
  while (pool.size() > 0) {
    if (absl::Status status = pool.Wait(); !status.ok()) {
      // A child that handles SIGTERM must not go on to another index.
      queue->next = count;
      return status;
    }
    progress(queue->done);
  }
  if (queue->done != count)
    return CannotRun("one of ranktape's own processes was ended, perhaps for lack of memory");
  std::memcpy(results.data(), queue->results(), results.size());
  return absl::OkStatus();
}

}  // namespace ranktape
