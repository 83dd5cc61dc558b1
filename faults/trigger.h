// Decides when a fault fires. The hooks inside a live job and the blocking model both call
// `Consider`, and supply only the effect themselves. So a fault fires at the same place in a live
// run, in a replay and in the blocking model.
//
// The caller describes each point at which some fault could fire as a `Chance`. For `oom rank=1
// step=3 min=4MiB`, Consider answers kWaits until rank 1 has finished three steps and asks for at
// least 4 MiB. It answers kFires for that allocation, and kWaits from then on.
//
// This header runs inside the job, and so needs nothing but libc.
#pragma once

#include <atomic>
#include <cstdint>

#include "faults/fault.h"

namespace ranktape {

// The counters that one fault keeps from chance to chance. There is one tally for the whole job,
// and one for each rank. A fault with `rank=` fires separately on each of its ranks, and so uses
// only theirs. One without counts its firings and its files in the job's.
struct Tally {
  std::atomic<uint64_t> opens{0};  // Opens that matched `path=`, for a fault that comes after them.
  std::atomic<uint64_t> calls{0};  // Calls that matched `op=` and `group=`, likewise.
  std::atomic<uint64_t> fits{0};   // Chances that met the whole position, for `nth=`.
  std::atomic<uint64_t> firings{0};
  std::atomic<uint64_t> next_step{0};  // With `every=`, the first step at which it may fire again.
  std::atomic<int> owner{0};           // The rank that got there first, plus 2. 0 until one has.
};

// A point in a program at which a fault could fire.
struct Chance {
  enum Type : uint8_t {
    kAllocation,
    kCall,
    kStep,  // An optimizer step has just finished.
    kOpenForWriting,
    kOpenForReading,  // Only of a file that exists.
    kInit,            // An NCCL communicator is about to be created.
    kLoadNccl,        // The program asks dlopen for libnccl.
  };
  Type type = kCall;
  int rank = -1;  // For a helper, the rank that it works for, or -1.
  int attempt = 0;
  uint64_t steps = 0;     // The steps that the rank has finished.
  uint64_t calls = 0;     // The calls that it has issued, without the one about to be made.
  uint64_t bytes = 0;     // The size of the allocation.
  uint64_t held = 0;      // The bytes of the rank's live tensors and other allocations.
  uint64_t capacity = 0;  // The device's memory, or 0 if unknown.
  const char* path = nullptr;
  FileChange change = FileChange::kOpen;  // A rename, link or removal is a kOpenForWriting too.
  const char* helper = nullptr;           // The program's name, if the process is a helper.
  Operation operation = Operation::kNone;
  FaultKinds unable = 0;  // The kinds whose effect the caller cannot supply here.
};

// The answer for one chance. kCannot means that the fault would have fired, but is among the
// chance's `unable` kinds. It then waits for a later chance.
enum class Trigger : uint8_t { kWaits, kFires, kCannot };

// Whether the fault can fire at this kind of chance, apart from its position. For example, `oom`
// needs an allocation that is large enough, and `disk-full` an open of a matching file.
inline bool Suits(const Fault& fault, const Chance& chance) {
  switch (chance.type) {
    case Chance::kAllocation: {
      const uint64_t wanted = chance.held + chance.bytes;
      const uint64_t room = fault.capacity != 0 ? fault.capacity : chance.capacity;
      if (fault.kind == FaultKind::kCapacity) return wanted > fault.size;
      if (fault.kind == FaultKind::kFragment) return chance.bytes > fault.size;
      if (fault.kind == FaultKind::kOom) return chance.bytes >= fault.min_bytes;
      return fault.kind == FaultKind::kLeak && room != 0 &&
             (wanted > room || chance.steps - fault.step > (room - wanted) / fault.size);
    }
    case Chance::kCall:
      return fault.FiresOnCalls();
    case Chance::kStep:
      return fault.Is(kDeaths) && fault.FiresOnCalls() && !fault.has_call && !fault.NamesCalls() &&
             !fault.inside && (fault.step > 0 || fault.site[0] != '\0');
    case Chance::kOpenForWriting:
    case Chance::kOpenForReading:
      return fault.FiresOnFiles() && fault.on_read == (chance.type == Chance::kOpenForReading) &&
             fault.before == chance.change && fault.Matches(chance.path) &&
             (fault.helper[0] == '\0' ||
              (chance.helper != nullptr && fnmatch(fault.helper, chance.helper, 0) == 0));
    case Chance::kInit:
      return fault.kind == FaultKind::kInitOom;
    case Chance::kLoadNccl:
      return fault.kind == FaultKind::kNoNccl;
  }
  return false;
}

// Says whether the fault fires at this chance, and updates the tallies. Call it at every chance, in
// program order. `is_site()` and `is_group()` must say whether the chance is at the fault's `site=`
// and on its `group=`. They can be slow, so they are called only when the answer matters.
template <typename IsSite, typename IsGroup>
Trigger Consider(const Fault& fault, const Chance& chance, Tally& of_job, Tally& of_rank,
                 IsSite is_site, IsGroup is_group) {
  if (!fault.Names(chance.rank) || chance.steps < fault.step || chance.calls < fault.call)
    return Trigger::kWaits;
  if (fault.attempt != Fault::kAnyAttempt && fault.attempt != chance.attempt)
    return Trigger::kWaits;
  Tally& tally = fault.range_count == 0 ? of_job : of_rank;
  if (tally.firings >= fault.times) return Trigger::kWaits;
  Tally& counts = fault.HasPath() ? tally : of_rank;
  const auto is_named_call = [&] {
    return chance.type == Chance::kCall &&
           (fault.operation == Operation::kNone || fault.operation == chance.operation) &&
           (fault.group[0] == '\0' || is_group());
  };
  // Files and calls that it does not fire on only have to have come before.
  const bool follows_files = fault.HasPath() && !fault.FiresOnFiles();
  const bool follows_calls = fault.NamesCalls() && !fault.FiresOnCalls();
  if (follows_files && chance.type == Chance::kOpenForWriting &&
      chance.change == FileChange::kOpen && fault.Matches(chance.path))
    ++counts.opens;
  if (follows_calls && is_named_call()) ++of_rank.calls;
  if ((follows_files && counts.opens <= fault.nth) ||
      (follows_calls && of_rank.calls <= (fault.HasPath() ? 0 : fault.nth)))
    return Trigger::kWaits;

  if (!Suits(fault, chance) || (chance.type == Chance::kCall && !is_named_call()) ||
      (fault.site[0] != '\0' && !is_site()))
    return Trigger::kWaits;
  const bool counts_itself = fault.HasPath() ? !follows_files : !follows_calls;
  if (counts_itself && counts.fits++ < fault.nth) return Trigger::kWaits;
  if (chance.steps < counts.next_step) return Trigger::kWaits;
  if (fault.Is(chance.unable)) return Trigger::kCannot;
  if (int owner = 0; fault.PicksRank() &&
                     !tally.owner.compare_exchange_strong(owner, chance.rank + 2) &&
                     owner != chance.rank + 2)
    return Trigger::kWaits;
  if (tally.firings++ >= fault.times) return Trigger::kWaits;
  if (fault.every != 0) counts.next_step = chance.steps + fault.every;
  return Trigger::kFires;
}

}  // namespace ranktape
