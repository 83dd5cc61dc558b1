// Turns the signals that are sent to the supervisor into values that its main loop reads, so that
// they neither kill it nor interrupt its system calls. signal_relay.h passes them on to the job.
#pragma once

#include <csignal>
#include <cstdint>
#include <vector>

#include "base/files.h"

namespace ranktape {

struct Signal {
  int number = 0;
  int sender = 0;  // A pid, or 0 for the kernel and the terminal.
  uint64_t time = 0;
  bool has_value = false;  // It was sent with sigqueue.
  uint64_t value = 0;
};

// Reads the next signal from a signalfd. Returns false if there is none.
bool ReadSignal(int signals, Signal& signal);

// While an inbox exists, signals are blocked and wait to be read by Sleep.
class SignalInbox {
 public:
  SignalInbox();
  SignalInbox(const SignalInbox&) = delete;
  SignalInbox& operator=(const SignalInbox&) = delete;
  ~SignalInbox();

  // Sleeps, and returns the signals that came. It wakes early for a signal or a child's exit.
  std::vector<Signal> Sleep(uint64_t nanoseconds);
  // Whether the signal asks ranktape to stop. One that was already ignored when ranktape started,
  // as SIGHUP is under nohup, does not.
  bool AsksToStop(int signal) const;
  // Restores the signal handling that this process started with. It is safe to call after fork.
  void Restore() const;

 private:
  sigset_t old_mask_{};
  sigset_t ignored_{};
  struct sigaction old_child_action_ {};
  Descriptor signals_;
};

// Whether the signal suspends a process by default, as Ctrl-Z does, and can be caught.
bool Suspends(int signal);
// Lets a blocked signal take its default action on this process.
void RaiseUnblocked(int signal);

}  // namespace ranktape
