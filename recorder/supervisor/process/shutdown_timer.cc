#include "recorder/supervisor/process/shutdown_timer.h"

#include <chrono>
#include <csignal>

#include "base/leftovers.h"
#include "recorder/supervisor/process/signal_inbox.h"

namespace ranktape {
namespace {

// Ample for closing a tape, and half of what Slurm allows before SIGKILL.
constexpr std::chrono::seconds kTimeToClose(15);
constexpr std::chrono::milliseconds kLookForSignals(200);

int PendingStop() {
  sigset_t pending;
  sigpending(&pending);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (sigismember(&pending, signal) == 1) return signal;
  }
  return 0;
}

}  // namespace

ShutdownTimer::~ShutdownTimer() {
  {
    const std::lock_guard lock(mutex_);
    stops_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void ShutdownTimer::Arm(int signal, std::optional<int> exit_code) {
  const std::lock_guard lock(mutex_);
  if (signal_ == 0) signal_ = signal;
  exit_code_ = exit_code;
  if (!thread_.joinable()) thread_ = std::thread([this] { Watch(); });
}

void ShutdownTimer::Watch() {
  std::unique_lock lock(mutex_);
  const auto stops = [&] { return stops_; };
  while (signal_ == 0) {
    if (changed_.wait_for(lock, kLookForSignals, stops)) return;
    if (signal_ == 0) signal_ = PendingStop();
  }
  if (changed_.wait_for(lock, kTimeToClose, stops)) return;
  // Nothing is printed, since the log may hang too.
  RemoveLeftovers();
  if (!exit_code_) RaiseUnblocked(signal_);
  _exit(exit_code_.value_or(128 + signal_));
}

}  // namespace ranktape
