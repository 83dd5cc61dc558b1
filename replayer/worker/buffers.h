// The memory that a rank's calls use, and the patterns in it. Filling and checking are queued on
// the call's stream, so the host waits only where the tape does.
#pragma once

#include <atomic>
#include <map>

#include "replayer/worker/data/call_pattern.h"
#include "replayer/worker/device.h"

namespace ranktape {

class Buffers {
 public:
  // One for each stream, whose order makes it safe to reuse from call to call.
  struct Arena {
    uint64_t bytes = 0;
    uint64_t used = 0;  // By the calls that are launched together.
    std::byte* memory = nullptr;
    std::byte* staging = nullptr;  // Pinned.
    bool is_halted = false;

    // Returns the offset of a buffer of that size.
    uint64_t Take(uint64_t size);
  };
  struct Placed {
    CallPattern pattern;
    Arena* arena;
    uint64_t input;
    uint64_t output;
    TextId stream;
    TextId site;
    bool is_checked;
    bool is_dropped;  // NCCL does nothing for it.
  };

  Buffers(const WorkerContext& context, const Device& device)
      : context_(context), device_(device) {}

  // The room is the call's until Release. Placing all calls once shows how much to allocate.
  Placed Place(const Instruction& call, int group_size, int member);
  static void Release(const Placed& call) { call.arena->used = 0; }
  void Allocate();

  void QueueFill(const Placed& call) const;
  void QueueCheck(const Placed& call);

  void ExpectToFail() { will_fail_ = true; }
  // Waits until so many calls have finished. Those that are made from then on never start.
  void LoseAllAfter(uint64_t calls);

 private:
  const WorkerContext& context_;
  const Device& device_;
  std::map<TextId, Arena> arenas_;
  bool will_fail_ = false;
  std::atomic<bool> is_losing_ = false;
  std::atomic<uint64_t> finished_ = 0;  // Counted only if it will fail.
};

}  // namespace ranktape
