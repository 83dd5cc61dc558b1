// The GPU memory that one rank's NCCL calls use in a replay. Before a call, its input is filled
// with a known pattern (data/call_pattern.h), and afterwards its output is checked. That is how a
// replay detects a call that was paired with the wrong one and still finished.
//
// The filling and checking are queued on the call's stream. So the worker's thread waits only where
// the job's did.
#pragma once

#include <atomic>
#include <map>

#include "replayer/worker/data/call_pattern.h"
#include "replayer/worker/device.h"

namespace ranktape {

class Buffers {
 public:
  // The memory for the calls of one stream. A stream runs its work in order, so each call can reuse
  // the memory of the one before.
  struct Arena {
    uint64_t bytes = 0;  // The most that it has had to hold at once.
    uint64_t used = 0;   // What the call, batch or graph that is being built has taken.
    std::byte* memory = nullptr;
    std::byte* staging = nullptr;  // Pinned host memory, through which patterns are copied.
    bool is_halted = false;        // LoseAllAfter has stopped the stream for good.

    // Reserves `size` bytes, and returns their offset.
    uint64_t Take(uint64_t size);
  };
  // A call that has been given its buffers.
  struct Placed {
    CallPattern pattern;
    Arena* arena;
    uint64_t input;  // Offsets into the arena.
    uint64_t output;
    TextId stream;
    TextId site;
    bool is_checked;  // Its data is filled in and checked. That may be so for only a sample.
    bool is_dropped;  // It is an empty collective, for which NCCL does nothing.
  };

  Buffers(const WorkerContext& context, const Device& device)
      : context_(context), device_(device) {}

  // Reserves the call's buffers, until Release. The worker first places and releases all its calls
  // without making them, which sizes the arenas, and then calls Allocate once.
  Placed Place(const Instruction& call, int group_size, int member);
  static void Release(const Placed& call) { call.arena->used = 0; }
  void Allocate();

  // Call these just before and just after the NCCL call is issued.
  void QueueFill(const Placed& call) const;
  void QueueCheck(const Placed& call);

  // Turns on the counting of finished calls, which LoseAllAfter needs. Call it before the first
  // call.
  void ExpectToFail() { will_fail_ = true; }
  // For a rank that is about to die: waits until `calls` of its calls have finished, and keeps
  // every call that is made from then on from starting. Its peers then see the same calls finish in
  // every replay.
  void LoseAllAfter(uint64_t calls);

 private:
  const WorkerContext& context_;
  const Device& device_;
  std::map<TextId, Arena> arenas_;
  bool will_fail_ = false;
  std::atomic<bool> is_losing_ = false;
  std::atomic<uint64_t> finished_ = 0;  // Counted only after ExpectToFail.
};

}  // namespace ranktape
