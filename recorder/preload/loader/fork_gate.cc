#include "recorder/preload/loader/fork_gate.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <ctime>

#include "recorder/preload/loader/real.h"

namespace ranktape::preload {
namespace {

constexpr timespec kNap = {.tv_nsec = 100'000};
constexpr int kMaxNaps = 5000;

std::atomic<int> forks{0};
std::atomic<int> holders{0};
// A thread that holds the gate, or is forking, passes it freely.
constinit thread_local int depth __attribute__((tls_model("initial-exec"))) = 0;

// The raw call is no point of cancellation.
void Nap() {
  const KeepErrno keep;
  syscall(SYS_nanosleep, &kNap, nullptr);
}

void BeforeFork() {
  const int own = depth++ > 0 ? 1 : 0;
  ++forks;
  for (int naps = 0; holders > own && naps < kMaxNaps; ++naps) Nap();
}

void InParent() {
  --forks;
  --depth;
}

void InChild() {
  forks = 0;
  holders = --depth > 0 ? 1 : 0;
}

__attribute__((constructor)) void WatchForks() { pthread_atfork(BeforeFork, InParent, InChild); }

}  // namespace

NoFork::NoFork() {
  if (depth++ > 0) return;
  ++holders;
  for (int naps = 0; forks > 0 && naps < kMaxNaps; ++naps) {
    --holders;
    Nap();
    ++holders;
  }
}

NoFork::~NoFork() {
  if (--depth == 0) --holders;
}

}  // namespace ranktape::preload
