// How processes and threads start and end, and who ends whom.

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstdarg>
#include <cstdlib>
#include <cstring>

#include "base/launchers.h"
#include "recorder/preload/annotations.h"
#include "recorder/preload/files/open_files.h"
#include "recorder/preload/loader/exec_hooks.h"
#include "recorder/preload/loader/libraries.h"
#include "recorder/preload/loader/real.h"
#include "recorder/preload/nccl/communicators.h"
#include "recorder/preload/ranks.h"
#include "recorder/preload/ring_writer.h"

namespace ranktape::preload {
namespace {

bool RecordingHere() { return Recording() && IsOwnProcess(); }

// The parent may get far ahead before its child first runs.
constinit thread_local uint64_t forked_at __attribute__((tls_model("initial-exec"))) = 0;

// A script goes by its interpreter's name, unless it is a launcher, as sites often wrap `srun`.
const char* ProgramName() {
  const auto* path = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  const RemoteLauncher* launcher = path != nullptr ? FindRemoteLauncher(path) : nullptr;
  return launcher != nullptr ? basename(path) : program_invocation_short_name;
}

void Start(bool forked) {
  const KeepErrno keep;
  if (forked && session == nullptr) return;
  OpenRingWriter(forked);
  if (session == nullptr) return;
  if (forked) ForgetFiles();
  if (forked) ForgetCommunicators();
  const Launch launch = StartRanks(forked);
  Emit({.time = forked ? forked_at : 0,
        .object = static_cast<uint64_t>(getppid()),
        .amount = static_cast<uint64_t>(launch.world),
        .text = TextId(ProgramName()),
        .peer = launch.rank,
        .result = launch.restarts_left,
        .number = static_cast<uint32_t>(launch.restarts),
        .kind = Kind::kStart});
  if (!forked) NoteEarlierModules();
}

void Exiting(int code) {
  if (session == nullptr || !IsOwnProcess()) return;
  SettleOpening();
  FlushFiles();
  Emit({.stack = ExitStack(), .result = code, .kind = Kind::kExit});
}

// waitpid and its kin also report children that only stopped.
pid_t Reaped(pid_t pid, int status, int* out) {
  if (pid <= 0) return pid;
  if (out != nullptr) *out = status;
  if (RecordingHere() && (WIFEXITED(status) || WIFSIGNALED(status))) {
    Emit({.object = static_cast<uint64_t>(pid), .result = status, .kind = Kind::kReaped});
  }
  return pid;
}

void Signalling(pid_t target, int signal) {
  const bool asks_to_end = signal == SIGTERM || signal == SIGKILL || signal == SIGINT ||
                           signal == SIGHUP || signal == SIGQUIT || signal == SIGABRT;
  if (asks_to_end && RecordingHere())
    Emit({.peer = target, .result = signal, .kind = Kind::kSignalled});
}

void ExitNow(int code, bool call) {
  const auto real = REAL(_exit);
  if (!call) return;
  Exiting(code);
  real(code);
}

__attribute__((constructor)) void Load() {
  // Looking a function up is not safe in a signal handler or after vfork.
  ExitNow(0, false);
  Start(false);
  HideAdditions();
  if (session == nullptr) return;
  pthread_atfork([] { forked_at = Now(); }, nullptr, [] { Start(true); });
  on_exit([](int code, void*) { Exiting(code); }, nullptr);
}

}  // namespace

RANKTAPE_HOOK void _exit(int code) {
  ExitNow(code, true);
  __builtin_unreachable();
}

RANKTAPE_HOOK void _Exit(int code) noexcept {
  ExitNow(code, true);
  __builtin_unreachable();
}

RANKTAPE_HOOK pid_t wait4(pid_t pid, int* out, int options, rusage* usage) noexcept {
  int status = 0;
  const pid_t reaped = REAL(wait4)(pid, &status, options, usage);
  return Reaped(reaped, status, out);
}

RANKTAPE_HOOK pid_t waitpid(pid_t pid, int* out, int options) {
  int status = 0;
  const pid_t reaped = REAL(waitpid)(pid, &status, options);
  return Reaped(reaped, status, out);
}

RANKTAPE_HOOK pid_t wait(int* out) { return waitpid(-1, out, 0); }

RANKTAPE_HOOK pid_t wait3(int* out, int options, rusage* usage) noexcept {
  return wait4(-1, out, options, usage);
}

RANKTAPE_HOOK int waitid(idtype_t type, id_t id, siginfo_t* info, int options) {
  const int result = REAL(waitid)(type, id, info, options);
  if (result != 0 || info == nullptr) return result;
  if (info->si_code == CLD_EXITED) Reaped(info->si_pid, W_EXITCODE(info->si_status, 0), nullptr);
  if (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED) {
    Reaped(info->si_pid, W_EXITCODE(0, info->si_status), nullptr);
  }
  return result;
}

RANKTAPE_HOOK int pthread_create(pthread_t* id, const pthread_attr_t* attributes,
                                 void* (*run)(void*), void* argument) noexcept {
  ranktape_order(nullptr, 0);
  return REAL(pthread_create)(id, attributes, run, argument);
}

RANKTAPE_HOOK int pthread_join(pthread_t id, void** out) {
  const int result = REAL(pthread_join)(id, out);
  if (result == 0) ranktape_order(nullptr, 1);
  return result;
}

RANKTAPE_HOOK int kill(pid_t pid, int signal) noexcept {
  Signalling(pid, signal);
  return REAL(kill)(pid, signal);
}

RANKTAPE_HOOK int killpg(pid_t group, int signal) noexcept {
  Signalling(-group, signal);
  return REAL(killpg)(group, signal);
}

// A job that ranktape ends gets no chance to remove these, so the supervisor does.
RANKTAPE_HOOK int shm_open(const char* name, int flags, mode_t mode) {
  const auto real = REAL(shm_open);
  if (!RecordingHere() || (flags & O_CREAT) == 0) return real(name, flags, mode);
  const int before = errno;
  const int fd = real(name, flags | O_EXCL, mode);
  if (fd >= 0) Emit({.text = TextId(name), .kind = Kind::kSharedMemory});
  if (fd >= 0 || errno != EEXIST || (flags & O_EXCL) != 0) return fd;
  errno = before;
  return real(name, flags, mode);
}

// A named semaphore is the shared-memory object "sem.NAME".
RANKTAPE_HOOK sem_t* sem_open(const char* name, int flags, ...) noexcept {
  if ((flags & O_CREAT) == 0) return REAL(sem_open)(name, flags);
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  const unsigned value = va_arg(rest, unsigned);
  va_end(rest);
  sem_t* semaphore = REAL(sem_open)(name, flags, mode, value);
  if (semaphore != SEM_FAILED && (flags & O_EXCL) != 0 && RecordingHere()) {
    char object[NAME_MAX + 1];
    std::snprintf(object, sizeof object, "sem.%s", name + std::strspn(name, "/"));
    Emit({.text = TextId(object), .kind = Kind::kSharedMemory});
  }
  return semaphore;
}

}  // namespace ranktape::preload
