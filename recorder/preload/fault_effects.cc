#include "recorder/preload/fault_effects.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <string_view>

#include "recorder/preload/files/open_files.h"
#include "recorder/preload/handle_table.h"
#include "recorder/preload/loader/real.h"

namespace ranktape::preload {
namespace {

constexpr uint64_t kSupervisorTime = 30 * kSecond;
// The supervisor may be copying a large checkpoint.
constexpr uint64_t kCopyTime = 600 * kSecond;
// A replay has no timeouts for a longer delay to trip.
constexpr uint64_t kLongestDelayInReplay = 5 * kSecond;

constinit HandleTable<uint32_t, 13> faults_by_stack;

// 0 if the supervisor is gone.
uint32_t Ask(Request::Type type, uint32_t subject, int rank, FileMoment moment = {},
             const char* path = "") {
  Request* own = nullptr;
  const auto claim = [&](Request& request) {
    uint32_t free = Request::kFree;
    own = &request;
    return request.state.compare_exchange_strong(free, Request::kClaimed);
  };
  if (!Await(kSupervisorTime, [&] { return std::ranges::any_of(session->requests, claim); }))
    return 0;
  own->type = type;
  own->process = own_ring->process;
  own->subject = subject;
  own->rank = rank;
  own->moment = moment;
  std::snprintf(own->path, sizeof own->path, "%s", path);
  own->state = Request::kAsked;
  const uint64_t patience = type == Request::kAtFile ? kCopyTime : kSupervisorTime;
  if (!Await(patience, [&] { return own->state == Request::kAnswered; })) return 0;
  const uint32_t answer = own->answer;
  own->state = Request::kFree;
  return answer;
}

// A handler of the job's own gets to run, as it would for a real signal.
void Signal(int signal) {
  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
  sigismember(&blocked, signal) == 1 ? Muted(kill, getpid(), signal) : raise(signal);
}

void Die(const Fault& fault, const Firing& firing) {
  if (fault.kind == FaultKind::kExit) _exit(fault.code);
  if (fault.kind == FaultKind::kKillHost) Ask(Request::kKillOthers, firing.fault, firing.rank);
  if (fault.kind == FaultKind::kFreeze)
    Emit({.stack = firing.stack, .kind = Kind::kParked, .flags = kWasBusy});
  Signal(fault.code);
}

}  // namespace

bool AnyFault(FaultKinds kinds) {
  return session != nullptr &&
         std::any_of(session->faults, session->faults + session->fault_count,
                     [&](const auto& entry) { return entry.fault.Is(kinds); });
}

void Fire(const Firing& firing) {
  const KeepErrno keep;
  const Fault& fault = FaultAt(firing.fault);
  if (fault.KillsHelpers() && Ask(Request::kKillOthers, firing.fault, firing.rank) == 0) return;
  uint64_t never = 0;
  session->first_firing.compare_exchange_strong(never, Now());
  if (fault.Is(kDeaths)) FlushFiles();
  Emit({.stack = firing.stack,
        .peer = static_cast<int>(fault.kind),
        .number = static_cast<uint32_t>(firing.fault),
        .kind = Kind::kFault,
        .flags = FlagsOf(fault, session->replay),
        .device = static_cast<int16_t>(firing.device)});
  if (fault.to_launcher) Ask(Request::kKillOthers, firing.fault, firing.rank);
  if (fault.Is(kDeaths) && !fault.SparesRank()) Die(fault, firing);
  if (fault.Is(KindsOf(FaultKind::kStraggler, FaultKind::kSlowWrite))) {
    Await(session->replay ? std::min(fault.wait_ns, kLongestDelayInReplay) : fault.wait_ns,
          [] { return false; });
  }
}

bool IsWatched(const char* path) {
  return WatchesFolder() && std::string_view(path).starts_with(session->watched_folder);
}

void StopAt(FileMoment moment, const char* path, uint32_t stack) {
  const KeepErrno keep;
  Ask(Request::kAtFile, stack, -1, moment, path);
}

void NoteRefusal(int fault) {
  static std::atomic<uint32_t> noted{0};
  if ((noted.fetch_or(1U << fault) & 1U << fault) != 0) return;
  char text[128];
  std::snprintf(text, sizeof text,
                "fault number %d was refused at a call where it cannot apply, as on Gloo or in a "
                "graph",
                fault);
  Emit({.text = TextId(text), .kind = Kind::kNotice});
}

bool IsSiteOf(int fault, uint32_t stack) {
  if (stack == 0) return false;
  const KeepErrno keep;
  const uint64_t key = stack_epoch + stack;
  const uint32_t* known = faults_by_stack.Find(key);
  const uint32_t faults = known != nullptr ? *known : Ask(Request::kMatchSites, stack, -1);
  if (known == nullptr) faults_by_stack.Set(key, faults);
  return (faults >> fault & 1) != 0;
}

}  // namespace ranktape::preload
