#include "replayer/explore/pool.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>

#include "base/files.h"
#include "base/words.h"

namespace ranktape {
namespace {

constexpr int kProgressMilliseconds = 200;

struct alignas(std::max_align_t) Queue {
  std::atomic<size_t> next;
  std::atomic<size_t> done;

  std::byte* results() { return reinterpret_cast<std::byte*>(this + 1); }
};

// While one lives, the signals that ask us to stop wait in a descriptor.
class StopSignals {
 public:
  StopSignals() {
    sigset_t wanted;
    sigemptyset(&wanted);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
      struct sigaction action {};
      sigaction(signal, nullptr, &action);
      if (action.sa_handler != SIG_IGN) sigaddset(&wanted, signal);
    }
    sigprocmask(SIG_BLOCK, &wanted, &old_mask_);
    waiting_ = Descriptor(signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK));
  }
  ~StopSignals() { Release(); }

  void Release() const { sigprocmask(SIG_SETMASK, &old_mask_, nullptr); }
  int fd() const { return waiting_.get(); }
  // 0 if none has come.
  int Take() const {
    signalfd_siginfo info{};
    return read(fd(), &info, sizeof info) == sizeof info ? static_cast<int>(info.ssi_signo) : 0;
  }

 private:
  sigset_t old_mask_{};
  Descriptor waiting_;
};

}  // namespace

int CountCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

absl::Status RunTasks(size_t count, int workers, std::span<std::byte> results,
                      const std::function<void(size_t, void*)>& task, const OnProgress& progress) {
  if (count == 0) return absl::OkStatus();
  const size_t each = results.size() / count;
  if (workers <= 1) {
    for (size_t i = 0; i < count; progress(++i)) task(i, &results[i * each]);
    return absl::OkStatus();
  }
  const size_t bytes = sizeof(Queue) + results.size();
  void* shared = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return CannotRun(WithErrno("cannot map memory for the search"));
  const Mapping<Queue> queue(static_cast<Queue*>(shared), Unmap{bytes});
  // Each worker holds the pipe open for as long as it lives.
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return CannotRun(WithErrno("cannot make a pipe"));
  const Descriptor alive(ends[0]);
  // We outlive the workers, so that all is cleared away when the prompt comes back.
  const StopSignals stop;
  std::vector<pid_t> pids;
  for (size_t i = 0; i < std::min<size_t>(workers, count); ++i) {
    const pid_t pid = fork();
    if (pid > 0) pids.push_back(pid);
    if (pid != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    stop.Release();
    for (size_t index = 0; (index = queue->next++) < count; ++queue->done)
      task(index, queue->results() + index * each);
    _exit(0);
  }
  close(ends[1]);
  pollfd events[] = {{.fd = alive.get()}, {.fd = stop.fd(), .events = POLLIN}};
  while (poll(events, std::size(events), kProgressMilliseconds) <= 0) progress(queue->done);
  const int signal = stop.Take();
  if (signal != 0) {
    queue->next = count;
    for (const pid_t pid : pids) kill(pid, signal);
  }
  for (const pid_t pid : pids) waitpid(pid, nullptr, 0);
  if (signal != 0) return absl::CancelledError("interrupted by signal " + SignalName(signal));
  if (queue->done != count)
    return CannotRun("a process of the search was ended, perhaps for lack of memory");
  std::memcpy(results.data(), queue->results(), results.size());
  progress(count);
  return absl::OkStatus();
}

}  // namespace ranktape
