#include "simulator/device/threads.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <csignal>
#include <thread>
#include <utility>

namespace ranktape::sim {
namespace {

struct Interpreter {
  int (*holds_lock)();
  void* (*release)();
  void (*acquire)(void*);
};

std::atomic<const Interpreter*> interpreter = nullptr;

template <typename Function>
bool Find(Function& function, const char* name) {
  function = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name));
  return function != nullptr;
}

}  // namespace

void BlockThread(const std::function<void()>& wait) {
  const Interpreter* python = interpreter;
  if (python == nullptr || python->holds_lock() == 0) return wait();
  // No guard object: Python may end the thread inside `acquire`, which a destructor forbids.
  void* state = python->release();
  wait();
  python->acquire(state);
}

void ShareInterpreterLock(bool share) {
  static Interpreter python;
  static const bool found = Find(python.holds_lock, "PyGILState_Check") &&
                            Find(python.release, "PyEval_SaveThread") &&
                            Find(python.acquire, "PyEval_RestoreThread");
  interpreter = share && found ? &python : nullptr;
}

void StartThread(const char* name, std::function<void()> body) {
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  }).detach();
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

}  // namespace ranktape::sim
