// The facts that a finding can state about ranks that wait although no calls disagree: cycles,
// groups that only some ranks create, and ranks that have gone idle. The checks in this folder fill
// them in, and report/sentences/waits.cc turns each into one sentence. finding.h explains the
// fields that facts have in common.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "tape/job/action.h"

namespace ranktape::fact {

// The ranks wait for each other in a cycle, and no majority shows the right order.
struct WaitCycle {
  std::vector<Rank> ranks;
  bool operator==(const WaitCycle&) const = default;
};

// In a cycle of waits, these ranks are in another call than the majority.
struct CallsInOtherOrder {
  std::vector<Rank> ranks;
  TextId site = 0;
  bool operator==(const CallsInOtherOrder&) const = default;
};

// The ranks have created fewer Gloo groups than `others`. Gloo knows a group by its number, so the
// two sides wait in different ones.
struct FewerGroups {
  std::vector<Rank> ranks;
  std::vector<Rank> others;
  TextId site = 0;
  bool operator==(const FewerGroups&) const = default;
};

// Only these ranks began to create a group, and they wait for its other members.
struct GroupBegunBySome {
  std::vector<Rank> ranks;
  const Action* set_up = nullptr;  // The init or split.
  bool changed_device = false;     // They began it because they had moved to another GPU.
  bool operator==(const GroupBegunBySome&) const = default;
};

// These ranks went on with their calls while the other members created a group.
struct GroupSkipped {
  std::vector<Rank> ranks;
  const Action* set_up = nullptr;  // The init or split.
  bool operator==(const GroupSkipped&) const = default;
};

// The ranks exited while calls that they had issued were still unfinished.
struct ExitedWithCallsPending {
  std::vector<Rank> ranks;
  TextId last_site = 0;
  bool operator==(const ExitedWithCallsPending&) const = default;
};

// Every member issued its call and the calls agree, and yet they did not complete.
struct MatchingCallsStuck {
  bool have_started = false;  // On the GPUs. Otherwise one of those may not have reached its call.
  bool operator==(const MatchingCallsStuck&) const = default;
};

// The ranks have issued the call, and their GPUs are still busy with what was queued before it.
struct GpuNeverArrived {
  std::vector<Rank> ranks;
  const Action* call = nullptr;
  bool operator==(const GpuNeverArrived&) const = default;
};

// The GPUs of these ranks are inside NCCL calls.
struct GpusWaitInCalls {
  std::vector<Rank> ranks;
  bool operator==(const GpusWaitInCalls&) const = default;
};

// Some ranks wait for kernels that are not NCCL's, and others stay in their own code. Nothing shows
// which side holds up the other.
struct KernelsOrIdleRanks {
  std::vector<Rank> on_gpu;
  std::vector<Rank> on_cpu;
  bool operator==(const KernelsOrIdleRanks&) const = default;
};

// The ranks wait for kernels that are not NCCL's, in a job whose kernels can wait for other ranks.
struct KernelsWaitUnseen {
  std::vector<Rank> ranks;
  bool operator==(const KernelsWaitUnseen&) const = default;
};

// The ranks are idle too, but a call that they have issued is waiting for the culprits.
struct IdleBehindCall {
  std::vector<Rank> ranks;
  const Action* call = nullptr;
  bool operator==(const IdleBehindCall&) const = default;
};

// The ranks are blocked in launches, which wait for the calls that are queued on their GPUs.
struct BlockedInLaunches {
  std::vector<Rank> ranks;
  bool operator==(const BlockedInLaunches&) const = default;
};

// After the error of the fact before this one, a call that every member issued did not complete.
struct CallStuckAfterError {
  bool operator==(const CallStuckAfterError&) const = default;
};

// The oldest call that the rank did not see finish.
struct OldestUnfinishedCall {
  Rank rank = 0;
  const Action* call = nullptr;
  bool operator==(const OldestUnfinishedCall&) const = default;
};

// The ranks finished one run of the job, and did not join the run that their peers then began.
struct NeverJoinedNextRun {
  std::vector<Rank> ranks;
  bool operator==(const NeverJoinedNextRun&) const = default;
};

// The job's size counts these ranks, and the tape has no process that is one of them.
struct NeverJoined {
  std::vector<Rank> ranks;
  int launched = 0;  // If the launcher started too few ranks, how many. Otherwise 0.
  bool operator==(const NeverJoined&) const = default;
};

// The ranks wait for a key in the framework's store, which another rank would have to set.
struct WaitInStore {
  std::vector<Rank> ranks;
  TextId key = 0;
  TextId site = 0;
  bool operator==(const WaitInStore&) const = default;
};

// The idle ranks could not create a file because it exists, and no process that is still at work
// has created it.
struct LockNotHeld {
  std::vector<Rank> ranks;
  TextId path = 0;
  TextId site = 0;
  bool operator==(const LockNotHeld&) const = default;
};

// The ranks are alive and issue no more calls.
struct RanksIdle {
  enum class State : uint8_t {
    kOnCpu,    // They run, or sleep, in code that is not recorded.
    kBlocked,  // They are inside a recorded action, such as a wait for their own GPU.
    kFrozen,   // An injected fault has stopped their process.
  };
  std::vector<Rank> ranks;
  State state = State::kOnCpu;
  TextId last_site = 0;
  bool operator==(const RanksIdle&) const = default;
};

// The last thing that an idle rank did, if that was a call, a step, an allocation or a wait.
struct LastAction {
  Rank rank = 0;
  const Action* action = nullptr;
  uint64_t steps = 0;  // How many it had finished before.
  bool operator==(const LastAction&) const = default;
};

// The last thing that an idle rank did, if that was with a file.
struct LastFileWork {
  // kUse stands for work on a file whose opening is not on the tape.
  enum class Work : uint8_t { kMove, kRemove, kOpen, kRead, kWrite, kUse };
  Rank rank = 0;
  Work work = Work::kUse;
  TextId path = 0;
  TextId site = 0;
  uint64_t bytes = 0;  // Read or written since the file was opened.
  bool is_still_open = false;
  bool operator==(const LastFileWork&) const = default;
};

// An idle rank's last use of a file failed with an errno.
struct LastFileUseFailed {
  int os_error = 0;
  TextId path = 0;
  TextId site = 0;
  bool operator==(const LastFileUseFailed&) const = default;
};

// Another thread or a helper of an idle rank stands at a line of the user's own code.
struct SideWorkStands {
  Rank rank = 0;
  bool is_helper = false;
  bool is_loader = false;  // It is a DataLoader's worker, and the rank is inside that DataLoader.
  std::string site;
  bool operator==(const SideWorkStands&) const = default;
};

// All ranks are idle, so none of them waits for another.
struct NobodyWaits {
  bool operator==(const NobodyWaits&) const = default;
};

// Other ranks wait for these, which are busy on the CPU.
struct BusyRanksAwaited {
  std::vector<Rank> ranks;
  bool operator==(const BusyRanksAwaited&) const = default;
};

// A thread is inside a free of the rank's GPU memory, which waits for all work on that GPU.
struct FreeWaitsForGpu {
  Rank rank = 0;
  TextId thread = 0;  // 0 is the main thread.
  TextId site = 0;
  bool operator==(const FreeWaitsForGpu&) const = default;
};

// The work that the free waits for needs these ranks of the same process, which cannot launch
// until the free returns.
struct LaunchBlockedByFree {
  std::vector<Rank> ranks;
  bool operator==(const LaunchBlockedByFree&) const = default;
};

using AboutWaits =
    std::variant<WaitCycle, CallsInOtherOrder, FewerGroups, GroupBegunBySome, GroupSkipped,
                 ExitedWithCallsPending, MatchingCallsStuck, CallStuckAfterError,
                 OldestUnfinishedCall, NeverJoinedNextRun, RanksIdle, LastAction, LastFileWork,
                 LastFileUseFailed, NobodyWaits, BusyRanksAwaited, FreeWaitsForGpu,
                 LaunchBlockedByFree, NeverJoined, WaitInStore, LockNotHeld, SideWorkStands,
                 GpuNeverArrived, GpusWaitInCalls, KernelsOrIdleRanks, KernelsWaitUnseen,
                 IdleBehindCall, BlockedInLaunches>;

}  // namespace ranktape::fact
