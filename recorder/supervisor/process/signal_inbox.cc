#include "recorder/supervisor/process/signal_inbox.h"

#include <poll.h>
#include <sys/signalfd.h>

#include "tape/format/record.h"

namespace ranktape {

bool ReadSignal(int signals, Signal& signal) {
  signalfd_siginfo info{};
  if (read(signals, &info, sizeof info) != sizeof info) return false;
  signal = {.number = static_cast<int>(info.ssi_signo),
            .sender = static_cast<int>(info.ssi_pid),
            .time = Now(),
            .has_value = info.ssi_code == SI_QUEUE,
            .value = info.ssi_ptr};
  return true;
}

SignalInbox::SignalInbox() {
  // If it were ignored, our children would leave no exit status.
  const struct sigaction by_default {};
  sigaction(SIGCHLD, &by_default, &old_child_action_);

  sigset_t wanted;
  sigfillset(&wanted);
  sigemptyset(&ignored_);
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action {};
    if (sigaction(signal, nullptr, &action) != 0) continue;
    // The job inherits that, but may still install a handler, so the signal is taken all the same.
    if (action.sa_handler == SIG_IGN) sigaddset(&ignored_, signal);
    // A sanitizer's handler, which reports our own crashes.
    if ((action.sa_flags & SA_SIGINFO) != 0) sigdelset(&wanted, signal);
  }
  sigprocmask(SIG_BLOCK, &wanted, &old_mask_);
  signals_ = Descriptor(signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK));
}

SignalInbox::~SignalInbox() {
  Sleep(0);
  Restore();
}

void SignalInbox::Restore() const {
  sigaction(SIGCHLD, &old_child_action_, nullptr);
  sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
}

std::vector<Signal> SignalInbox::Sleep(uint64_t nanoseconds) {
  pollfd wanted{.fd = signals_.get(), .events = POLLIN};
  poll(&wanted, 1, static_cast<int>(nanoseconds / kMillisecond));
  std::vector<Signal> signals;
  for (Signal signal; ReadSignal(signals_.get(), signal);) {
    // We are the sender of the SIGPIPE or SIGXFSZ that follows a failed write of our own.
    if (signal.number != SIGCHLD && signal.sender != getpid()) signals.push_back(signal);
  }
  return signals;
}

bool SignalInbox::AsksToStop(int signal) const {
  return (signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT) &&
         sigismember(&ignored_, signal) == 0;
}

bool Suspends(int signal) { return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU; }

void RaiseUnblocked(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  raise(signal);
  pthread_sigmask(SIG_BLOCK, &only, nullptr);
}

}  // namespace ranktape
