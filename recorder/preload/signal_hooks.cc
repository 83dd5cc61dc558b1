// Records the signals that a job handles, such as a scheduler's notice of preemption.
//
// The kernel is given a relay in place of the job's handler, with the job's own flags and mask. The
// relay writes one record and calls the handler. Whoever asks for the installed handler is shown
// the job's. A signal that is ignored, or that has its default action, is left alone.

#include <atomic>
#include <csignal>

#include "recorder/preload/loader/real.h"
#include "recorder/preload/ring_writer.h"
#include "recorder/shared/annotate.h"

namespace ranktape::preload {
namespace {

// A handler without SA_SIGINFO ignores the last two arguments, which are only registers.
using Handler = void (*)(int, siginfo_t*, void*);

std::atomic<Handler> handlers[NSIG];

void Relay(int signal, siginfo_t* info, void* context) {
  ranktape_signal_handled(signal);
  handlers[signal].load()(signal, info, context);
}

template <typename To, typename From>
To Cast(From handler) {
  return reinterpret_cast<To>(reinterpret_cast<void*>(handler));
}

// Calls `install` with the handler for the kernel, and returns the job's earlier one. `install`
// returns the kernel's earlier one.
template <typename Install>
sighandler_t Exchange(int signal, sighandler_t handler, Install install) {
  // These are the signals with which users and schedulers ask a job to save or to stop.
  if (signal != SIGTERM && signal != SIGINT && signal != SIGHUP && signal != SIGUSR1 &&
      signal != SIGUSR2)
    return install(handler);
  const auto relay = Cast<sighandler_t>(Relay);
  const bool is_relayed = handler != SIG_DFL && handler != SIG_IGN && handler != SIG_ERR &&
                          handler != relay && session != nullptr && IsOwnProcess();
  const Handler before =
      is_relayed ? handlers[signal].exchange(Cast<Handler>(handler)) : handlers[signal].load();
  const sighandler_t replaced = install(is_relayed ? relay : handler);
  return replaced == relay ? Cast<sighandler_t>(before) : replaced;
}

// A handler may itself install one, and looking a function up is not safe there.
auto RealSigaction() { return REAL(sigaction); }
auto RealSignal() { return REAL(signal); }
auto RealSysvSignal() { return REAL(__sysv_signal); }

__attribute__((constructor)) void FindInstallers() {
  RealSigaction();
  RealSignal();
  RealSysvSignal();
}

}  // namespace

RANKTAPE_HOOK int sigaction(int number, const struct sigaction* action,
                            struct sigaction* old) noexcept {
  struct sigaction copy {};
  if (action != nullptr) copy = *action;
  int result = 0;
  const sighandler_t before = Exchange(number, copy.sa_handler, [&](sighandler_t handler) {
    copy.sa_handler = handler;
    result = RealSigaction()(number, action != nullptr ? &copy : nullptr, old);
    return result == 0 && old != nullptr ? old->sa_handler : SIG_DFL;
  });
  if (result == 0 && old != nullptr) old->sa_handler = before;
  return result;
}

RANKTAPE_HOOK sighandler_t signal(int number, sighandler_t handler) noexcept {
  return Exchange(number, handler, [&](sighandler_t given) { return RealSignal()(number, given); });
}

// It is what `signal` means in a strictly conforming C program.
RANKTAPE_HOOK sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
  return Exchange(number, handler,
                  [&](sighandler_t given) { return RealSysvSignal()(number, given); });
}

}  // namespace ranktape::preload
